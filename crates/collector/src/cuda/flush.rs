//! Makes CUPTI deliver its activity buffers.

use std::time::{Duration, Instant};

use gpuscope_cuda::{Cupti, Result};
use gpuscope_wire::records::problem;

use super::{TraceSession, Tracer};
use crate::devices;

/// How long the flush of an in-process profiler waits for work that is still on the GPU.
const IN_PROCESS_FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

/// Delivers all records so far, for an in-process profiler. A forced flush loses the times of running kernels, so it is
/// the last resort.
pub fn flush_all_so_far(tracer: &Tracer) -> Result<()> {
    let lent = tracer.buffers.lent_so_far();
    let are_back_after = |flush: fn(&Cupti) -> Result<()>| {
        let deadline = Instant::now() + IN_PROCESS_FLUSH_TIMEOUT;
        flush(tracer.cupti)?;
        while tracer.buffers.is_any_out_of(lent) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
            tracer.cupti.flush()?;
        }
        Result::Ok(!tracer.buffers.is_any_out_of(lent))
    };
    if are_back_after(Cupti::flush)? { Ok(()) } else { are_back_after(Cupti::flush_forced).map(drop) }
}

/// Sends all records to the launcher now. The GPU must be idle.
pub fn flush_to_launcher(session: &TraceSession) {
    // The launcher holds back a process's work until it knows the GPUs.
    devices::describe_once(session.tracer.connection, session.tracer.driver);
    drain(session, Duration::from_millis(20));
}

/// Delivers the buffers whose work has finished.
pub(super) fn flush(session: &TraceSession) {
    let tracer = session.tracer;
    if tracer.is_abandoned() {
        return;
    }
    match tracer.cupti.flush().and_then(|()| tracer.cupti.take_dropped_count()) {
        Ok(dropped) => session.count_dropped(dropped),
        Err(error) => tracer.abandon(problem::FAILED, &error.to_string()),
    }
}

/// Flushes until CUPTI holds no buffer, or until the timeout.
pub(super) fn await_buffers(session: &TraceSession, timeout: Duration) {
    let tracer = session.tracer;
    let deadline = Instant::now() + timeout;
    while !tracer.buffers.are_all_back() && !tracer.is_abandoned() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
        flush(session);
    }
}

/// Waits for the buffers, and then forces out those that are left.
pub(super) fn drain(session: &TraceSession, timeout: Duration) {
    let tracer = session.tracer;
    await_buffers(session, timeout);
    if !tracer.is_abandoned()
        && let Err(error) = tracer.cupti.flush_forced()
    {
        tracer.abandon(problem::FAILED, &error.to_string());
    }
}
