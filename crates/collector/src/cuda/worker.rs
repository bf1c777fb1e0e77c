//! Our one thread in the program. It follows the control page, and makes CUPTI hand over its records on time.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use gpuscope_cuda::{CounterApi, Cupti, Result};
use gpuscope_wire::records::{CudaFinished, CudaFlushed, OwnThread, problem};

use super::Tracer;
use crate::{capture, counters, devices, threads};

/// We flush on our own timer, as CUPTI's periodic flush returns only full buffers.
const FLUSH_INTERVAL: Duration = Duration::from_millis(200);
/// How long work that is still on the GPU is waited for: briefly when that delays the program's exit.
const WAIT_AT_EXIT: Duration = Duration::from_millis(200);
const WAIT_FOR_GUEST: Duration = Duration::from_millis(500);
const WAIT_AT_END_OF_RUN: Duration = Duration::from_secs(3);

pub fn run(tracer: &Tracer) {
    let (link, control) = (tracer.link, &tracer.link.control);
    tracer.worker_tid.store(threads::current_tid(), Ordering::Relaxed);
    link.send(&OwnThread { tid: threads::current_tid() }, b"");
    if link.profiler.get().is_some() {
        // Beside the start of CUDA, which takes longer.
        CounterApi::preload(tracer.cupti);
    }
    let mut probe = Probe::default();
    let (mut described, mut answered) = (false, control.flush_requests());
    link.send(&CudaFlushed { round: answered }, b"");
    loop {
        let wakeups = control.wakeups();
        if control.launcher_is_gone() {
            control.finish();
        }
        let (exiting, finished) = (link.exit.is_requested(), control.state().finished);
        let round = control.flush_requests();
        link.profiler.get().into_iter().for_each(|profiler| counters::tend(profiler, exiting || finished));
        tracer.follow_control_after(|| ());
        if tracer.driver_ready.load(Ordering::Acquire) {
            described = described || devices::describe(link, tracer.driver).is_ok();
            probe.check(tracer);
            flush(tracer);
        }
        if exiting || finished {
            drain(tracer, if exiting { WAIT_AT_EXIT } else { WAIT_AT_END_OF_RUN });
            break;
        }
        if round != std::mem::replace(&mut answered, round) {
            await_buffers(tracer, WAIT_AT_END_OF_RUN);
            link.send(&CudaFlushed { round }, b"");
        }
        control.wait(wakeups, FLUSH_INTERVAL);
    }
    link.send(&CudaFinished {}, b"");
    capture::release_at_exit(link);
    link.exit.allow();
}

/// Gives the launcher all records now. The GPU must be idle.
pub fn hand_over(tracer: &Tracer) {
    drain(tracer, Duration::from_millis(20));
}

/// For a guest that wants all records up to now. Force costs running kernels their times, so it is the last resort.
pub fn flush_all_so_far(tracer: &Tracer) -> Result<()> {
    let lent = tracer.buffers.lent_so_far();
    let are_back_after = |flush: fn(&Cupti) -> Result<()>| {
        let deadline = Instant::now() + WAIT_FOR_GUEST;
        flush(tracer.cupti)?;
        while tracer.buffers.is_any_out_of(lent) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
            tracer.cupti.flush()?;
        }
        Result::Ok(!tracer.buffers.is_any_out_of(lent))
    };
    if are_back_after(Cupti::flush)? { Ok(()) } else { are_back_after(Cupti::flush_forced).map(drop) }
}

fn flush(tracer: &Tracer) {
    if tracer.is_abandoned() {
        return;
    }
    match tracer.cupti.flush().and_then(|()| tracer.cupti.take_dropped_count()) {
        Ok(dropped) => tracer.count_dropped(dropped),
        Err(error) => tracer.abandon(problem::FAILED, &error.to_string()),
    }
}

fn await_buffers(tracer: &Tracer, patience: Duration) {
    let deadline = Instant::now() + patience;
    while !tracer.buffers.are_all_back() && !tracer.is_abandoned() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
        flush(tracer);
    }
}

fn drain(tracer: &Tracer, patience: Duration) {
    await_buffers(tracer, patience);
    if !tracer.is_abandoned()
        && let Err(error) = tracer.cupti.flush_forced()
    {
        tracer.abandon(problem::FAILED, &error.to_string());
    }
}

/// Notices a tool whose calls do not come to us replacing our buffer callbacks, of which CUPTI tells nobody.
///
/// A traced call on this thread makes CUPTI ask for a buffer. If it does not ask us, it asked somebody else.
#[derive(Default)]
struct Probe {
    has_worked: bool,
}

impl Probe {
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
