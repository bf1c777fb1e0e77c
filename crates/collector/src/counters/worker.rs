//! What our one thread does in a program whose kernels are measured. It ends what the program's threads have left open.

use std::time::Duration;

use gpuscope_cuda::CounterApi;

use super::Profiler;

const INTERVAL: Duration = Duration::from_millis(100);
/// After this long without a launch, a batch goes to the file and other processes can have the counters.
const IDLE: Duration = Duration::from_millis(500);
const PATIENCE_AT_EXIT: Duration = Duration::from_secs(2);

/// For a run without a timeline, whose worker would [`tend`] the profiler.
pub fn run(profiler: &'static Profiler) {
    let (link, control) = (profiler.link, &profiler.link.control);
    // Beside the start of CUDA, which takes longer.
    CounterApi::preload(profiler.cupti);
    loop {
        let wakeups = control.wakeups();
        let is_over = link.exit.is_requested() || control.state().finished || control.launcher_is_gone();
        tend(profiler, is_over);
        if is_over {
            break;
        }
        control.wait(wakeups, INTERVAL);
    }
    link.exit.allow();
}

pub fn tend(profiler: &Profiler, is_over: bool) {
    profiler.when_alone(if is_over { PATIENCE_AT_EXIT } else { Duration::ZERO }, |bench| {
        if profiler.is_capturing() {
            return;
        }
        if is_over || bench.rotor.has_ended() {
            bench.rotor.finish(profiler, &mut bench.hardware);
        }
        let is_idle = bench.last_used.elapsed() > IDLE && bench.batch().is_none_or(|batch| batch.may_end_early());
        if is_over || is_idle && !bench.rotor.is_turning() {
            bench.close_batch(profiler);
            bench.hardware.release();
        }
        bench.hardware.end_sass_counters(|_| is_over);
    });
}
