//! Decides when a kind of tracing may begin whose cost stays for the rest of the run.
//!
//! A program that loads, compiles or saves launches slowly, so any tracing looks cheap for a while. That is no evidence.

use super::cost::Costs;
use crate::time::SECOND;

/// How long the cost must have fitted: while the GPU bounds a loop, while it bounds other work, and while the host does.
const GPU_BOUND_LOOP: u64 = 2 * SECOND;
const GPU_BOUND: u64 = 20 * SECOND;
const HOST_BOUND: u64 = 120 * SECOND;
/// The GPU counts as the bound if it is known to be busy for this share of the time. The true share is higher.
const MIN_GPU_SHARE: f64 = 1.0 / 3.0;
/// With a lower share of launches among the calls, the program mostly copies, as when it loads a model.
const MIN_LAUNCH_SHARE: f64 = 0.5;
/// Start-up may exceed the limit by as much as the limit allows in this time.
const START_UP: u64 = 10 * SECOND;

/// The evidence that a lasting cost would stay within its limit.
#[derive(Default)]
pub struct LastingCost {
    /// The nanoseconds that it would have cost in all the time in which it did not fit.
    excessive: f64,
    /// How long it has now fitted while the program launched, and while the GPU was the bound.
    launching_time: u64,
    gpu_bound_time: u64,
}

impl LastingCost {
    /// Notes a time in which it would have cost this share, and returns whether the tracing may begin.
    pub fn fits(&mut self, (cost, limit): (f64, f64), elapsed: u64, costs: &Costs, is_in_loop: bool) -> bool {
        let extend = |time: u64, holds: bool| if holds && cost <= limit { time + elapsed } else { 0 };
        self.launching_time = extend(self.launching_time, costs.launch_share >= MIN_LAUNCH_SHARE);
        self.gpu_bound_time = extend(self.gpu_bound_time, costs.gpu_share >= MIN_GPU_SHARE);
        if cost > limit {
            self.excessive += cost * elapsed as f64;
        }
        // A phase in which it did not fit may come again, so the present one has to pay for that.
        let suffices = |time: u64, least: u64| time >= least && self.excessive <= limit * (time + START_UP) as f64;
        suffices(self.gpu_bound_time, if is_in_loop { GPU_BOUND_LOOP } else { GPU_BOUND })
            || suffices(self.launching_time, HOST_BOUND)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A cost, the GPU's share of the time, and the launches' share of the calls.
    type Phase = (f64, f64, f64);
    const LOADING: Phase = (0.0, 0.01, 0.2);
    const COMPILING: Phase = (0.001, 0.01, 0.9);
    const LAUNCH_BOUND: Phase = (0.08, 0.05, 0.95);
    const TRAINING: Phase = (0.001, 0.9, 0.95);

    /// The second at which tracing begins, given phases with their seconds.
    fn start(phases: &[(Phase, usize)], is_in_loop: bool) -> Option<usize> {
        let mut evidence = LastingCost::default();
        let mut seconds = phases.iter().flat_map(|(phase, seconds)| std::iter::repeat_n(*phase, *seconds));
        let fits = |(cost, gpu_share, launch_share)| {
            evidence.fits((cost, 0.01), SECOND, &Costs { gpu_share, launch_share, ..Costs::default() }, is_in_loop)
        };
        seconds.position(fits).map(|second| second + 1)
    }

    #[test]
    fn a_slow_start_or_a_checkpoint_is_no_evidence() {
        assert_eq!(start(&[(LOADING, 600), (COMPILING, 100), (LAUNCH_BOUND, 600), (LOADING, 600)], true), None);
    }

    #[test]
    fn a_busy_gpu_is_evidence_soon_and_a_slow_host_late() {
        assert_eq!(start(&[(LAUNCH_BOUND, 1), (TRAINING, 60)], true), Some(3));
        assert_eq!(start(&[(TRAINING, 60)], false), Some(20));
        assert_eq!(start(&[(COMPILING, 600)], true), Some(120));
    }

    #[test]
    fn phases_that_alternate_are_judged_together() {
        assert_eq!(start(&[(LAUNCH_BOUND, 30), (TRAINING, 60)].repeat(10), true), None);
        assert!(start(&[(LAUNCH_BOUND, 30), (TRAINING, 300)], true).is_some());
    }
}
