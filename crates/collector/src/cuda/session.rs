//! Receives CUPTI's callbacks and filled buffers, and passes them to the launcher and to an in-process profiler.

use std::sync::Mutex;
use std::sync::atomic::Ordering;

use gpuscope_cuda::{ActivityReader, CallbackEvent, Cupti, Driver, Result, Subscription, Wait, sys};
use gpuscope_wire::CaptureTrigger;
use gpuscope_wire::records::{GraphNode, problem};

use super::graph_launches::UntracedGraphLaunches;
use super::in_process::InProcessProfiler;
use super::translate::Translator;
use super::waits::SyncTimer;
use super::{Tracer, buffers};
use crate::connection::Connection;
use crate::counters::KernelTracer;
use crate::fork_local::ForkLocal;
use crate::guard::guarded;
use crate::locking::lock;
use crate::operators::Describer;
use crate::{capture, threads};

static CURRENT: ForkLocal<TraceSession> = ForkLocal::new();

/// The tracer of this process, with the consumers of what it records.
pub struct TraceSession {
    pub tracer: &'static Tracer,
    pub(super) in_process: InProcessProfiler,
    translator: Mutex<Translator>,
    waits: SyncTimer,
}

impl TraceSession {
    /// The session of this process, if it traces CUDA.
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    pub fn init(
        connection: &'static Connection,
        driver: &'static Driver,
        cupti: &'static Cupti,
        subscription: Subscription,
    ) -> &'static Self {
        let tracer = Tracer::init(connection, driver, cupti, subscription);
        CURRENT.get_or_init(|| Self {
            tracer,
            in_process: InProcessProfiler::default(),
            translator: Mutex::default(),
            waits: SyncTimer::default(),
        })
    }

    /// Registers the buffer callbacks, and enables all that does not depend on capture windows.
    pub fn prepare(&self) -> Result<()> {
        let Tracer { connection, cupti, subscription, .. } = self.tracer;
        if connection.settings().cuda && connection.settings().operators {
            Describer::init(connection, cupti, subscription);
        }
        // SAFETY: `request` hands out zeroed, aligned memory that only `complete` takes back.
        unsafe { self.tracer.prepare(request, complete) }
    }

    /// Handles one of CUPTI's callbacks.
    pub fn handle(&self, event: &CallbackEvent) {
        let tracer = self.tracer;
        let connection = tracer.connection;
        // An in-process profiler's callbacks arrive outside capture windows too.
        if let CallbackEvent::Call(call) = event
            && connection.control.state().is_capturing()
        {
            tracer.backtraces.observe(connection, call);
        }
        if let Some(describer) = Describer::current() {
            match event {
                CallbackEvent::ContextCreated => describer.look_for_pytorch(),
                CallbackEvent::Call(call) if !Wait::FUNCTIONS.contains(&call.id) => describer.observe_work(call),
                CallbackEvent::Call(call) => describer.observe_wait(call, !tracer.backtraces.watches(call.id)),
                _ => {}
            }
        }
        match *event {
            CallbackEvent::DriverInitialized => {
                super::hardware_trace::enable(tracer);
                tracer.trace_unified_memory();
                tracer.driver_ready.store(true, Ordering::Release);
            }
            CallbackEvent::ContextCreated => {
                // An early flush gets the context's record out ahead of the work that refers to it.
                tracer.driver_ready.store(true, Ordering::Release);
                connection.control.wake();
            }
            CallbackEvent::GraphNodeCreated { node, original } => {
                let time = gpuscope_wire::now();
                let tid = threads::register_current(connection);
                connection.send(&GraphNode { time, tid, node, original: original.unwrap_or(0) }, b"");
            }
            CallbackEvent::Call(call) if Wait::FUNCTIONS.contains(&call.id) && tracer.times_waits() => {
                self.waits.observe(tracer, &call)
            }
            CallbackEvent::Call(call) if UntracedGraphLaunches::FUNCTIONS.contains(&call.id) => {
                tracer.untraced_graph_launches.observe(&call, tracer.is_tracing() || !tracer.whole_graphs.is_on())
            }
            CallbackEvent::Call(call)
                if !call.is_entering() || connection.settings().trigger != CaptureTrigger::ProfilerApi => {}
            CallbackEvent::Call(call) if call.id == sys::CUPTI_DRIVER_TRACE_CBID_cuProfilerStart => {
                _ = capture::begin(connection)
            }
            CallbackEvent::Call(call) if call.id == sys::CUPTI_DRIVER_TRACE_CBID_cuProfilerStop => {
                capture::end(connection)
            }
            CallbackEvent::Call(_)
            | CallbackEvent::ContextEnding(_)
            | CallbackEvent::ForLeakWorkaround(_)
            | CallbackEvent::ModuleLoaded(_)
            | CallbackEvent::ModuleUsed(_) => {}
            CallbackEvent::ForInProcessProfiler(ref callback) => self.in_process.notify(tracer, callback),
            CallbackEvent::FatalError(ref cause) => {
                tracer.abandon(problem::FAILED, &format!("CUPTI shut down: {cause}"))
            }
        }
    }

    pub(super) fn count_dropped(&self, records: usize) {
        self.tracer.connection.count_dropped(records as u64);
        self.in_process.count_dropped(records);
    }

    fn lend_buffer(&self) -> Box<[u64]> {
        let is_worker = self.tracer.is_worker(threads::current_tid());
        let buffer = self.tracer.buffers.lend(is_worker);
        if !is_worker {
            threads::register_current(self.tracer.connection);
        }
        buffer
    }
}

/// CUPTI's callback for a new buffer. A refusal would make CUPTI drop records, so even a forked child, which has no
/// tracer, gets one.
unsafe extern "C" fn request(start: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    let buffer = guarded(|| CURRENT.get().map(TraceSession::lend_buffer)).unwrap_or_else(buffers::unpooled);
    // SAFETY: CUPTI passes three places to fill.
    unsafe { (*size, *max_records, *start) = (size_of_val(&*buffer), 0, Box::into_raw(buffer).cast()) };
}

/// CUPTI's callback for a filled buffer, whose records it translates and sends to the launcher.
unsafe extern "C" fn complete(_context: usize, _stream: u32, start: *mut u8, size: usize, used: usize) {
    guarded(|| {
        // A tool that had CUPTI before us may have left buffers of its own in it.
        let session = CURRENT.get().filter(|session| session.tracer.buffers.has_lent(start.addr()))?;
        let tracer = session.tracer;
        // SAFETY: CUPTI is delivering the buffer, and has filled this much of it.
        let mut reader =
            unsafe { ActivityReader::new(tracer.cupti, std::slice::from_raw_parts(start, used.min(size))) };
        // Reading calls CUPTI, so it happens before the translator is locked.
        let kernel_tracer = KernelTracer::current();
        let records: Vec<_> = match session.in_process.is_attached() {
            true => {
                session.in_process.distribute_records(tracer, std::iter::from_fn(|| reader.next_with_bytes()).collect())
            }
            false => reader
                .by_ref()
                .filter(|record| !kernel_tracer.is_some_and(|kernel_tracer| kernel_tracer.take(record)))
                .collect(),
        };
        session.count_dropped(reader.unread());
        lock(&session.translator).forward(tracer, &records);
        // SAFETY: this is the box that `request` gave away.
        tracer.buffers.take_back(unsafe { Box::from_raw(std::ptr::slice_from_raw_parts_mut(start.cast(), size / 8)) });
        Some(())
    });
}
