//! Handles CUPTI's callbacks for the program's driver calls while counters are collected.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::mem::ManuallyDrop;
use std::time::Duration;

use gpuscope_cubin::is_collective;
use gpuscope_cuda::{CallbackEvent, DriverCall, Operation};
use gpuscope_wire::counters::Replay;
use gpuscope_wire::records::problem;

use super::launch_context::LaunchContext;
use super::launch_lock::LaunchGuard;
use super::own_calls::{self, OwnCalls};
use super::selection::Selection;
use super::state::FIRST_LAUNCH_TIMEOUT;
use super::steady::LoopState;
use super::target::LaunchTarget;
use super::{Profiler, Result, graph_in_place, rotation, tracking};
use crate::devices;
use crate::guard::guarded;

/// At exit, other threads may hold the launch lock forever, so the end of a context waits only this long.
const CONTEXT_END_TIMEOUT: Duration = Duration::from_secs(5);

/// A driver call that holds the launch lock, identified by its function id and correlation id.
type LockedCall = ((u32, u32), LaunchGuard<'static>);

thread_local! {
    /// The call in progress on this thread. It has no destructor, so it still works in `atexit` handlers.
    static LOCKED_CALL: Cell<ManuallyDrop<Option<LockedCall>>> = const { Cell::new(ManuallyDrop::new(None)) };
}

/// Replays the deferred launches as the program exits, unless a signal handler has called `exit` inside a driver call.
extern "C" fn replay_at_exit(_: *mut c_void) {
    let locked_call = LOCKED_CALL.take();
    let is_inside_call = locked_call.is_some() || OwnCalls::are_in_progress();
    LOCKED_CALL.set(locked_call);
    let profiler = Profiler::current().filter(|profiler| !is_inside_call && profiler.shared.has_deferred_launches());
    guarded(|| profiler.map(Profiler::replay_deferred_launches));
}

/// Makes [`replay_at_exit`] the first exit handler to run, so that it comes before those that CUDA and CUPTI have
/// registered so far. The collector's own calls must be in progress.
fn renew_exit_handler() {
    unsafe extern "C" {
        fn __cxa_atexit(handler: extern "C" fn(*mut c_void), argument: *mut c_void, owner: *const u8) -> c_int;
        fn __cxa_finalize(owner: *const u8);
    }
    static OWNER: u8 = 1;
    // SAFETY: no other handler has this owner, and this library is never unloaded.
    unsafe {
        // This removes the earlier registration by calling it, which does nothing inside an own call.
        __cxa_finalize(&OWNER);
        __cxa_atexit(replay_at_exit, std::ptr::null_mut(), &OWNER);
    }
}

impl Profiler {
    /// Handles one of CUPTI's callbacks.
    pub fn handle(&'static self, event: &CallbackEvent) {
        match *event {
            CallbackEvent::Call(call) if OwnCalls::are_in_progress() => {
                if call.is_entering() {
                    own_calls::note_for_timeline(&call);
                }
                graph_in_place::observe_own(&call, &self.operations)
            }
            CallbackEvent::Call(call) => {
                let _ours = OwnCalls::begin();
                let locked_call = ManuallyDrop::into_inner(LOCKED_CALL.take());
                let Some(operation) = self.operations.decode(&call) else {
                    if call.is_entering() && locked_call.is_none() {
                        self.prepare_deferred_launches_for(&call);
                    }
                    return LOCKED_CALL.set(ManuallyDrop::new(locked_call));
                };
                let locked_call = match call.is_entering() {
                    // The driver may call its own API while the outer call holds the launch lock.
                    true => locked_call
                        .or_else(|| Some(((call.id, call.correlation()), self.lock_for_call(&call, &operation)?))),
                    false => locked_call,
                };
                tracking::observe(&self.shared, &call, operation);
                match locked_call {
                    Some((key, guard)) if !call.is_entering() && key == (call.id, call.correlation()) => {
                        if guard.is_exclusive() {
                            self.after_measured_launch(&call);
                        }
                    }
                    locked_call => LOCKED_CALL.set(ManuallyDrop::new(locked_call)),
                }
            }
            CallbackEvent::DriverInitialized => self.shared.tool_threads.leave_tool(),
            CallbackEvent::ModuleLoaded(cubin) => {
                self.shared.cubins.add(cubin, self.shared.settings.code_folder.as_deref())
            }
            CallbackEvent::ContextEnding(context) if !OwnCalls::are_in_progress() => {
                self.shared.allocations.forget(context);
                self.with_exclusive_lock(CONTEXT_END_TIMEOUT, |state| state.forget(&self.shared, context));
            }
            CallbackEvent::FatalError(ref cause) => {
                self.shared.connection.report(problem::FAILED, &format!("CUPTI shut down: {cause}"))
            }
            _ => {}
        }
    }

    /// Completes the measurement of a launch whose call is returning. The call holds the launch lock exclusively.
    fn after_measured_launch(&self, call: &DriverCall) {
        let mut state = self.state();
        let was_deferring = self.shared.has_deferred_launches();
        if was_deferring {
            self.shared.tool_threads.enter_tool();
        }
        state.after(&self.shared, call.has_succeeded());
        self.shared.tool_threads.leave_tool();
        if state.sequence_mut().is_some_and(|sequence| sequence.launch_count() == 1) {
            renew_exit_handler();
        }
    }

    /// Takes the launch lock for a call: exclusively if its work is measured, and shared otherwise.
    fn lock_for_call(&'static self, call: &DriverCall, operation: &Operation) -> Option<LaunchGuard<'static>> {
        let is_work = matches!(operation, Operation::Launch(..) | Operation::LaunchGraph(..) | Operation::OtherWork);
        if !self.shared.is_capturing() {
            self.shared.steady.observe(self.shared.connection, call, operation);
        }
        let measured = match is_work {
            true if self.shared.rotates() => rotation::before(self, call, operation),
            true if self.shared.is_selecting() => self.select(call, operation),
            _ => Ok(None),
        };
        let measured =
            measured.inspect_err(|cause| self.shared.connection.report(problem::NOT_MEASURED, &cause.to_string()));
        if matches!(measured, Ok(None)) && self.shared.profiles_instructions() && !self.shared.is_capturing() {
            self.prepare_first_launch(call, operation);
        }
        if let Operation::Launch(_, Some(name)) = operation
            && matches!(measured, Ok(None))
        {
            self.release_counters_before_collective(name);
        }
        match operation {
            _ if self.shared.uses_range_replay() => None,
            Operation::ProfilerStart | Operation::ProfilerStop | Operation::CreateContext => {
                self.prepare_deferred_launches_for(call);
                None
            }
            _ => Some(measured.ok().flatten().unwrap_or_else(|| {
                self.lock_shared_for(call, operation, is_work || matches!(operation, Operation::BeginCapture))
            })),
        }
    }

    /// Releases the counters before a collective, which waits for its peers. A peer on the same GPU may need them
    /// first.
    fn release_counters_before_collective(&self, kernel: &CStr) {
        let may_release = !self.shared.rotates() && !self.shared.uses_range_replay() && !self.shared.is_capturing();
        // The replay of deferred launches takes the counters.
        let needs_release = || self.shared.has_deferred_launches() || self.state().hardware.is_held();
        if may_release && needs_release() && is_collective(&kernel.to_string_lossy()) {
            self.with_exclusive_lock(Duration::MAX, |state| {
                state.close_batch(&self.shared);
                state.hardware.release();
            });
        }
    }

    fn prepare_first_launch(&self, call: &DriverCall, operation: &Operation) {
        if let Some(context) =
            call.context().filter(|context| self.first_launches.note(*context, operation, &self.shared.filter_cache))
            && let Ok(device) = self.shared.driver.current_device()
        {
            self.shared.tool_threads.enter_tool();
            self.with_exclusive_lock(FIRST_LAUNCH_TIMEOUT, |state| {
                state.prepare_first_launch(&self.shared, LaunchTarget { context, device })
            });
            self.shared.tool_threads.leave_tool();
        }
    }

    fn select(&'static self, call: &DriverCall, operation: &Operation) -> Result<Option<LaunchGuard<'static>>> {
        let selection = |stream| {
            if !self.shared.connection.settings().has_timeline() {
                devices::describe_once(self.shared.connection, self.shared.driver);
            }
            LaunchContext::new(&self.shared, call, stream).map(|context| Selection::new(self, context))
        };
        // A second run of `explain` is for the kernels that had no steady loop.
        let is_rerun = self.shared.settings.replay == Replay::Rotate;
        let may_measure = |state: LoopState| !state.is_tuning && (state.is_steady || is_rerun);
        let steady = &self.shared.steady;
        match operation {
            // The stack is read only for a launch that nothing else rules out.
            _ if !may_measure(steady.state()) || !may_measure(steady.confirmed_state(call)) => Ok(None),
            _ if self.shared.uses_range_replay() => {
                let first = self.shared.range_tracker.awaits_work().then(|| selection(None)).flatten();
                first.map(|selection| selection.replay_range()).transpose().map(|_| None)
            }
            Operation::Launch(launch, name) if name.is_none_or(|name| self.shared.filter_cache.may_want(name)) => {
                selection(Some(launch.stream)).map_or(Ok(None), |selection| selection.kernel(launch.clone(), *name))
            }
            Operation::LaunchGraph(exec, stream) => {
                selection(Some(*stream)).map_or(Ok(None), |selection| selection.graph(call, *exec, *stream))
            }
            _ => Ok(None),
        }
    }

    /// Takes the launch lock shared, once no deferred launch needs to be replayed before the call. With `ends_batch`,
    /// first closes any open pass, which would count unmeasured work.
    fn lock_shared_for(&self, call: &DriverCall, operation: &Operation, ends_batch: bool) -> LaunchGuard<'_> {
        loop {
            let guard = self.launch_lock.lock_shared();
            if !self.may_defer_past(call, Some(operation)) {
                drop(guard);
                self.replay_deferred_launches();
                continue;
            }
            if !ends_batch || !self.state().is_counting() {
                return guard;
            }
            drop(guard);
            self.with_exclusive_lock(Duration::MAX, |state| state.close_batch(&self.shared));
        }
    }
}
