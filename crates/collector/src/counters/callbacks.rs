//! Handles CUPTI's callbacks for the program's driver calls while counters are collected.

use std::cell::Cell;
use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::time::Duration;

use gpuscope_cubin::is_collective;
use gpuscope_cuda::{CallbackEvent, DriverCall, Operation};
use gpuscope_wire::records::problem;

use super::bench::PATIENCE_AT_DEBUT;
use super::gate::Pass;
use super::launch_context::Occasion;
use super::offers::Selection;
use super::own_calls::OwnCalls;
use super::target::Site;
use super::{Profiler, Result, graph_in_place, rotation, tracking};
use crate::devices;

/// At exit, other threads may hold the launch lock forever, so the end of a context waits only this long.
const PATIENCE_AT_CONTEXT_END: Duration = Duration::from_secs(5);

/// A driver call that holds the launch lock, identified by its function id and correlation id.
type Admitted = ((u32, u32), Pass<'static>);

thread_local! {
    /// The call in progress on this thread. It has no destructor, so it still works in `atexit` handlers.
    static ADMITTED: Cell<ManuallyDrop<Option<Admitted>>> = const { Cell::new(ManuallyDrop::new(None)) };
}

impl Profiler {
    /// Handles one of CUPTI's callbacks.
    pub fn handle(&'static self, event: &CallbackEvent) {
        match *event {
            CallbackEvent::Call(call) if OwnCalls::are_in_progress() => {
                graph_in_place::observe_own(&call, &self.operations)
            }
            CallbackEvent::Call(call) => {
                let _ours = OwnCalls::begin();
                let Some(operation) = self.operations.decode(&call) else { return };
                let admitted = ManuallyDrop::into_inner(ADMITTED.take());
                let admitted = match call.is_entering() {
                    // The driver may call its own API while the outer call holds the launch lock.
                    true => admitted.or_else(|| Some(((call.id, call.correlation()), self.admit(&call, &operation)?))),
                    false => admitted,
                };
                tracking::observe(&self.shared, &call, operation);
                match admitted {
                    Some((key, pass)) if !call.is_entering() && key == (call.id, call.correlation()) => {
                        if pass.is_sole() {
                            self.bench().after(&self.shared, call.has_succeeded());
                        }
                    }
                    admitted => ADMITTED.set(ManuallyDrop::new(admitted)),
                }
            }
            CallbackEvent::DriverInitialized => self.shared.tool_threads.leave_tool(),
            CallbackEvent::ModuleLoaded(cubin) => {
                self.shared.cubins.add(cubin, self.shared.settings.code_folder.as_deref())
            }
            CallbackEvent::ContextEnding(context) if !OwnCalls::are_in_progress() => {
                self.shared.allocations.forget(context);
                self.when_alone(PATIENCE_AT_CONTEXT_END, |bench| bench.forget(&self.shared, context));
            }
            CallbackEvent::FatalError(ref cause) => {
                self.shared.link.report(problem::FAILED, &format!("CUPTI shut down: {cause}"))
            }
            _ => {}
        }
    }

    /// Takes the launch lock for a call: exclusively if its work is measured, and shared otherwise.
    fn admit(&'static self, call: &DriverCall, operation: &Operation) -> Option<Pass<'static>> {
        let is_work = matches!(operation, Operation::Launch(..) | Operation::LaunchGraph(..) | Operation::OtherWork);
        let measured = match is_work {
            true if self.shared.rotates() => rotation::before(self, call, operation),
            true if self.shared.is_offering() => self.offer(call, operation),
            _ => Ok(None),
        };
        let measured = measured.inspect_err(|cause| self.shared.link.report(problem::NOT_MEASURED, &cause.to_string()));
        if matches!(measured, Ok(None)) && self.shared.profiles_instructions() && !self.shared.is_capturing() {
            self.prepare_debut(call, operation);
        }
        if let Operation::Launch(_, Some(name)) = operation
            && matches!(measured, Ok(None))
        {
            self.release_counters_before_collective(name);
        }
        match operation {
            _ if self.shared.measures_regions() => None,
            Operation::ProfilerStart | Operation::ProfilerStop | Operation::CreateContext => None,
            _ => Some(
                measured
                    .ok()
                    .flatten()
                    .unwrap_or_else(|| self.share_gate(is_work || matches!(operation, Operation::BeginCapture))),
            ),
        }
    }

    /// Releases the counters before a collective, which waits for its peers. A peer on the same GPU may need them
    /// first.
    fn release_counters_before_collective(&self, kernel: &CStr) {
        let may_release = !self.shared.rotates() && !self.shared.measures_regions() && !self.shared.is_capturing();
        if may_release && self.bench().hardware.is_held() && is_collective(&kernel.to_string_lossy()) {
            self.when_alone(Duration::MAX, |bench| {
                bench.close_batch(&self.shared);
                bench.hardware.release();
            });
        }
    }

    fn prepare_debut(&self, call: &DriverCall, operation: &Operation) {
        if let Some(context) =
            call.context().filter(|context| self.debuts.note(*context, operation, &self.shared.wishes))
            && let Ok(device) = self.shared.driver.current_device()
        {
            self.shared.tool_threads.enter_tool();
            self.when_alone(PATIENCE_AT_DEBUT, |bench| bench.prepare_debut(&self.shared, Site { context, device }));
            self.shared.tool_threads.leave_tool();
        }
    }

    fn offer(&'static self, call: &DriverCall, operation: &Operation) -> Result<Option<Pass<'static>>> {
        let selection = |stream| {
            if !self.shared.link.settings().has_timeline() {
                self.described.call_once(|| _ = devices::describe(self.shared.link, self.shared.driver));
            }
            Occasion::new(&self.shared, call, stream).map(|context| Selection::new(self, context))
        };
        match operation {
            _ if self.shared.measures_regions() => {
                let first = self.shared.scope.awaits_work().then(|| selection(None)).flatten();
                first.map(|selection| selection.region()).transpose().map(|_| None)
            }
            Operation::Launch(launch, name) if name.is_none_or(|name| self.shared.wishes.may_want(name)) => {
                selection(Some(launch.stream)).map_or(Ok(None), |selection| selection.kernel(launch.clone(), *name))
            }
            Operation::LaunchGraph(exec, stream) => {
                selection(Some(*stream)).map_or(Ok(None), |selection| selection.graph(call, *exec, *stream))
            }
            _ => Ok(None),
        }
    }

    /// Takes the launch lock shared. With `ends_batch`, first closes any open pass, which would count unmeasured work.
    fn share_gate(&self, ends_batch: bool) -> Pass<'_> {
        loop {
            let pass = self.gate.share();
            if !ends_batch || !self.bench().is_counting() {
                return pass;
            }
            drop(pass);
            self.when_alone(Duration::MAX, |bench| bench.close_batch(&self.shared));
        }
    }
}
