//! Records the program's driver calls for `gpuscope monitor`, from callbacks and with as much detail as the launcher asks for.
//!
//! A callback costs a fraction of CUPTI's tracing, and its record reaches the launcher even if the GPU hangs.

mod keys;
mod markers;
mod switches;

use std::cell::Cell;
use std::hash::BuildHasher;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use gpuscope_cuda::{
    AllocationCall, AllocationCalls, ApiDomain, CallbackEvent, DriverCall, GraphExec, Operation, Operations,
    Submission, SubmittedWork,
};
use gpuscope_wire::monitor::{Detail, MARKER_SPACING_NS, StepBoundary, marker};
use gpuscope_wire::now;
use gpuscope_wire::records::{ABSENT, DetailChanged, MonitoredCall};
use keys::{CallKeys, KnownKey};
use markers::{MarkerPosition, ProgressMarkers};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use switches::CallbackSwitches;

use crate::cuda::{Caller, Tracer, is_traced_by_default};
use crate::fork_local::ForkLocal;
use crate::locking::lock;
use crate::python::Interpreter;
use crate::threads;

const POLL_INTERVAL: Duration = Duration::from_millis(25);
const MAX_STACKS: usize = 1 << 12;

static CURRENT: ForkLocal<CallMonitor> = ForkLocal::new();

