//! What happens at each of the program's calls while kernels are measured.

use std::cell::Cell;
use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, Once};
use std::time::Duration;

use gpuscope_cubin::is_collective;
use gpuscope_cuda::{CallbackEvent, Cupti, Driver, DriverCall, Operation, Operations, Subscription};
use gpuscope_wire::RunStage;
use gpuscope_wire::counters::{CounterSettings, Replay};
use gpuscope_wire::records::problem;

use super::bench::{Bench, PATIENCE_AT_DEBUT, Site};
use super::code::Cubins;
use super::debuts::Debuts;
use super::gate::{Gate, Pass};
use super::graphs::Graphs;
use super::idle::IdleWaits;
use super::launcher::Wishes;
use super::memory::Allocations;
use super::offers::Occasion;
use super::scope::{self, Opener};
use super::traces::Traces;
use super::work::Work;
use super::{Result, graph_in_place, rotation};
use crate::devices;
use crate::link::{Link, lock};

/// At exit, other threads may be stuck inside the gate for good.
const PATIENCE_AT_CONTEXT_END: Duration = Duration::from_secs(5);

/// A call that is inside the gate, by its function and correlation id.
type Admitted = ((u32, u32), Pass<'static>);

thread_local! {
    /// Whether the calls that this thread makes are our own.
    static IS_OURS: Cell<bool> = const { Cell::new(false) };
    /// Without a destructor it still works in `atexit` handlers.
    static ADMITTED: Cell<ManuallyDrop<Option<Admitted>>> = const { Cell::new(ManuallyDrop::new(None)) };
}

/// Makes the callbacks ignore this thread for as long as it lives.
struct OwnCalls(bool);

impl OwnCalls {
    fn begin() -> Self {
        Self(IS_OURS.replace(true))
    }
}

impl Drop for OwnCalls {
    fn drop(&mut self) {
        IS_OURS.set(self.0);
    }
}

pub struct Profiler {
    pub(super) link: &'static Link,
    pub(super) settings: &'static CounterSettings,
    pub(super) driver: &'static Driver,
    pub(super) cupti: &'static Cupti,
    pub(super) wishes: Wishes,
    pub(super) allocations: Allocations,
    pub(super) cubins: Cubins,
    pub(super) graphs: Graphs,
    pub(super) idle: IdleWaits,
    pub traces: Traces,
    operations: Operations,
    debuts: Debuts,
    gate: Gate,
    bench: Mutex<Bench>,
    /// The streams that are being captured. Until they end, waiting for the GPU is an error.
    captures: AtomicU32,
    has_surfaces: AtomicBool,
    has_used_device_heap: AtomicBool,
    is_started: AtomicBool,
    described: Once,
}

impl Profiler {
    pub fn new(
        link: &'static Link,
        settings: &'static CounterSettings,
        driver: &'static Driver,
        cupti: &'static Cupti,
    ) -> Self {
        Self {
            link,
            settings,
            driver,
            cupti,
            wishes: Wishes::default(),
            allocations: Allocations::default(),
            cubins: Cubins::default(),
            graphs: Graphs::default(),
            idle: IdleWaits::default(),
            traces: Traces::default(),
            operations: Operations::new(cupti),
            debuts: Debuts::default(),
            gate: Gate::default(),
            bench: Mutex::new(Bench::new(driver, cupti, settings)),
            captures: AtomicU32::new(0),
            has_surfaces: AtomicBool::new(false),
            has_used_device_heap: AtomicBool::new(false),
            is_started: AtomicBool::new(!settings.await_start),
            described: Once::new(),
        }
    }

    pub fn prepare(&self, subscription: &Subscription) -> gpuscope_cuda::Result<()> {
        if !self.link.settings().has_timeline() {
            Traces::prepare(self.cupti)?;
        }
        subscription.watch_modules_and_context_ends()?;
        self.operations.function_ids().try_for_each(|id| subscription.watch_driver_function(id, true))
    }

    pub fn is_own_call(event: &CallbackEvent) -> bool {
        matches!(event, CallbackEvent::Call(_)) && IS_OURS.get()
    }

    pub fn handle(&'static self, event: &CallbackEvent) {
        match *event {
            CallbackEvent::Call(call) if IS_OURS.get() => graph_in_place::observe_own(&call, &self.operations),
            CallbackEvent::Call(call) => {
                let _ours = OwnCalls::begin();
                let Some(operation) = self.operations.decode(&call) else { return };
                let admitted = ManuallyDrop::into_inner(ADMITTED.take());
                let admitted = match call.is_entering() {
                    // The driver may call itself, inside the gate.
                    true => admitted.or_else(|| Some(((call.id, call.correlation()), self.admit(&call, &operation)?))),
                    false => admitted,
                };
                self.observe(&call, operation);
                match admitted {
                    Some((key, pass)) if !call.is_entering() && key == (call.id, call.correlation()) => {
                        if pass.is_sole() {
                            lock(&self.bench).after(self, call.has_succeeded());
                        }
                    }
                    admitted => ADMITTED.set(ManuallyDrop::new(admitted)),
                }
            }
            CallbackEvent::DriverInitialized => self.link.tool_threads.leave_tool(),
            CallbackEvent::ModuleLoaded(cubin) => self.cubins.add(cubin, self.settings.code_folder.as_deref()),
            CallbackEvent::ContextEnding(context) if !IS_OURS.get() => {
                self.allocations.forget(context);
                self.when_alone(PATIENCE_AT_CONTEXT_END, |bench| bench.forget(self, context));
            }
            CallbackEvent::FatalError(ref cause) => {
                self.link.report(problem::FAILED, &format!("CUPTI shut down: {cause}"))
            }
            _ => {}
        }
    }

    /// Lets a call through the gate, alone if its work is measured.
    fn admit(&'static self, call: &DriverCall, operation: &Operation) -> Option<Pass<'static>> {
        let is_work = matches!(operation, Operation::Launch(..) | Operation::LaunchGraph(..) | Operation::OtherWork);
        let measured = match is_work {
            true if self.rotates() => rotation::before(self, call, operation),
            true if self.is_offering() => self.offer(call, operation),
            _ => Ok(None),
        };
        let measured = measured.inspect_err(|cause| self.link.report(problem::NOT_MEASURED, &cause.to_string()));
        if matches!(measured, Ok(None)) && self.profiles_instructions() && !self.is_capturing() {
            self.prepare_debut(call, operation);
        }
        if let Operation::Launch(_, Some(name)) = operation
            && matches!(measured, Ok(None))
        {
            self.release_counters_before_collective(name);
        }
        match operation {
            _ if self.measures_regions() => None,
            Operation::ProfilerStart | Operation::ProfilerStop | Operation::CreateContext => None,
            _ => Some(
                measured
                    .ok()
                    .flatten()
                    .unwrap_or_else(|| self.share_gate(is_work || matches!(operation, Operation::BeginCapture))),
            ),
        }
    }

    /// This process will wait for the collective's peers, and one on the same GPU may first need the counters.
    fn release_counters_before_collective(&self, kernel: &CStr) {
        let may_release = !self.rotates() && !self.measures_regions() && !self.is_capturing();
        if may_release && self.bench().hardware.is_held() && is_collective(&kernel.to_string_lossy()) {
            self.when_alone(Duration::MAX, |bench| {
                bench.close_batch(self);
                bench.hardware.release();
            });
        }
    }

    fn prepare_debut(&self, call: &DriverCall, operation: &Operation) {
        if let Some(context) = call.context().filter(|context| self.debuts.note(*context, operation, &self.wishes))
            && let Ok(device) = self.driver.current_device()
        {
            self.link.tool_threads.enter_tool();
            self.when_alone(PATIENCE_AT_DEBUT, |bench| bench.prepare_debut(self, Site { context, device }));
            self.link.tool_threads.leave_tool();
        }
    }

    fn offer(&'static self, call: &DriverCall, operation: &Operation) -> Result<Option<Pass<'static>>> {
        let occasion = |stream| {
            if !self.link.settings().has_timeline() {
                self.described.call_once(|| _ = devices::describe(self.link, self.driver));
            }
            Occasion::new(self, call, stream)
        };
        match operation {
            _ if self.measures_regions() => {
                let first = self.link.scope.awaits_work().then(|| occasion(None)).flatten();
                first.map(|occasion| occasion.region()).transpose().map(|_| None)
            }
            Operation::Launch(launch, name) if name.is_none_or(|name| self.wishes.may_want(name)) => {
                occasion(Some(launch.stream)).map_or(Ok(None), |occasion| occasion.kernel(launch.clone(), *name))
            }
            Operation::LaunchGraph(exec, stream) => {
                occasion(Some(*stream)).map_or(Ok(None), |occasion| occasion.graph(call, *exec, *stream))
            }
            _ => Ok(None),
        }
    }

    /// Work that is not measured must not run in an open batch, where it would be counted.
    fn share_gate(&self, ends_batch: bool) -> Pass<'_> {
        loop {
            let pass = self.gate.share();
            if !ends_batch || !self.bench().is_counting() {
                return pass;
            }
            drop(pass);
            self.when_alone(Duration::MAX, |bench| bench.close_batch(self));
        }
    }

    fn observe(&self, call: &DriverCall, operation: Operation) {
        let end_capture =
            || _ = self.captures.fetch_update(Ordering::AcqRel, Ordering::Acquire, |count| count.checked_sub(1));
        let follows_calls = call.is_entering() && !self.settings.ignore_start_and_stop;
        match operation {
            Operation::Memory(change) => self.allocations.apply(self.driver, call.context(), change),
            Operation::DefineGraph(exec, graph) if !self.wishes.wants_nothing() && !self.measures_regions() => {
                self.graphs.define(self.driver, exec, graph);
            }
            Operation::EditGraph(exec) => self.graphs.note_edit(exec),
            Operation::DestroyGraph(exec) => self.graphs.forget(exec),
            Operation::BeginCapture if call.is_entering() => _ = self.captures.fetch_add(1, Ordering::AcqRel),
            Operation::BeginCapture if !call.has_succeeded() => end_capture(),
            Operation::EndCapture if !call.is_entering() => end_capture(),
            // On leaving, as the kernel's module may be loaded during the call.
            Operation::Launch(_, Some(name))
                if !call.is_entering()
                    && !self.wishes.wants_nothing()
                    && self.cubins.allocates(&name.to_string_lossy()) =>
            {
                self.has_used_device_heap.store(true, Ordering::Release);
            }
            Operation::CreateContext if call.is_entering() => self.link.tool_threads.enter_tool(),
            Operation::CreateContext => self.link.tool_threads.leave_tool(),
            Operation::CreateSurface => self.has_surfaces.store(true, Ordering::Release),
            Operation::ProfilerStart if follows_calls => {
                self.is_started.store(true, Ordering::Release);
                if self.settings.replay == Replay::ProfilerRange {
                    self.link.scope.open_region(Opener::ProfilerStart);
                }
            }
            Operation::ProfilerStop if follows_calls => {
                self.is_started.store(false, Ordering::Release);
                scope::close_region(self.link, Opener::ProfilerStart);
            }
            _ => {}
        }
    }

    /// Without the gate, it is only for bookkeeping.
    pub(super) fn bench(&self) -> MutexGuard<'_, Bench> {
        lock(&self.bench)
    }

    /// Runs `work` with the GPU to itself, and keeps the gate.
    pub(super) fn take_gate(&self, work: impl FnOnce(&mut Bench) -> Result<()>) -> Result<Pass<'_>> {
        let pass = self.gate.take(Duration::MAX).filter(|_| !self.is_capturing());
        let pass = pass.ok_or("another thread began to capture a graph")?;
        let mut bench = lock(&self.bench);
        self.link.tool_threads.enter_tool();
        let done = work(&mut bench);
        self.link.tool_threads.leave_tool();
        bench.last_used = std::time::Instant::now();
        done.map(|()| pass)
    }

    /// Does nothing if the gate does not come free in time.
    pub(super) fn when_alone(&self, patience: Duration, work: impl FnOnce(&mut Bench)) {
        if let Some(_pass) = self.gate.take(patience) {
            let _ours = OwnCalls::begin();
            work(&mut lock(&self.bench));
        }
    }

    pub(super) fn end_region(&self) {
        self.when_alone(Duration::MAX, |bench| bench.close_batch(self));
    }

    pub(super) fn is_offering(&self) -> bool {
        self.is_started.load(Ordering::Acquire) && !self.wishes.wants_nothing()
    }

    fn rotates(&self) -> bool {
        self.settings.replay == Replay::Rotate && self.link.control.state().stage != RunStage::Replaying
    }

    pub(super) fn is_capturing(&self) -> bool {
        self.captures.load(Ordering::Acquire) > 0
    }

    /// Kernels write to the arrays behind surfaces, and those have no address that we could save.
    pub(super) fn has_surfaces(&self) -> bool {
        self.has_surfaces.load(Ordering::Acquire)
    }

    /// What kernels have allocated has no address that we know, and any later kernel may write to it.
    pub(super) fn has_used_device_heap(&self) -> bool {
        self.has_used_device_heap.load(Ordering::Acquire)
    }

    pub(super) fn replays_program(&self) -> bool {
        self.settings.replay.runs_program_again()
    }

    pub(super) fn profiles_instructions(&self) -> bool {
        self.settings.profiles_instructions && self.settings.replay == Replay::Kernel
    }

    pub(super) fn profiles_instructions_of(&self, work: Work) -> bool {
        self.profiles_instructions() && work.kernel().is_some()
    }

    fn measures_regions(&self) -> bool {
        matches!(self.settings.replay, Replay::ProfilerRange | Replay::NvtxRange)
    }

    pub(super) fn report_unavailable(&self, what: &str) {
        self.link.report(problem::UNAVAILABLE, what);
    }
}
