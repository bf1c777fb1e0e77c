//! The background thread's part in counter collection: it closes passes that the program's threads have left open.

use std::time::Duration;

use gpuscope_cuda::CounterApi;

use super::Profiler;
use crate::exit;

const INTERVAL: Duration = Duration::from_millis(100);
/// After this long without a launch, the open batch is sent and the counters are released to other processes.
const IDLE: Duration = Duration::from_millis(500);
const PATIENCE_AT_EXIT: Duration = Duration::from_secs(2);

/// The background thread of a run without a timeline. With a timeline, the tracer's thread calls [`tend`].
pub fn run(profiler: &'static Profiler) {
    let control = &profiler.shared.link.control;
    // This overlaps with CUDA's initialization, which takes longer.
    CounterApi::preload(profiler.shared.cupti);
    loop {
        let wakeups = control.wakeups();
        let is_over = exit::is_requested() || control.state().finished || control.launcher_is_gone();
        tend(profiler, is_over);
        if is_over {
            break;
        }
        control.wait(wakeups, INTERVAL);
    }
    exit::allow();
}

/// Ends an expired rotation plan and an idle batch. With `is_over`, ends everything.
pub fn tend(profiler: &Profiler, is_over: bool) {
    let shared = &profiler.shared;
    profiler.when_alone(if is_over { PATIENCE_AT_EXIT } else { Duration::ZERO }, |bench| {
        if shared.is_capturing() {
            return;
        }
        if is_over || bench.rotor.has_ended() {
            bench.rotor.finish(shared, &mut bench.hardware);
        }
        let is_idle = bench.last_used.elapsed() > IDLE && bench.batch().is_none_or(|batch| batch.may_end_early());
        if is_over || is_idle && !bench.rotor.is_turning() {
            bench.close_batch(shared);
            bench.hardware.release();
        }
        bench.hardware.end_sass_counters(|_| is_over);
    });
}
