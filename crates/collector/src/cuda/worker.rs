//! The collector's background thread. It follows the control page, and flushes CUPTI's buffers regularly.

use std::sync::atomic::Ordering;
use std::time::Duration;

use gpuscope_cuda::CounterApi;
use gpuscope_wire::records::{CudaFinished, CudaFlushed, OwnThread, problem};

use super::flush::{await_buffers, drain, flush};
use super::{TraceSession, Tracer};
use crate::counters::Profiler;
use crate::monitor::CallMonitor;
use crate::operators::Describer;
use crate::{capture, counters, devices, exit, threads};

/// We flush on our own timer, as CUPTI's periodic flush returns only full buffers.
const FLUSH_INTERVAL: Duration = Duration::from_millis(200);
/// How long to wait for work that is still on the GPU. The wait is short when it delays the program's exit.
const EXIT_TIMEOUT: Duration = Duration::from_millis(200);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);

pub fn run(session: &TraceSession) {
    let tracer = session.tracer;
    let connection = tracer.connection;
    let control = &connection.control;
    tracer.worker_tid.store(threads::current_tid(), Ordering::Relaxed);
    connection.send(&OwnThread { tid: threads::current_tid() }, b"");
    if Profiler::current().is_some() {
        // This overlaps with CUDA's initialization, which takes longer.
        CounterApi::preload(tracer.cupti);
    }
    let mut probe = TakeoverProbe::default();
    let mut answered = control.flush_requests();
    connection.send(&CudaFlushed { round: answered }, b"");
    loop {
        let wakeups = control.wakeups();
        if control.launcher_is_gone() {
            control.finish();
        }
        let exiting = exit::is_requested();
        let finished = control.state().finished;
        let round = control.flush_requests();
        Profiler::current().into_iter().for_each(|profiler| counters::close_idle_passes(profiler, exiting || finished));
        CallMonitor::current().into_iter().for_each(CallMonitor::follow_launcher);
        tracer.sync_with_control_after(|| ());
        if tracer.driver_ready.load(Ordering::Acquire) {
            devices::describe_once(connection, tracer.driver);
            probe.check(tracer);
            Describer::current().filter(|_| !exiting && !finished).into_iter().for_each(Describer::look_again);
            flush(session);
        }
        if exiting || finished {
            log::debug!(
                "sending the last records, as {}",
                if exiting { "the process is exiting" } else { "the run is over" }
            );
            drain(session, if exiting { EXIT_TIMEOUT } else { DRAIN_TIMEOUT });
            break;
        }
        if round != std::mem::replace(&mut answered, round) {
            match CallMonitor::current() {
                // A monitor asks only when the GPU seems to hang, and then needs the records of all work before that.
                Some(_) => drain(session, Duration::ZERO),
                // The request that follows the opening of a window only asks whether tracing is on.
                None if control.state().is_capturing() => {}
                None => await_buffers(session, DRAIN_TIMEOUT),
            }
            connection.send(&CudaFlushed { round }, b"");
        }
        match CallMonitor::current() {
            Some(monitor) => monitor.poll_markers(wakeups, FLUSH_INTERVAL),
            None => control.wait(wakeups, FLUSH_INTERVAL),
        }
    }
    connection.send(&CudaFinished {}, b"");
    capture::release_at_exit(connection);
    exit::allow();
}

/// Detects that a tool whose calls are not redirected has replaced the buffer callbacks, which CUPTI does not report.
///
/// A traced call on this thread makes CUPTI ask for a buffer. If it does not ask us, it asked somebody else.
#[derive(Default)]
struct TakeoverProbe {
    has_worked: bool,
}

impl TakeoverProbe {
    fn check(&mut self, tracer: &Tracer) {
        if !tracer.can_probe.load(Ordering::Acquire) || tracer.is_abandoned() {
            return;
        }
        // CUPTI's own thread can take the buffer away again before we look, so one miss proves nothing.
        for _ in 0..3 {
            if tracer.driver.version().is_err() {
                return;
            }
            if tracer.buffers.worker_has_one() {
                self.has_worked = true;
                return;
            }
        }
        if self.has_worked {
            tracer.abandon(problem::TAKEN_OVER, "");
        }
    }
}
