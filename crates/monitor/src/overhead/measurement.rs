//! Measures what a level of detail costs, from the steps just before and after each change of level.
//!
//! A machine's speed drifts by more than any level costs, so steps that are further apart are never compared.

use std::collections::VecDeque;

use gpuscope_wire::monitor::Detail;

use super::cost::Costs;
use crate::steps::step::Step;
use crate::time::{SECOND, median};

/// The fewest and the most steps that are compared on each side of a change.
const STEPS: (usize, usize) = (3, 16);
/// The fewest changes that correct an estimate, and the most that are kept.
const CHANGES: (usize, usize) = (8, 128);
/// Older changes are not used, as the program may have changed.
const MAX_AGE: u64 = 600 * SECOND;
/// The half-width of the interval in which a measured cost is taken to lie, in standard errors.
const CONFIDENCE: f64 = 3.0;
/// Ratios are kept in millionths.
const ONE: u64 = 1_000_000;

/// The time of a step at one level, relative to that at a lower one.
struct StepTimeRatio {
    time: u64,
    levels: (Detail, Detail),
    ratio: u64,
}

/// The times of a process's steps around the latest changes of level.
#[derive(Default)]
pub struct StepTimes {
    detail: Detail,
    /// The latest steps since the level has changed to `detail`.
    steps: VecDeque<u64>,
    /// The level before that with its last steps' median, until that has been compared.
    before: Option<(Detail, u64)>,
    changes: VecDeque<StepTimeRatio>,
}

impl StepTimes {
    pub fn add(&mut self, step: &Step) {
        if step.details.0 != step.details.1 || step.is_disturbed {
            return;
        }
        if step.details.0 != self.detail {
            self.compare(step.span.end);
            self.before = self.median().map(|time| (self.detail, time));
            self.detail = step.details.0;
            self.steps.clear();
        }
        if self.steps.len() == STEPS.1 {
            self.compare(step.span.end);
            self.steps.pop_front();
        }
        self.steps.push_back(step.mean());
    }

    fn median(&self) -> Option<u64> {
        (self.steps.len() >= STEPS.0).then(|| median(self.steps.iter().copied()).max(1))
    }

    fn compare(&mut self, time: u64) {
        let Some((before, after)) = self.before.take().and_then(|own| Some((own, (self.detail, self.median()?))))
        else {
            return;
        };
        let (low, high) = (before.min(after), before.max(after));
        if self.changes.len() == CHANGES.1 {
            self.changes.pop_front();
        }
        self.changes.push_back(StepTimeRatio {
            time,
            levels: (low.0, high.0),
            ratio: high.1.saturating_mul(ONE) / low.1,
        });
    }

    /// The share that the higher of two levels adds to a step, and its standard error.
    fn added(&self, levels: (Detail, Detail), now: u64) -> Option<(f64, f64)> {
        let recent = self.changes.iter().filter(|own| own.levels == levels && now.saturating_sub(own.time) < MAX_AGE);
        let ratios = Vec::from_iter(recent.map(|change| change.ratio));
        (ratios.len() >= CHANGES.0).then_some(())?;
        let middle = median(ratios.iter().copied());
        // For normal noise, the standard error of the median is this multiple of the median absolute deviation.
        let error = 1.86 * median(ratios.iter().map(|own| own.abs_diff(middle))) as f64 / (ratios.len() as f64).sqrt();
        Some((middle as f64 / ONE as f64 - 1.0, error / ONE as f64))
    }

    /// Moves each estimate into the interval that the steps allow. It is at most halved, which errs on the program's side.
    pub fn correct(&self, mut costs: Costs, now: u64) -> Costs {
        for high in Detail::ALL {
            let measured = Detail::ALL.into_iter().find_map(|low| Some((low, self.added((low, high), now)?)));
            let Some((low, (added, error))) = measured else { continue };
            let base = costs.levels[low as usize];
            let (estimate, margin) = (costs.levels[high as usize] - base, CONFIDENCE * error);
            costs.levels[high as usize] = base + estimate.clamp(added - margin, added + margin).max(estimate / 2.0);
        }
        costs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every fifth group of 20 steps is traced. `time` gets a step's number and whether it is traced.
    fn corrected(estimate: f64, time: impl Fn(u64, bool) -> u64) -> f64 {
        let mut times = StepTimes::default();
        for at in 0..1000 {
            let detail = if at % 100 < 20 { Detail::Kernels } else { Detail::Calls };
            let span = 0..time(at, detail == Detail::Kernels) + at * at % 47;
            times.add(&Step { count: 1, span, details: (detail, detail), ..Step::default() });
        }
        let mut costs = Costs::default();
        costs.levels[Detail::Kernels as usize] = estimate;
        times.correct(costs, 0).levels[Detail::Kernels as usize]
    }

    #[test]
    fn steps_overrule_an_estimate_that_they_contradict() {
        let time = |_, is_traced| if is_traced { 11_000 } else { 10_000 };
        assert!((corrected(0.01, time) - 0.1).abs() < 0.005);
        assert!((corrected(0.12, time) - 0.1).abs() < 0.005);
        assert_eq!(corrected(0.1, time), 0.1);
        assert_eq!(corrected(0.1, |_, _| 10_000), 0.05);
    }

    #[test]
    fn a_machine_that_drifts_does_not_raise_an_estimate() {
        let time = |at, _| if (37..83).contains(&(at % 100)) { 10_000 } else { 15_000 };
        assert!(corrected(0.01, time) <= 0.01);
    }
}
