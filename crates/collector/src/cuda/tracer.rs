//! Decides which activity records and callbacks CUPTI delivers, and switches them with the capture windows.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use gpuscope_cuda::{
    ApiDomain, BufferComplete, BufferRequest, Cupti, CuptiClient, CuptiSwitch, Driver, Result, Subscription, Wait, sys,
};
use gpuscope_wire::CaptureTrigger;
use gpuscope_wire::monitor::Detail;
use gpuscope_wire::records::problem;

use super::api_selection::is_traced_by_default;
use super::backtraces::StackRecorder;
use super::buffers::BufferPool;
use super::graph_launches::{UntracedGraphLaunches, WholeGraphTracing};
use crate::connection::Connection;
use crate::fork_local::ForkLocal;
use crate::locking::lock;
use crate::operators::Describer;

/// The call with which the background thread checks that the records still come to the collector.
const PROBE_CALL: CuptiSwitch =
    CuptiSwitch::Function(ApiDomain::Driver, sys::CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion);
/// Unless one function of the runtime is traced from the start, those that are enabled later give no records.
/// No program on Linux calls this one.
const SEED_CALL: CuptiSwitch =
    CuptiSwitch::Function(ApiDomain::Runtime, sys::CUPTI_RUNTIME_TRACE_CBID_cudaD3D9Begin_v3020);

/// The number of time spans of tracing that are kept. The records of earlier ones have come long before.
const MAX_WINDOWS: usize = 1024;

static CURRENT: ForkLocal<Tracer> = ForkLocal::new();

/// The control of CUPTI's tracing in this process.
pub struct Tracer {
    pub connection: &'static Connection,
    pub driver: &'static Driver,
    pub cupti: &'static Cupti,
    pub(super) buffers: BufferPool,
    pub(super) driver_ready: AtomicBool,
    pub(super) worker_tid: AtomicU32,
    /// Whether the background thread's probe call gets a buffer of its own. If not, a missing buffer proves nothing.
    pub(super) can_probe: AtomicBool,
    pub subscription: Subscription,
    pub(super) untraced_graph_launches: UntracedGraphLaunches,
    pub backtraces: StackRecorder,
    /// The name of each traced function, by id, for the runtime and for the driver.
    api_names: [Vec<Option<&'static str>>; 2],
    /// The time spans in which this process traced. The last one is open while tracing is on.
    windows: Mutex<Vec<Range<u64>>>,
    /// The code of the [`Detail`] that a monitor has asked for.
    detail: AtomicU8,
    pub(super) whole_graphs: WholeGraphTracing,
    switching: AtomicBool,
    abandoned: AtomicBool,
}

impl Tracer {
    /// The tracer of this process, if it traces CUDA.
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    pub(super) fn init(
        connection: &'static Connection,
        driver: &'static Driver,
        cupti: &'static Cupti,
        subscription: Subscription,
    ) -> &'static Self {
        CURRENT.get_or_init(|| Self::new(connection, driver, cupti, subscription))
    }

    fn new(
        connection: &'static Connection,
        driver: &'static Driver,
        cupti: &'static Cupti,
        subscription: Subscription,
    ) -> Self {
        let api_names = ApiDomain::ALL.map(|domain| {
            let mut names = Vec::new();
            for (id, name) in cupti.api_functions(domain) {
                names.resize(id as usize, None);
                let wanted = connection.settings().all_apis || is_traced_by_default(name);
                names.push((connection.settings().cuda && !connection.settings().monitor && wanted).then_some(name));
            }
            names
        });
        Self {
            connection,
            driver,
            cupti,
            subscription,
            api_names,
            untraced_graph_launches: UntracedGraphLaunches::default(),
            backtraces: StackRecorder::new(connection, cupti),
            buffers: BufferPool::default(),
            driver_ready: AtomicBool::new(false),
            worker_tid: AtomicU32::new(0),
            can_probe: AtomicBool::new(false),
            windows: Mutex::default(),
            detail: AtomicU8::new(Detail::default() as u8),
            whole_graphs: WholeGraphTracing::default(),
            switching: AtomicBool::new(false),
            abandoned: AtomicBool::new(false),
        }
    }

