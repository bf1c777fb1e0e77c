//! Records the operator, the shapes, the module and the line behind PyTorch's launches.
//!
//! That slows the host, so it is done only in short *descriptions*: for a few steps of each loop, and while a graph is
//! captured. In between, PyTorch has no callback of ours, and a launch costs one lookup in a hash table.

mod calls;
mod inductor;
mod modules;
mod schedule;
mod sites;
mod tensor_roles;
mod torch;
mod triton;

use std::cell::Cell;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock, mpsc};
use std::time::Duration;

use calls::CallRecorder;
use gpuscope_cuda::{Cupti, DriverCall, Operation, Operations, Subscription, Wait};
use gpuscope_wire::now;
use gpuscope_wire::records::{CallStack, Description, problem};
use schedule::{LaunchSite, Schedule};
use sites::{Sites, mix};
use tensor_roles::TensorRoles;
use torch::{Hook, Observer, Record, Torch};
pub use triton::TritonKernels;

use crate::connection::Connection;
use crate::fork_local::ForkLocal;
use crate::guard::guarded;
use crate::locking::lock;
use crate::python::Interpreter;
use crate::threads;

/// How long the program waits for the calibration, which takes a millisecond unless the program holds a lock that it needs.
const CALIBRATION_TIMEOUT: Duration = Duration::from_secs(1);
/// After this many operators without a launch, the program is working on the CPU, and is left alone until the next launch.
const MAX_IDLE_CALLS: u32 = 1 << 20;
/// In timed steps, only a block of at least this many bytes gets its stack. Smaller ones inherit from described steps.
const MIN_BYTES_WITH_STACK: u64 = 1 << 20;

static CURRENT: ForkLocal<Describer> = ForkLocal::new();
/// The registered hook with its PyTorch, or null. A forked child inherits the registration, and removes it.
static HOOK: AtomicPtr<(&Torch, Hook)> = AtomicPtr::new(std::ptr::null_mut());

thread_local! {
    /// The kernels of the thread's last two launches.
    static RECENT: Cell<[usize; 2]> = const { Cell::new([0; 2]) };
    /// When the thread entered its current launch, or zero if that was outside a description.
    static ENTERED: Cell<u64> = const { Cell::new(0) };
}

#[derive(Default)]
struct State {
    schedule: Schedule,
    /// The number of graphs that are being captured.
    captures: u32,
    /// The description that the launcher has been told is running, as [`State::wanted`] numbers it.
    announced: Option<u64>,
    /// The launcher's count of finished files when the schedule last restarted.
    file: Option<u32>,
    last_correlation: u32,
}

impl State {
    /// The number of the description that should be running. That of a graph's capture alone is zero.
    fn wanted(&self) -> Option<u64> {
        if self.captures > 0 { self.announced.or(Some(0)) } else { self.schedule.description_number() }
    }
}

/// Describes the operators of this process.
pub struct Describer {
    connection: &'static Connection,
    subscription: &'static Subscription,
    operations: Operations,
    sites: &'static Sites,
    has_context: AtomicBool,
    has_found_pytorch: AtomicBool,
    calls: OnceLock<CallRecorder>,
    tensor_roles: TensorRoles,
    state: Mutex<State>,
    is_hooked: AtomicBool,
    /// The hash of the stack whose launch turned the hook on, in the middle of an operator.
    unseen_code: AtomicU64,
    idle_calls: AtomicU32,
}

impl Describer {
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    pub fn init(connection: &'static Connection, cupti: &Cupti, subscription: &'static Subscription) {
        CURRENT.get_or_init(|| Self {
            connection,
            subscription,
            operations: Operations::new(cupti),
            sites: Box::leak(Box::new(Sites::new(connection, Interpreter::current_or_report(connection)))),
            has_context: AtomicBool::new(false),
            has_found_pytorch: AtomicBool::new(false),
            calls: OnceLock::new(),
            tensor_roles: TensorRoles::default(),
            state: Mutex::default(),
            is_hooked: AtomicBool::new(false),
            unseen_code: AtomicU64::new(0),
            idle_calls: AtomicU32::new(0),
        });
    }

    /// Starts describing, when the process's first context has been made, if it has loaded PyTorch.
    pub fn look_for_pytorch(&'static self) {
        if !self.has_context.swap(true, Ordering::AcqRel) {
            self.attach_and_wait();
            self.follow_tracing(self.connection.control.state().is_capturing());
        }
    }

