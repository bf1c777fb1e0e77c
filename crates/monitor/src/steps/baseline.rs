//! What the steps of a loop usually take, and whether one is slow.

use std::collections::VecDeque;

use gpuscope_wire::monitor::Detail;

use super::step::Step;
use crate::time::{MILLISECOND, median};

const RECENT_STEPS: usize = 256;
/// No step is judged before this many are known.
const MIN_STEPS: u64 = 8;
/// A step that adds less than this is not slow, as any thread can lose as much to the scheduler.
const MIN_ADDED: u64 = MILLISECOND;
/// A slow step adds this many times as much as the step at the 99th percentile. So what happens in more than one step of a
/// hundred, such as a server's prefill, is not slow.
const SPREAD_FACTOR: u64 = 3;
/// A step of this many times the slow factor is slow whatever the spread, if that percentile is below the factor. So a host
/// whose speed varies does not hide it.
const CLEAR_FACTOR: f64 = 1.4;
const BINS_PER_OCTAVE: f64 = 16.0;

/// The usual times of a loop's steps.
#[derive(Default)]
pub struct Baseline {
    recent: VecDeque<u64>,
    pub median: u64,
    /// The number of steps for each logarithmic bin of durations, over the whole run.
    histogram: Vec<u64>,
    count: u64,
    high: u64,
    /// For each level of detail, a recent step that took about the median.
    typical: [Option<Step>; Detail::ALL.len()],
}

impl Baseline {
    pub fn add(&mut self, step: &Step) {
        let duration = step.mean();
        if self.recent.len() == RECENT_STEPS {
            self.recent.pop_front();
        }
        self.recent.push_back(duration);
        let bin = ((duration.max(1) as f64).log2() * BINS_PER_OCTAVE) as usize;
        self.histogram.resize(self.histogram.len().max(bin + 1), 0);
        self.histogram[bin] += 1;
        self.count += 1;
        if self.count < 64 || self.count.is_multiple_of(16) {
            self.median = median(self.recent.iter().copied());
            self.high = self.percentile_99();
        }
        let (low, high) = step.details;
        let slot = &mut self.typical[low as usize];
        let is_whole = low == high && (step.is_traced() || !low.has_kernels());
        let distance = |step: &Step| step.mean().abs_diff(self.median);
        let is_better = |old: &Step| {
            distance(step) < distance(old) || (step.number > old.number + 64 && distance(step) < self.median / 4)
        };
        if is_whole && slot.as_ref().is_none_or(is_better) {
            *slot = Some(step.clone());
        }
    }

    fn percentile_99(&self) -> u64 {
        let mut above = 0;
        let is_reached = |count: &u64| {
            above += count;
            above > self.count / 100
        };
        let from_top = self.histogram.iter().rev().position(is_reached).unwrap_or(0);
        (((self.histogram.len() - from_top) as f64 - 0.5) / BINS_PER_OCTAVE).exp2() as u64
    }

    pub fn is_known(&self) -> bool {
        self.count >= MIN_STEPS
    }

    /// The time that a step adds to the median, if that makes it slow.
    pub fn excess(&self, step: &Step, slow_factor: f64) -> Option<u64> {
        let added = step.duration().checked_sub(step.count * self.median)?;
        let added_by = |factor: f64| ((factor - 1.0) * self.median as f64) as u64;
        let (by_factor, spread) = (added_by(slow_factor), self.high.saturating_sub(self.median));
        let limit = if spread < by_factor { added_by(CLEAR_FACTOR * slow_factor) } else { u64::MAX };
        let by_spread = step.count * (SPREAD_FACTOR * spread).min(limit);
        (self.is_known() && added >= MIN_ADDED.max(by_factor).max(by_spread)).then_some(added)
    }

    /// A normal step that was recorded as this one was, or else with the nearest detail.
    pub fn typical_beside(&self, step: &Step) -> Option<&Step> {
        self.typical
            .iter()
            .flatten()
            .min_by_key(|typical| (typical.details.0 as usize).abs_diff(step.details.0 as usize))
    }

    /// The normal step with the most detail.
    pub fn most_detailed(&self) -> Option<&Step> {
        self.typical.iter().flatten().next_back()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(milliseconds: u64) -> Step {
        Step { count: 1, span: 0..milliseconds * MILLISECOND, ..Step::default() }
    }

    fn after(durations: impl Iterator<Item = u64>) -> Baseline {
        let mut baseline = Baseline::default();
        durations.for_each(|duration| baseline.add(&step(duration)));
        baseline
    }

    #[test]
    fn a_step_is_slow_from_the_factor_on() {
        let baseline = after((0..1000).map(|at| 10 + at % 3));
        assert_eq!([21, 33].map(|time| baseline.excess(&step(time), 2.0)), [None, Some(22 * MILLISECOND)]);
        assert_eq!(baseline.excess(&step(33), 4.0), None);
        assert_eq!(after([10; 3].into_iter()).excess(&step(1000), 2.0), None);
    }

    #[test]
    fn what_happens_often_is_not_slow() {
        let with_prefills = after((0..1000).map(|at| if at % 20 == 0 { 80 } else { 10 }));
        assert_eq!(with_prefills.excess(&step(90), 2.0), None);
        assert!(with_prefills.excess(&step(400), 2.0).is_some());
    }

    #[test]
    fn a_host_whose_speed_varies_does_not_hide_a_step_of_three_times_the_usual() {
        let baseline = after((0..1000).map(|at| if at % 500 < 100 { 18 } else { 10 }));
        assert_eq!([25, 30].map(|time| baseline.excess(&step(time), 2.0)), [None, Some(20 * MILLISECOND)]);
    }

    #[test]
    fn training_is_not_slow_after_a_long_evaluation() {
        let baseline = after((0..3000).map(|at| if at < 2000 { 30 } else { 10 }));
        assert_eq!(baseline.excess(&step(31), 2.0), None);
    }
}