    /// Sets up all that does not depend on capture windows. `request` and `complete` are CUPTI's buffer callbacks.
    ///
    /// # Safety
    /// `request` must hand out zeroed, aligned memory that only `complete` takes back.
    pub(super) unsafe fn prepare(&self, request: BufferRequest, complete: BufferComplete) -> Result<()> {
        extern "C" fn clock() -> u64 {
            gpuscope_wire::now()
        }

        self.cupti.use_system_threads_and(clock)?;
        let per_thread = self.cupti.use_per_thread_buffers().is_ok();
        log::debug!(
            "per-thread activity buffers: {per_thread}; tracing of single API functions: {}",
            self.cupti.selects_api_functions()
        );
        // SAFETY: the caller vouches for the callbacks.
        unsafe { self.cupti.register_zeroed_buffers(request, complete) }?;
        if self.connection.settings().trigger == CaptureTrigger::ProfilerApi {
            for id in [sys::CUPTI_DRIVER_TRACE_CBID_cuProfilerStart, sys::CUPTI_DRIVER_TRACE_CBID_cuProfilerStop] {
                self.subscription.watch_driver_function(id, true)?;
            }
        }
        if self.connection.settings().cuda {
            self.set(CuptiSwitch::Kind(sys::CUPTI_ACTIVITY_KIND_CONTEXT), true)?;
            self.set(CuptiSwitch::Kind(sys::CUPTI_ACTIVITY_KIND_STREAM), true)?;
            let is_probe_traced = self.set(PROBE_CALL, true).is_ok();
            self.can_probe.store(per_thread && is_probe_traced, Ordering::Release);
            if let Err(error) = self.trace_whole_graphs() {
                self.connection.report(problem::UNAVAILABLE, &format!("whole graphs: {error}"));
            }
        }
        if self.follows_all_graphs() {
            self.subscription.watch_graph_nodes(true)?;
        }
        let _ = self.set(SEED_CALL, true);
        Ok(())
    }

    /// Whether graph nodes are recorded outside capture windows too, as a node has the operator that captured it.
    fn follows_all_graphs(&self) -> bool {
        let settings = self.connection.settings();
        settings.cuda && settings.operators && !settings.whole_graphs
    }

    /// Turns graph tracing on for the whole run. It cannot follow the capture windows: see [`UntracedGraphLaunches`].
    fn trace_whole_graphs(&self) -> Result<()> {
        if !self.connection.settings().whole_graphs {
            return Ok(());
        }
        for id in UntracedGraphLaunches::FUNCTIONS {
            self.subscription.watch_driver_function(id, true)?;
        }
        self.whole_graphs.begin(&self.subscription)
    }

    /// Makes a monitored process trace graphs as a whole, which must begin before its first graph is instantiated.
    pub fn expect_graphs(&self) {
        let _ = self.whole_graphs.begin(&self.subscription);
    }

    /// Switches CUPTI's tracing in a monitored process.
    pub fn follow_detail(&self, detail: Detail) {
        if detail == Detail::GraphNodes {
            self.whole_graphs.end(&self.subscription);
        }
        self.sync_with_control_after(|| self.detail.store(detail as u8, Ordering::Relaxed));
    }

    pub fn is_driver_ready(&self) -> bool {
        self.driver_ready.load(Ordering::Acquire)
    }

    fn set(&self, switch: CuptiSwitch, on: bool) -> Result<()> {
        self.subscription.switch(CuptiClient::Collector, switch, on)
    }

    /// Enables the unified-memory counters. They cannot be switched once a context exists, so they run throughout and
    /// are filtered by time.
    pub(super) fn trace_unified_memory(&self) {
        let settings = self.connection.settings();
        let counters = [
            (sys::CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD, true),
            (sys::CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH, true),
            (sys::CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD, true),
            (sys::CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT, settings.cpu_page_faults),
            (sys::CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT, settings.gpu_page_faults),
        ];
        let counters: Vec<u32> = counters.into_iter().filter_map(|(kind, wanted)| wanted.then_some(kind)).collect();
        let start = || {
            self.cupti.configure_unified_memory(&counters)?;
            self.set(CuptiSwitch::Kind(sys::CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER), true)
        };
        if settings.cuda
            && !settings.monitor
            && let Err(error) = start()
        {
            self.connection
                .report(problem::UNAVAILABLE, &format!("unified-memory migrations and page faults: {error}"));
        }
    }

    /// Runs `change`, then switches tracing on or off as the control page says.
    pub fn sync_with_control_after<T>(&self, change: impl FnOnce() -> T) -> T {
        // A lock held across CUPTI calls could deadlock with CUPTI's own, so this spin lock times out. The background
        // thread then makes the switch later.
        let deadline = Instant::now() + Duration::from_secs(1);
        while self.switching.swap(true, Ordering::Acquire) {
            if Instant::now() > deadline {
                return change();
            }
            std::thread::sleep(Duration::from_micros(50));
        }
        let result = change();
        let settings = self.connection.settings();
        let has_detail = !settings.monitor || Detail::from_code(self.detail.load(Ordering::Relaxed)).has_kernels();
        let wanted = settings.cuda && has_detail && self.connection.control.state().is_capturing();
        if wanted != self.is_tracing() && !self.is_abandoned() {
            log::debug!("CUDA tracing is switched {}", if wanted { "on" } else { "off" });
            self.note_switch(wanted);
            if let Err(error) = self.set_tracing(wanted) {
                self.connection.report(problem::FAILED, &error.to_string());
            }
            Describer::current().into_iter().for_each(|describer| describer.follow_tracing(wanted));
        }
        self.switching.store(false, Ordering::Release);
        result
    }

    fn note_switch(&self, on: bool) {
        let mut windows = lock(&self.windows);
        match windows.last_mut() {
            Some(open) if !on => open.end = gpuscope_wire::now(),
            _ => windows.push(gpuscope_wire::now()..u64::MAX),
        }
        if windows.len() > MAX_WINDOWS {
            windows.remove(0);
        }
    }

