//! Finds the NVTX ranges that repeat, takes them for steps, and summarizes their durations.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpuscope_stats::nvtx::{NvtxRange, NvtxRanges};
use gpuscope_stats::readable::{count, time};
use gpuscope_stats::steps::Loop;
use gpuscope_stats::summary::Summary;
use serde::Serialize;

use crate::context::AnalysisContext;
use crate::phase_ranges::{PhaseRanges, without_numbers};
use crate::spans::bounding_span;

const MIN_STEPS: usize = 3;
const MAX_LISTED_OUTLIERS: usize = 5;
/// An outlier is above the median by this many median absolute deviations, and by `OUTLIER_SHARE` of the median.
const OUTLIER_DEVIATIONS: f64 = 5.0;
const OUTLIER_SHARE: f64 = 0.2;

/// The distribution of the durations of a phase's steps.
#[derive(Clone, Debug, Serialize)]
pub struct Steps {
    /// The name of the ranges, with `#` for each number.
    pub name: String,
    pub count: usize,
    pub median_ns: f64,
    pub p95_ns: i64,
    pub max_ns: i64,
    pub outlier_count: usize,
    /// The longest few of the outliers.
    pub outliers: Vec<Step>,
}

/// One step, projected onto the GPU.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Step {
    pub pid: u32,
    /// The step's position in its process, from 0.
    pub index: usize,
    pub start_ns: i64,
    pub duration_ns: i64,
}

fn time_of(ranges: &[&NvtxRange]) -> f64 {
    ranges.iter().map(|range| range.duration() as f64).sum()
}

fn repeats(ranges: &[&NvtxRange]) -> bool {
    ranges.chunk_by(|a, b| a.thread.process() == b.thread.process()).any(|own| own.len() >= MIN_STEPS)
}

impl Steps {
    pub fn describe(&self) -> String {
        let [median, tail, longest] = [self.median_ns, self.p95_ns as f64, self.max_ns as f64].map(time);
        let outliers = self.outliers.first().map(|worst| {
            let start = worst.start_ns as f64 / 1e9;
            format!(" Outliers: {}; the worst is step {}, at {start:.6} s.", self.outlier_count, worst.index)
        });
        let outliers = outliers.unwrap_or_default();
        let count = count(self.count as f64);
        let name = &self.name;
        format!("{count} steps of \"{name}\": median {median}, 95% within {tail}, longest {longest}.{outliers}")
    }

    /// Takes the phase's own ranges if they repeat, and else the repeated ranges inside it that take most of its time.
    pub(super) fn of_phase(phase: &PhaseRanges, ranges: &NvtxRanges, context: &AnalysisContext) -> Option<Self> {
        if repeats(&phase.ranges) {
            return Self::new(phase.name.clone(), &phase.ranges, context);
        }
        Self::among(&phase.children, time_of(&phase.ranges) / 2.0, ranges, context)
    }

    /// Groups the ranges whose names differ only in their numbers, and takes the group with the most time, if that is
    /// at least `least` nanoseconds.
    pub(super) fn among(
        candidates: &[&NvtxRange],
        least: f64,
        ranges: &NvtxRanges,
        context: &AnalysisContext,
    ) -> Option<Self> {
        let mut groups = BTreeMap::<String, Vec<&NvtxRange>>::new();
        candidates.iter().for_each(|range| groups.entry(without_numbers(ranges.text(range))).or_default().push(range));
        let repeated = groups.into_iter().filter(|(_, group)| repeats(group) && time_of(group) >= least);
        let (name, group) = repeated.max_by(|a, b| time_of(&a.1).total_cmp(&time_of(&b.1)))?;
        Self::new(name, &group, context)
    }

    /// Summarizes ranges that are sorted by process and then by start.
    fn new(name: String, ranges: &[&NvtxRange], context: &AnalysisContext) -> Option<Self> {
        let step = |(index, range): (usize, &&NvtxRange)| {
            let windows =
                context.lanes_of(range.thread.process()).iter().map(|lane| lane.window(range.start, range.end));
            let spans = windows.filter(|window| !window.ops.is_empty()).map(|window| (window.start, window.end));
            let (start, end) = bounding_span(spans).unwrap_or((range.start, range.end));
            Step { pid: range.thread.pid(), index, start_ns: start, duration_ns: end.saturating_sub(start) }
        };
        let processes = ranges.chunk_by(|a, b| a.thread.process() == b.thread.process());
        let mut steps = Vec::from_iter(processes.flat_map(|own| own.iter().enumerate().map(step)));
        steps.retain(|step| !context.pauses.overlap(step.start_ns, step.start_ns.saturating_add(step.duration_ns)));
        Self::summarize(name, steps)
    }

    /// Summarizes the steady steps of a loop.
    pub(super) fn of_loop(main: &Loop, context: &AnalysisContext) -> Option<Self> {
        let steps = main.steady_steps().map(|step| {
            let pid = context.lanes[step.lane].process.pid();
            Step { pid, index: step.index, start_ns: step.start, duration_ns: step.duration() }
        });
        Self::summarize(main.name.clone(), steps.collect())
    }

    fn summarize(name: String, mut steps: Vec<Step>) -> Option<Self> {
        steps.sort_by_key(|step| Reverse(step.duration_ns));

        let median_of =
            |of: &dyn Fn(&Step) -> i64| Some(Summary::of(&mut Vec::from_iter(steps.iter().map(of)))?.median);
        let median = median_of(&|step| step.duration_ns)?;
        let deviation = median_of(&|step| (step.duration_ns as f64 - median).abs() as i64)?;
        let limit = median + (OUTLIER_DEVIATIONS * deviation).max(OUTLIER_SHARE * median);
        let outlier_count = steps.partition_point(|step| step.duration_ns as f64 > limit);
        Some(Self {
            name,
            count: steps.len(),
            median_ns: median,
            p95_ns: steps[steps.len() / 20].duration_ns,
            max_ns: steps[0].duration_ns,
            outlier_count,
            outliers: steps[..outlier_count.min(MAX_LISTED_OUTLIERS)].to_vec(),
        })
    }
}