    /// Looks for a PyTorch that the program has imported after it started CUDA, or that was calibrated late.
    pub fn look_again(&'static self) {
        if !self.has_context.load(Ordering::Acquire) {
            return;
        }
        if self.sites.python.is_some() && !self.has_found_pytorch.load(Ordering::Acquire) && Torch::library().is_some()
        {
            self.attach_and_wait();
        }
        if self.calls.get().is_some() && lock(&self.state).file.is_none() {
            self.follow_tracing(self.connection.control.state().is_capturing());
        }
    }

    /// A new thread has none of the modes that the program may have set, and may wait for the loader's lock.
    fn attach_and_wait(&'static self) {
        let (done, finished) = mpsc::channel::<()>();
        let attach = move || {
            let _done = done;
            let Some(library) = Torch::library().filter(|_| !self.has_found_pytorch.swap(true, Ordering::AcqRel))
            else {
                return;
            };
            match Torch::calibrate(library) {
                Ok(torch) => _ = self.calls.set(CallRecorder::new(self.connection, self.sites, torch)),
                Err(cause) => self.connection.report(problem::NO_OPERATORS, &cause),
            }
        };
        let _ = threads::spawn_without_signals(|| guarded(attach));
        let _ = finished.recv_timeout(CALIBRATION_TIMEOUT);
    }

    /// Is told that tracing has been switched. Each file starts with a description.
    pub fn follow_tracing(&'static self, is_on: bool) {
        if self.calls.get().is_none() {
            return;
        }
        // Graphs are also captured outside capture windows, at whose end the tracer stops watching some of these.
        self.operations.work_function_ids().for_each(|id| _ = self.subscription.watch_driver_function(id, true));
        let state = &mut *lock(&self.state);
        let file = self.connection.control.flush_requests();
        if !is_on {
            state.schedule.stop();
        } else if state.file.replace(file) != Some(file) {
            state.schedule.restart();
        }
        self.apply(state);
    }

    /// Starts or ends the description, as the state says.
    fn apply(&'static self, state: &mut State) {
        let wanted = state.wanted();
        let announced = std::mem::replace(&mut state.announced, wanted);
        if announced != wanted {
            log::debug!("the description {announced:?} is followed by {wanted:?}");
            if announced.is_none() {
                self.sites.refresh();
                self.tensor_roles.refresh();
            }
            for is_start in announced.map(|_| false).into_iter().chain(wanted.map(|_| true)) {
                let description =
                    Description { time: now(), correlation: state.last_correlation, is_start: is_start.into() };
                self.connection.send(&description, b"");
            }
        }
        self.set_hook(state, wanted.is_some());
    }

    /// Whether operators are being described, or `None` in a process without PyTorch.
    pub fn is_describing(&self) -> Option<bool> {
        self.calls.get().map(|_| self.is_hooked.load(Ordering::Relaxed))
    }

    /// The state's lock orders the changes.
    fn set_hook(&'static self, _locked: &mut State, is_on: bool) {
        if self.is_hooked.swap(is_on, Ordering::AcqRel) == is_on {
            return;
        }
        remove_hook();
        if let Some(CallRecorder { torch, .. }) = self.calls.get().filter(|_| is_on) {
            self.idle_calls.store(0, Ordering::Relaxed);
            HOOK.store(Box::into_raw(Box::new((torch, torch.hook::<Self>()))), Ordering::Release);
        }
    }

    /// Handles the callback of a function that waits. With `wants_stack`, sends the Python stack of one that blocks.
    pub fn observe_wait(&self, call: &DriverCall, wants_stack: bool) {
        if !call.is_entering() || call.wait().is_none_or(|wait| matches!(wait, Wait::StreamForEvent(..))) {
            return;
        }
        calls::note_gpu_call();
        if wants_stack
            && self.connection.control.state().is_capturing()
            && let Some(stack) = self.sites.stack(self.sites.code())
        {
            self.connection.send(&CallStack { correlation: call.correlation(), stack }, b"");
        }
    }

