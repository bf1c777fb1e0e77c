//! What CUPTI is asked to record, and when.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use gpuscope_cuda::{
    ApiDomain, CallbackEvent, Cupti, CuptiClient, CuptiSwitch, Driver, Result, Subscription, Wait, sys,
};
use gpuscope_wire::CaptureTrigger;
use gpuscope_wire::records::{GraphNode, problem};

use super::api_selection::explains_timeline;
use super::backtraces::Backtraces;
use super::buffers::{self, Buffers};
use super::graph_launches::UntracedGraphLaunches;
use super::guest::Guest;
use super::translate::Translator;
use super::waits::Waits;
use crate::link::{Link, lock};
use crate::{capture, threads};

/// The call with which the worker checks that the records still come to us.
const PROBE_CALL: CuptiSwitch =
    CuptiSwitch::Function(ApiDomain::Driver, sys::CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion);
/// Unless one function of the runtime is traced from the start, those that are enabled later give no records.
/// No program on Linux calls this one.
const SEED_CALL: CuptiSwitch =
    CuptiSwitch::Function(ApiDomain::Runtime, sys::CUPTI_RUNTIME_TRACE_CBID_cudaD3D9Begin_v3020);

pub struct Tracer {
    pub(super) link: &'static Link,
    pub(super) driver: &'static Driver,
    pub(super) cupti: &'static Cupti,
    pub(super) buffers: Buffers,
    pub(super) translator: Mutex<Translator>,
    pub(super) driver_ready: AtomicBool,
    pub(super) worker_tid: AtomicU32,
    /// Whether the worker's probe gets a buffer of its own, without which its absence would prove nothing.
    pub(super) can_probe: AtomicBool,
    pub(super) subscription: Subscription,
    pub(super) guest: Guest,
    pub(super) untraced_graph_launches: UntracedGraphLaunches,
    waits: Waits,
    backtraces: Backtraces,
    /// The name of each traced function, by id, for the runtime and for the driver.
    api_names: [Vec<Option<&'static str>>; 2],
    /// When this process traced. The last one is open while it does.
    windows: Mutex<Vec<Range<u64>>>,
    switching: AtomicBool,
    abandoned: AtomicBool,
}

impl Tracer {
    pub fn new(
        link: &'static Link,
        driver: &'static Driver,
        cupti: &'static Cupti,
        subscription: Subscription,
    ) -> Self {
        let api_names = ApiDomain::ALL.map(|domain| {
            let mut names = Vec::new();
            for (id, name) in cupti.api_functions(domain) {
                names.resize(id as usize, None);
                let wanted = link.settings().all_apis || explains_timeline(name);
                names.push((link.settings().cuda && wanted).then_some(name));
            }
            names
        });
        Self {
            link,
            driver,
            cupti,
            subscription,
            api_names,
            guest: Guest::default(),
            untraced_graph_launches: UntracedGraphLaunches::default(),
            waits: Waits::default(),
            backtraces: Backtraces::new(link, cupti),
            buffers: Buffers::default(),
            translator: Mutex::default(),
            driver_ready: AtomicBool::new(false),
            worker_tid: AtomicU32::new(0),
            can_probe: AtomicBool::new(false),
            windows: Mutex::default(),
            switching: AtomicBool::new(false),
            abandoned: AtomicBool::new(false),
        }
    }