    pub(super) fn is_tracing(&self) -> bool {
        self.was_tracing_at(u64::MAX - 1)
    }

    pub(super) fn was_tracing_at(&self, time: u64) -> bool {
        let windows = lock(&self.windows);
        windows.get(windows.partition_point(|window| window.end <= time)).is_some_and(|window| window.contains(&time))
    }

    /// Whether synchronization calls are timed from callbacks. CUPTI's records are used where event ids are needed,
    /// which only they carry, and where every call is traced, as they then cost nothing extra.
    pub(super) fn times_waits(&self) -> bool {
        !self.connection.settings().event_records && !self.connection.settings().all_apis
    }

    /// The activity kinds that a report can do without, each with whether it is wanted and its name in messages.
    fn optional_kinds(&self) -> [(u32, bool, &'static str); 6] {
        let settings = self.connection.settings();
        [
            (sys::CUPTI_ACTIVITY_KIND_MEMCPY, true, "copies"),
            (sys::CUPTI_ACTIVITY_KIND_MEMCPY2, true, "copies between GPUs"),
            (sys::CUPTI_ACTIVITY_KIND_MEMSET, true, "memsets"),
            (sys::CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, !self.times_waits(), "synchronization"),
            (sys::CUPTI_ACTIVITY_KIND_MEMORY2, settings.allocations, "allocations"),
            (sys::CUPTI_ACTIVITY_KIND_CUDA_EVENT, settings.event_records, "CUDA events"),
        ]
    }

    /// Whether the collector itself had asked for records of this kind at that time.
    pub(super) fn was_tracing(&self, kind: u32, time: Option<u64>) -> bool {
        if kind == sys::CUPTI_ACTIVITY_KIND_GRAPH_TRACE {
            return self.whole_graphs.is_on();
        }
        let is_unwanted = self.optional_kinds().iter().any(|(optional, wanted, _)| *optional == kind && !wanted);
        !is_unwanted && time.is_none_or(|time| self.was_tracing_at(time))
    }

    fn set_tracing(&self, on: bool) -> Result<()> {
        let settings = self.connection.settings();
        self.set(CuptiSwitch::Kind(sys::CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL), on)?;
        for (kind, wanted, what) in self.optional_kinds() {
            if wanted && let Err(error) = self.set(CuptiSwitch::Kind(kind), on) {
                self.connection.report(problem::UNAVAILABLE, &format!("{what}: {error}"));
            }
        }
        // A monitor has its own record of the calls.
        if settings.monitor {
            return Ok(());
        }
        let watches_waits = self.times_waits() || settings.operators;
        let is_needed_by_others = !on && (settings.counters.is_some() || settings.memory);
        let with_stacks = self.backtraces.functions().filter(|_| !is_needed_by_others);
        for id in Wait::FUNCTIONS.into_iter().filter(|_| watches_waits).chain(with_stacks) {
            // Older CUPTI releases lack the newest of these functions.
            let _ = self.subscription.watch_driver_function(id, on);
        }
        if !settings.whole_graphs && !self.follows_all_graphs() {
            self.subscription.watch_graph_nodes(on)?;
        }
        ApiDomain::ALL.into_iter().try_for_each(|domain| self.set_api_tracing(domain, on))
    }

    fn set_api_tracing(&self, domain: ApiDomain, on: bool) -> Result<()> {
        if !self.cupti.selects_api_functions() {
            return self.set(CuptiSwitch::Kind(domain.activity_kind()), on);
        }
        let ids = (0..self.api_names[domain as usize].len() as u32).filter(|id| self.api_name(domain, *id).is_some());
        ids.map(|id| CuptiSwitch::Function(domain, id))
            .filter(|function| ![PROBE_CALL, SEED_CALL].contains(function))
            .try_for_each(|function| self.set(function, on))
    }

    pub(super) fn is_worker(&self, tid: u32) -> bool {
        tid == self.worker_tid.load(Ordering::Relaxed)
    }

    /// The name of a function, if its calls are wanted.
    pub(super) fn api_name(&self, domain: ApiDomain, id: u32) -> Option<&'static str> {
        *self.api_names[domain as usize].get(id as usize)?
    }

    /// The ids of the driver functions whose calls are wanted.
    pub fn traced_driver_functions(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.api_names[ApiDomain::Driver as usize]).filter_map(|(id, name)| name.map(|_| id))
    }

    /// Whether a call of this driver function would get a record at this moment.
    pub fn is_tracing_driver_function(&self, id: u32) -> bool {
        self.api_name(ApiDomain::Driver, id).is_some() && self.is_tracing()
    }

    /// Reports a problem and stops calling CUPTI for good, because it has failed or another tool has taken it over.
    pub(super) fn abandon(&self, problem: u8, details: &str) {
        if !self.abandoned.swap(true, Ordering::AcqRel) {
            self.connection.report(problem, details);
        }
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Acquire)
    }
}