thread_local! {
    /// The call that this thread is in, if it is to be recorded.
    static ENTERED: Cell<Option<EnteredCall>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
struct EnteredCall {
    function: u32,
    start: u64,
    correlation: u32,
    key: KnownKey,
    submission: Option<Submission>,
    markers: u8,
}

/// A driver function whose calls are recorded.
#[derive(Clone, Copy)]
struct WatchedFunction {
    name: &'static str,
    /// Whether it is called so often that [`Detail::Steps`] leaves it out.
    is_frequent: bool,
    /// Whether it begins or ends a capture, or makes or destroys an executable graph.
    concerns_graphs: bool,
}

impl WatchedFunction {
    fn named(name: &'static str) -> Option<Self> {
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        // Our markers call the first two, and the program calls the last once for each node.
        let is_left_out = has(&["EventCreate", "EventRecord", "GraphAdd"]);
        (is_traced_by_default(name) && !is_left_out).then(|| Self {
            name,
            is_frequent: name.starts_with("cuLaunch") || has(&["Memset", "StreamWait", "StreamWrite", "DtoD"]),
            concerns_graphs: has(&["apture", "GraphInstantiate", "GraphExecDestroy"]),
        })
    }
}

/// The recorder of this process's driver calls.
pub struct CallMonitor {
    tracer: &'static Tracer,
    functions: Vec<Option<WatchedFunction>>,
    operations: Operations,
    allocations: AllocationCalls,
    keys: Mutex<CallKeys>,
    graph_nodes: Mutex<FxHashMap<GraphExec, usize>>,
    /// The id of each Python stack, by a hash of its frames.
    stacks: Mutex<FxHashMap<u64, u32>>,
    markers: ProgressMarkers,
    switches: CallbackSwitches,
    /// The code of the [`Detail`] that is in effect.
    detail: AtomicU8,
    /// The packed [`StepBoundary`] that is in effect, and the number of its calls so far.
    boundary: AtomicU64,
    boundary_calls: AtomicU32,
    last_marker: AtomicU64,
    /// The number of graphs that are being captured. Launches run nothing then, and a marker would join the graph.
    captures: AtomicU32,
}

impl CallMonitor {
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    pub fn init(tracer: &'static Tracer) {
        let this = CURRENT.get_or_init(|| {
            let mut functions = Vec::new();
            for (id, name) in tracer.cupti.api_functions(ApiDomain::Driver) {
                functions.resize(id as usize, None);
                functions.push(WatchedFunction::named(name));
            }
            Self {
                tracer,
                functions,
                operations: Operations::new(tracer.cupti),
                allocations: AllocationCalls::new(tracer.cupti),
                keys: Mutex::default(),
                graph_nodes: Mutex::default(),
                stacks: Mutex::default(),
                markers: ProgressMarkers::default(),
                switches: CallbackSwitches::default(),
                detail: AtomicU8::new(Detail::default() as u8),
                boundary: AtomicU64::new(0),
                boundary_calls: AtomicU32::new(0),
                last_marker: AtomicU64::new(0),
                captures: AtomicU32::new(0),
            }
        });
        let _ = tracer.subscription.watch_context_ends();
        this.watch_all(true);
        // The background thread switches callbacks off, if the launcher asks for less.
        this.set_detail(tracer.connection.control.detail().max(Detail::Calls));
    }

    fn watched_functions(&self) -> impl Iterator<Item = (u32, &WatchedFunction)> {
        (0..).zip(&self.functions).filter_map(|(id, function)| Some((id, function.as_ref()?)))
    }

    fn watch_all(&self, is_on: bool) {
        self.watched_functions().for_each(|(id, _)| _ = self.tracer.subscription.watch_driver_function(id, is_on));
    }

    fn detail(&self) -> Detail {
        Detail::from_code(self.detail.load(Ordering::Relaxed))
    }

    fn boundary(&self) -> StepBoundary {
        StepBoundary::unpack(self.boundary.load(Ordering::Relaxed))
    }

    /// Switches the callbacks and CUPTI's tracing as the launcher asks. Only the background thread calls this.
    pub fn follow_launcher(&self) {
        let connection = self.tracer.connection;
        let (detail, boundary) = (connection.control.detail(), connection.step_boundary());
        if connection.control.state().finished {
            return self.watch_all(false);
        }
        let has_new_boundary = self.boundary.swap(boundary.pack(), Ordering::Relaxed) != boundary.pack();
        let wants_all = detail.has_every_launch();
        if wants_all != self.detail().has_every_launch() || (has_new_boundary && !wants_all) {
            let needed = FxHashSet::from_iter(lock(&self.keys).functions_of_collectives_and(boundary.key));
            let frequent = self.watched_functions().filter(|(_, function)| function.is_frequent);
            let changes = frequent.map(|(id, _)| (id, wants_all || needed.contains(&id))).collect();
            self.switches.request(self.tracer, changes);
        }
        self.set_detail(detail);
    }

    fn set_detail(&self, detail: Detail) {
        if self.detail.swap(detail as u8, Ordering::Relaxed) != detail as u8 {
            self.tracer.follow_detail(detail);
            self.tracer.connection.send(&DetailChanged { time: now(), detail: detail as u8 }, b"");
        }
    }

    /// Polls the markers until the launcher wakes the background thread, or for this long.
    pub fn poll_markers(&self, wakeups: u32, duration: Duration) {
        let Tracer { connection, driver, .. } = self.tracer;
        let deadline = Instant::now() + duration;
        loop {
            connection.control.wait(wakeups, POLL_INTERVAL);
            if self.tracer.is_driver_ready() && self.captures.load(Ordering::Acquire) == 0 {
                self.markers.become_poller(driver);
                self.markers.poll(driver, connection);
            }
            if connection.control.wakeups() != wakeups || Instant::now() >= deadline {
                return;
            }
        }
    }

    /// Handles one of CUPTI's callbacks.
    pub fn handle(&self, event: &CallbackEvent) {
        match event {
            CallbackEvent::Call(call) => {
                let Some(Some(function)) = self.functions.get(call.id as usize) else { return };
                if function.concerns_graphs {
                    self.follow_graphs(call, function);
                }
                if call.is_entering() {
                    return ENTERED.set(self.enter(call, function));
                }
                if let Some(entered) = ENTERED.take().filter(|own| own.function == call.id) {
                    self.leave(call, entered);
                }
                self.switches.apply(self.tracer);
            }
            CallbackEvent::ContextEnding(context) => self.markers.forget(self.tracer.connection, *context),
            _ => {}
        }
    }

    fn follow_graphs(&self, call: &DriverCall, function: &WatchedFunction) {
        if call.is_entering() {
            self.tracer.expect_graphs();
        }
        let count_capture = |change: i32| {
            let _ = self
                .captures
                .fetch_update(Ordering::AcqRel, Ordering::Acquire, |count| count.checked_add_signed(change));
        };
        match self.operations.decode(call) {
            Some(Operation::BeginCapture) if call.is_entering() => count_capture(1),
            Some(Operation::BeginCapture) if !call.has_succeeded() => count_capture(-1),
            Some(Operation::EndCapture) if !call.is_entering() => count_capture(-1),
            Some(Operation::DefineGraph(exec, graph)) => {
                let nodes = self.tracer.driver.node_count(graph).unwrap_or(0);
                log::debug!("{} has made a graph of {nodes} nodes", function.name);
                lock(&self.graph_nodes).insert(exec, nodes);
            }
            Some(Operation::DestroyGraph(exec)) => _ = lock(&self.graph_nodes).remove(&exec),
            _ => {}
        }
    }

    fn enter(&self, call: &DriverCall, function: &WatchedFunction) -> Option<EnteredCall> {
        let submission = self.operations.submission(call);
        if (function.is_frequent || submission.is_some()) && self.captures.load(Ordering::Acquire) > 0 {
            return None;
        }
        let handle = match submission {
            Some(Submission { work: SubmittedWork::Kernel(handle), .. }) => handle,
            _ => 0,
        };
        let names = || (function.name, self.operations.kernel_name(call));
        let key = lock(&self.keys).get(self.tracer.connection, (call.id, handle), names)?;
        if function.is_frequent
            && !self.detail().has_every_launch()
            && !key.is_collective
            && key.id != self.boundary().key
        {
            return None;
        }
        let correlation = call.correlation();
        let markers = submission
            .filter(|_| key.is_collective && self.detail().has_every_launch())
            .map_or(0, |own| self.mark(call, correlation, own, marker::BEFORE));
        Some(EnteredCall { function: call.id, start: now(), correlation, key, submission, markers })
    }

    fn leave(&self, call: &DriverCall, entered: EnteredCall) {
        let EnteredCall { start, correlation, key, submission, mut markers, .. } = entered;
        let (end, connection) = (now(), self.tracer.connection);
        let tid = threads::register_current(connection);
        let (mut stream, mut amount, mut wants_stack) = (0, 0, key.is_collective);
        if let Some((submission, context)) = submission.zip(call.context()).filter(|_| call.has_succeeded()) {
            stream = submission.stream.identity(context, tid);
            if let SubmittedWork::Graph(exec) = submission.work {
                amount = lock(&self.graph_nodes).get(&exec).map_or(0, |nodes| *nodes as u64);
            }
            markers |= self.mark_if_due(call, correlation, submission, key, end);
        } else if let Some(AllocationCall::OutOfMemory(bytes) | AllocationCall::PoolOutOfMemory(bytes)) =
            self.allocations.decode(call)
        {
            (amount, wants_stack) = (bytes, true);
        }
        let stack = wants_stack.then(|| self.python_stack()).flatten();
        let record = MonitoredCall {
            start,
            end,
            tid,
            correlation,
            result: call.result().unwrap_or(0),
            function: call.id as u16,
            key: key.id,
            stream,
            amount,
            stack: stack.unwrap_or(ABSENT),
            markers,
        };
        connection.send(&record, b"");
    }

    /// The id of the calling thread's Python stack. Its text is read only the first time, as collectives can be frequent.
    fn python_stack(&self) -> Option<u32> {
        let python = Interpreter::current()?;
        let identity = python.live_frames().fold(0, |hash, frame| FxBuildHasher.hash_one((hash, frame.identity())));
        if let Some(known) = lock(&self.stacks).get(&identity) {
            return Some(*known);
        }
        let stack = self.tracer.backtraces.stack_of(self.tracer.connection, Caller::default(), Some(python))?;
        let mut stacks = lock(&self.stacks);
        if stacks.len() == MAX_STACKS {
            stacks.clear();
        }
        Some(*stacks.entry(identity).or_insert(stack))
    }

    /// Records the marker after a launch if one is wanted there, and returns its bits.
    fn mark_if_due(&self, call: &DriverCall, correlation: u32, submission: Submission, key: KnownKey, now: u64) -> u8 {
        let StepBoundary { key: boundary, stride } = self.boundary();
        let is_at_boundary = key.id == boundary
            && stride > 0
            && self.boundary_calls.fetch_add(1, Ordering::Relaxed).is_multiple_of(stride);
        let is_due = match self.detail() {
            Detail::Steps => false,
            Detail::Markers => true,
            _ => now.saturating_sub(self.last_marker.load(Ordering::Relaxed)) >= MARKER_SPACING_NS,
        };
        if !is_at_boundary && !is_due && !key.is_collective {
            return 0;
        }
        self.last_marker.store(now, Ordering::Relaxed);
        match self.mark(call, correlation, submission, marker::AFTER) {
            0 => 0,
            side => side | if is_at_boundary { marker::AT_BOUNDARY } else { 0 },
        }
    }

    /// Returns `side` if the marker has been recorded, and else zero.
    fn mark(&self, call: &DriverCall, correlation: u32, Submission { stream, .. }: Submission, side: u8) -> u8 {
        let Tracer { connection, driver, .. } = self.tracer;
        let position = call.context().map(|context| {
            let stream_id = stream.identity(context, threads::register_current(connection));
            MarkerPosition { context, stream, stream_id, correlation, side }
        });
        // The count of captures could be wrong, as a call that ends none looks like one that has failed.
        let is_recorded = position.is_some_and(|own| !driver.is_capturing(stream) && self.markers.record(driver, own));
        if is_recorded { side } else { 0 }
    }
}