    /// Handles the callback of any other function.
    pub fn observe_work(&'static self, call: &DriverCall) {
        let Some(calls) = self.calls.get() else { return };
        if call.is_entering() {
            return ENTERED.set(if self.is_hooked.load(Ordering::Acquire) { now() } else { 0 });
        }
        let Some(operation) = self.operations.decode(call) else { return };
        let (kernel, grid) = match &operation {
            Operation::BeginCapture if call.has_succeeded() => return self.count_capture(1),
            Operation::EndCapture => return self.count_capture(-1),
            Operation::Launch(launch, _) => (launch.handle, launch.grid),
            Operation::LaunchGraph(graph, _) => (rustc_hash::FxBuildHasher.hash_one(graph) as usize, [0; 3]),
            Operation::OtherWork => (call.id as usize, [0; 3]),
            _ => return,
        };
        let site = Some(ENTERED.take()).filter(|began| *began != 0).map(|began| {
            self.idle_calls.store(0, Ordering::Relaxed);
            let (is_backward, site) = (calls::note_gpu_call(), self.sites.current());
            calls.add_direct_launch(call, &operation, began, site.code == self.unseen_code.load(Ordering::Relaxed));
            if is_backward {
                self.tensor_roles.note_backward_launch();
            } else if self.connection.settings().memory {
                self.tensor_roles.note_launch(self.connection, self.sites, &calls.torch, site.is_in_optimizer);
            }
            let layer = mix(site.code, site.module as usize);
            let is_mid_step = is_backward || site.is_in_optimizer;
            LaunchSite { code: site.code, layer, is_mid_step, is_tuning: site.is_tuning }
        });
        let [older, old] = RECENT.get();
        RECENT.set([old, kernel]);
        let sequence = [older, old, kernel].into_iter().chain(grid.map(|size| size as usize)).fold(0, mix);

        let state = &mut *lock(&self.state);
        state.last_correlation = call.correlation();
        if state.captures == 0 && self.connection.control.state().is_capturing() {
            match site.filter(|_| state.schedule.is_describing()) {
                Some(site) => state.schedule.note_described(sequence, site),
                None => state.schedule.note_undescribed(sequence, || self.sites.code(), || self.sites.is_tuning()),
            }
        }
        if state.wanted().is_some() != self.is_hooked.load(Ordering::Relaxed) {
            self.unseen_code.store(self.sites.code(), Ordering::Relaxed);
            self.apply(state);
        } else if state.wanted() != state.announced {
            self.apply(state);
        } else if site.is_some_and(|site| site.code != self.unseen_code.load(Ordering::Relaxed)) {
            self.unseen_code.store(0, Ordering::Relaxed);
        }
    }

    /// The stack and the module of the calling thread's allocation, unless they would slow a timed step for little. This
    /// never waits for the GIL.
    pub fn site_of_allocation(&self, bytes: u64, has_failed: bool) -> Option<(u32, u32)> {
        if has_failed {
            calls::note_gpu_call();
        }
        let is_timed = self.calls.get().is_some()
            && !self.is_hooked.load(Ordering::Relaxed)
            && self.connection.control.state().is_capturing();
        (has_failed || bytes >= MIN_BYTES_WITH_STACK || !is_timed).then(|| self.sites.stack_and_known_module())
    }

    fn count_capture(&'static self, change: i32) {
        let state = &mut *lock(&self.state);
        state.captures = state.captures.saturating_add_signed(change);
        if state.captures == 0 {
            state.schedule.note_capture_end();
        }
        self.apply(state);
    }
}

fn remove_hook() {
    let hook = HOOK.swap(std::ptr::null_mut(), Ordering::AcqRel);
    if !hook.is_null() {
        // SAFETY: this is the box that `set_hook` made, and no other thread has got it.
        let (torch, hook) = *unsafe { Box::from_raw(hook) };
        torch.unhook(hook);
    }
}

impl Observer for Describer {
    fn start(record: Record) {
        let Some((describer, calls)) = CURRENT.get().and_then(|describer| Some((describer, describer.calls.get()?)))
        else {
            return remove_hook();
        };
        if describer.idle_calls.fetch_add(1, Ordering::Relaxed) == MAX_IDLE_CALLS {
            let state = &mut *lock(&describer.state);
            let is_capturing = state.captures > 0;
            describer.set_hook(state, is_capturing);
        }
        calls.start(record);
    }

    fn end(record: Record) {
        CURRENT.get().and_then(|describer| describer.calls.get()?.end(record));
    }
}
