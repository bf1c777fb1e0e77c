//! Measures what a level of detail costs, from the times of the steps that had it and of those that had less.

use std::collections::VecDeque;

use gpuscope_wire::monitor::Detail;

use super::cost::Costs;
use crate::steps::step::Step;
use crate::time::{SECOND, median};

const MAX_STEPS: usize = 512;
const MIN_STEPS: usize = 16;
/// Older steps are not compared, as the program and the machine change.
const MAX_AGE: u64 = 60 * SECOND;
/// The half-width of the interval in which a measured cost is taken to lie, in standard errors.
const CONFIDENCE: f64 = 3.0;

/// The end and the duration of the latest steps at each level of detail.
#[derive(Default)]
pub struct StepTimes([VecDeque<(u64, u64)>; Detail::ALL.len()]);

impl StepTimes {
    pub fn add(&mut self, step: &Step) {
        if step.details.0 == step.details.1 && !step.is_disturbed {
            let times = &mut self.0[step.details.0 as usize];
            if times.len() == MAX_STEPS {
                times.pop_front();
            }
            times.push_back((step.span.end, step.mean()));
        }
    }

    /// The median step at a level, and its standard error.
    fn step_time(&self, detail: Detail, now: u64) -> Option<(f64, f64)> {
        let recent = self.0[detail as usize].iter().filter(|(end, _)| now.saturating_sub(*end) < MAX_AGE);
        let times = Vec::from_iter(recent.map(|(_, time)| *time));
        let middle = median(times.iter().copied());
        // For normal noise, the standard error of the median is this multiple of the median absolute deviation.
        let error = 1.86 * median(times.iter().map(|time| time.abs_diff(middle))) as f64 / (times.len() as f64).sqrt();
        (times.len() >= MIN_STEPS && middle > 0).then_some((middle as f64, error))
    }

    /// Moves each estimate into the interval that the steps allow. It is at most halved, as a machine's speed drifts.
    pub fn correct(&self, mut costs: Costs, now: u64) -> Costs {
        let mut measured = Detail::ALL.into_iter().filter_map(|detail| Some((detail, self.step_time(detail, now)?)));
        let Some((lowest, (base, base_error))) = measured.next() else { return costs };
        let base_cost = costs.levels[lowest as usize];
        for (detail, (time, error)) in measured {
            let (added, margin) = (time / base - 1.0, CONFIDENCE * error.hypot(base_error) / base);
            let estimate = costs.levels[detail as usize] - base_cost;
            costs.levels[detail as usize] =
                base_cost + estimate.clamp(added - margin, added + margin).max(estimate / 2.0);
        }
        costs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn corrected(estimate: f64, traced_time: u64) -> f64 {
        let mut times = StepTimes::default();
        for at in 0..400 {
            let (detail, time) = if at % 2 == 0 { (Detail::Calls, 10_000) } else { (Detail::Kernels, traced_time) };
            times.add(&Step { count: 1, span: 0..time + at % 50, details: (detail, detail), ..Step::default() });
        }
        let mut costs = Costs::default();
        costs.levels[Detail::Kernels as usize] = estimate;
        times.correct(costs, 0).levels[Detail::Kernels as usize]
    }

    #[test]
    fn steps_overrule_an_estimate_that_they_contradict() {
        assert!((corrected(0.01, 11_000) - 0.1).abs() < 0.005);
        assert!((corrected(0.12, 11_000) - 0.1).abs() < 0.005);
        assert_eq!(corrected(0.1, 11_000), 0.1);
        assert_eq!(corrected(0.1, 10_000), 0.05);
    }
}
