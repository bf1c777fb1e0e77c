//! Repeated ranges, as steps.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpuscope_stats::nvtx::{Range, Ranges};
use gpuscope_stats::readable::{count, time};
use gpuscope_stats::summary::Summary;
use serde::Serialize;

use super::Scene;
use super::outline::{Outline, without_numbers};
use super::window::hull;

const FEWEST: usize = 3;
const MOST_LISTED: usize = 5;
/// An outlier is above the median by this many median deviations, and by this share of it.
const OUTLYING: (f64, f64) = (5.0, 0.2);

#[derive(Clone, Debug, Serialize)]
pub struct Steps {
    /// With `#` for each number.
    pub name: String,
    pub count: usize,
    pub median_ns: f64,
    pub p95_ns: i64,
    pub max_ns: i64,
    pub outlier_count: usize,
    /// The longest of them.
    pub outliers: Vec<Step>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Step {
    pub pid: u32,
    /// From 0 in its process.
    pub index: usize,
    pub start_ns: i64,
    pub duration_ns: i64,
}

fn time_of(ranges: &[&Range]) -> f64 {
    ranges.iter().map(|range| range.duration() as f64).sum()
}

fn repeats(ranges: &[&Range]) -> bool {
    ranges.chunk_by(|a, b| a.thread.process() == b.thread.process()).any(|own| own.len() >= FEWEST)
}

impl Steps {
    pub fn describe(&self) -> String {
        let [median, tail, longest] = [self.median_ns, self.p95_ns as f64, self.max_ns as f64].map(time);
        let outliers = self.outliers.first().map(|worst| {
            let start = worst.start_ns as f64 / 1e9;
            format!(" Outliers: {}; the worst is step {}, at {start:.6} s.", self.outlier_count, worst.index)
        });
        let (count, name, outliers) = (count(self.count as f64), &self.name, outliers.unwrap_or_default());
        format!("{count} steps of \"{name}\": median {median}, 95% within {tail}, longest {longest}.{outliers}")
    }

    /// The phase's own ranges if they repeat, and else those inside it that take most of its time.
    pub(super) fn of_phase(outline: &Outline, ranges: &Ranges, scene: &Scene) -> Option<Self> {
        if repeats(&outline.ranges) {
            return Self::new(outline.name.clone(), &outline.ranges, scene);
        }
        Self::among(&outline.children, time_of(&outline.ranges) / 2.0, ranges, scene)
    }

    /// The ranges that differ only in their numbers and take the most time, if that is at least `least`.
    pub(super) fn among(candidates: &[&Range], least: f64, ranges: &Ranges, scene: &Scene) -> Option<Self> {
        let mut groups = BTreeMap::<String, Vec<&Range>>::new();
        candidates.iter().for_each(|range| groups.entry(without_numbers(ranges.text(range))).or_default().push(range));
        let repeated = groups.into_iter().filter(|(_, group)| repeats(group) && time_of(group) >= least);
        let (name, group) = repeated.max_by(|a, b| time_of(&a.1).total_cmp(&time_of(&b.1)))?;
        Self::new(name, &group, scene)
    }

    /// The ranges are by process, then by start.
    fn new(name: String, ranges: &[&Range], scene: &Scene) -> Option<Self> {
        let step = |(index, range): (usize, &&Range)| {
            let windows = scene.lanes_of(range.thread.process()).iter().map(|lane| lane.window(range.start, range.end));
            let spans = windows.filter(|window| !window.ops.is_empty()).map(|window| (window.start, window.end));
            let (start, end) = hull(spans).unwrap_or((range.start, range.end));
            Step { pid: range.thread.pid(), index, start_ns: start, duration_ns: end.saturating_sub(start) }
        };
        let processes = ranges.chunk_by(|a, b| a.thread.process() == b.thread.process());
        let mut steps = Vec::from_iter(processes.flat_map(|own| own.iter().enumerate().map(step)));
        steps.retain(|step| !scene.pauses.touch(step.start_ns, step.start_ns.saturating_add(step.duration_ns)));
        steps.sort_by_key(|step| Reverse(step.duration_ns));

        let median_of =
            |of: &dyn Fn(&Step) -> i64| Some(Summary::of(&mut Vec::from_iter(steps.iter().map(of)))?.median);
        let median = median_of(&|step| step.duration_ns)?;
        let deviation = median_of(&|step| (step.duration_ns as f64 - median).abs() as i64)?;
        let limit = median + (OUTLYING.0 * deviation).max(OUTLYING.1 * median);
        let outlier_count = steps.partition_point(|step| step.duration_ns as f64 > limit);
        Some(Self {
            name,
            count: steps.len(),
            median_ns: median,
            p95_ns: steps[steps.len() / 20].duration_ns,
            max_ns: steps[0].duration_ns,
            outlier_count,
            outliers: steps[..outlier_count.min(MOST_LISTED)].to_vec(),
        })
    }
}