    /// Sets up all that does not depend on capture windows.
    pub fn prepare(&self) -> Result<()> {
        extern "C" fn clock() -> u64 {
            gpuscope_wire::now()
        }

        self.cupti.use_system_threads_and(clock)?;
        let per_thread = self.cupti.use_per_thread_buffers().is_ok();
        // SAFETY: `request` hands out zeroed, aligned memory that only `complete` takes back.
        unsafe { self.cupti.register_zeroed_buffers(buffers::request, buffers::complete) }?;
        if self.link.settings().trigger == CaptureTrigger::ProfilerApi {
            for id in [sys::CUPTI_DRIVER_TRACE_CBID_cuProfilerStart, sys::CUPTI_DRIVER_TRACE_CBID_cuProfilerStop] {
                self.subscription.watch_driver_function(id, true)?;
            }
        }
        if self.link.settings().cuda {
            self.set(CuptiSwitch::Kind(sys::CUPTI_ACTIVITY_KIND_CONTEXT), true)?;
            self.set(CuptiSwitch::Kind(sys::CUPTI_ACTIVITY_KIND_STREAM), true)?;
            let is_probe_traced = self.set(PROBE_CALL, true).is_ok();
            self.can_probe.store(per_thread && is_probe_traced, Ordering::Release);
            if let Err(error) = self.trace_whole_graphs() {
                self.link.report(problem::UNAVAILABLE, &format!("whole graphs: {error}"));
            }
        }
        let _ = self.set(SEED_CALL, true);
        Ok(())
    }

    /// This cannot follow the capture windows: see [`UntracedGraphLaunches`].
    fn trace_whole_graphs(&self) -> Result<()> {
        if !self.link.settings().whole_graphs {
            return Ok(());
        }
        for id in UntracedGraphLaunches::FUNCTIONS {
            self.subscription.watch_driver_function(id, true)?;
        }
        self.set(CuptiSwitch::Kind(sys::CUPTI_ACTIVITY_KIND_GRAPH_TRACE), true)
    }

    fn set(&self, switch: CuptiSwitch, on: bool) -> Result<()> {
        self.subscription.switch(CuptiClient::Collector, switch, on)
    }

    pub fn handle(&self, event: &CallbackEvent) {
        let link = self.link;
        // A profiler's callbacks come whether we trace or not.
        if let CallbackEvent::Call(call) = event
            && link.control.state().is_capturing()
        {
            self.backtraces.observe(link, call);
        }
        match *event {
            CallbackEvent::DriverInitialized => {
                self.trace_unified_memory();
                self.driver_ready.store(true, Ordering::Release);
            }
            CallbackEvent::ContextCreated => {
                // An early flush gets the context's record out ahead of the work that refers to it.
                self.driver_ready.store(true, Ordering::Release);
                link.control.wake();
            }
            CallbackEvent::GraphNodeCreated { node, original } => {
                let (time, tid) = (gpuscope_wire::now(), threads::introduce(link));
                link.send(&GraphNode { time, tid, node, original: original.unwrap_or(0) }, b"");
            }
            CallbackEvent::Call(call) if Wait::FUNCTIONS.contains(&call.id) && self.times_waits() => {
                self.waits.observe(self, &call)
            }
            CallbackEvent::Call(call) if UntracedGraphLaunches::FUNCTIONS.contains(&call.id) => {
                self.untraced_graph_launches.observe(&call, self.is_tracing() || !link.settings().whole_graphs)
            }
            CallbackEvent::Call(call)
                if !call.is_entering() || link.settings().trigger != CaptureTrigger::ProfilerApi => {}
            CallbackEvent::Call(call) if call.id == sys::CUPTI_DRIVER_TRACE_CBID_cuProfilerStart => {
                _ = capture::begin(link)
            }
            CallbackEvent::Call(call) if call.id == sys::CUPTI_DRIVER_TRACE_CBID_cuProfilerStop => capture::end(link),
            CallbackEvent::Call(_) | CallbackEvent::ContextEnding(_) | CallbackEvent::ModuleLoaded(_) => {}
            CallbackEvent::ForInProcessProfiler(ref callback) => self.guest.notify(self, callback),
            CallbackEvent::FatalError(ref cause) => self.abandon(problem::FAILED, &format!("CUPTI shut down: {cause}")),
        }
    }

    /// These counters cannot be switched once a context exists, so they run throughout and are filtered by time.
    fn trace_unified_memory(&self) {
        let settings = self.link.settings();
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
            && let Err(error) = start()
        {
            self.link.report(problem::UNAVAILABLE, &format!("unified-memory migrations and page faults: {error}"));
        }
    }

    /// Runs `change`, then switches tracing on or off as the control page says.
    pub fn follow_control_after<T>(&self, change: impl FnOnce() -> T) -> T {
        // A lock held across CUPTI calls could deadlock with CUPTI's own, so this one gives up; the worker catches up.
        let deadline = Instant::now() + Duration::from_secs(1);
        while self.switching.swap(true, Ordering::Acquire) {
            if Instant::now() > deadline {
                return change();
            }
            std::thread::sleep(Duration::from_micros(50));
        }
        let result = change();
        let wanted = self.link.settings().cuda && self.link.control.state().is_capturing();
        if wanted != self.is_tracing() && !self.is_abandoned() {
            self.note_switch(wanted);
            if let Err(error) = self.set_tracing(wanted) {
                self.link.report(problem::FAILED, &error.to_string());
            }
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
    }

    fn is_tracing(&self) -> bool {
        self.was_tracing_at(u64::MAX - 1)
    }

    pub(super) fn was_tracing_at(&self, time: u64) -> bool {
        let windows = lock(&self.windows);
        windows.get(windows.partition_point(|window| window.end <= time)).is_some_and(|window| window.contains(&time))
    }

    /// Only CUPTI's own records of waits carry its ids of events, and with every call traced they cost no more.
    fn times_waits(&self) -> bool {
        !self.link.settings().event_records && !self.link.settings().all_apis
    }

    /// Those that a report can do without, each with whether it is wanted and its name for the user.
    fn optional_kinds(&self) -> [(u32, bool, &'static str); 6] {
        let settings = self.link.settings();
        [
            (sys::CUPTI_ACTIVITY_KIND_MEMCPY, true, "copies"),
            (sys::CUPTI_ACTIVITY_KIND_MEMCPY2, true, "copies between GPUs"),
            (sys::CUPTI_ACTIVITY_KIND_MEMSET, true, "memsets"),
            (sys::CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, !self.times_waits(), "synchronization"),
            (sys::CUPTI_ACTIVITY_KIND_MEMORY2, settings.allocations, "allocations"),
            (sys::CUPTI_ACTIVITY_KIND_CUDA_EVENT, settings.event_records, "CUDA events"),
        ]
    }

    /// Whether such a record would have come without a guest.
    pub(super) fn was_tracing(&self, kind: u32, time: Option<u64>) -> bool {
        if kind == sys::CUPTI_ACTIVITY_KIND_GRAPH_TRACE {
            return self.link.settings().whole_graphs;
        }
        let is_unwanted = self.optional_kinds().iter().any(|(optional, wanted, _)| *optional == kind && !wanted);
        !is_unwanted && time.is_none_or(|time| self.was_tracing_at(time))
    }

    fn set_tracing(&self, on: bool) -> Result<()> {
        let settings = self.link.settings();
        self.set(CuptiSwitch::Kind(sys::CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL), on)?;
        let times_waits = self.times_waits();
        let is_needed_by_profiler = !on && settings.counters.is_some();
        let with_stacks = self.backtraces.functions().filter(|_| !is_needed_by_profiler);
        for id in Wait::FUNCTIONS.into_iter().filter(|_| times_waits).chain(with_stacks) {
            // Older releases lack the newest of them.
            let _ = self.subscription.watch_driver_function(id, on);
        }
        for (kind, wanted, what) in self.optional_kinds() {
            if wanted && let Err(error) = self.set(CuptiSwitch::Kind(kind), on) {
                self.link.report(problem::UNAVAILABLE, &format!("{what}: {error}"));
            }
        }
        if !settings.whole_graphs {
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

    pub(super) fn count_dropped(&self, records: usize) {
        self.link.count_dropped(records as u64);
        self.guest.count_dropped(records);
    }

    /// The name of a function, if its calls are wanted.
    pub(super) fn api_name(&self, domain: ApiDomain, id: u32) -> Option<&'static str> {
        *self.api_names[domain as usize].get(id as usize)?
    }

    /// Stops calling CUPTI for good, because it is no longer ours to call.
    pub(super) fn abandon(&self, problem: u8, details: &str) {
        if !self.abandoned.swap(true, Ordering::AcqRel) {
            self.link.report(problem, details);
        }
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Acquire)
    }
}
