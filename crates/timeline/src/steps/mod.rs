//! Summarizes the durations of steps: those of a loop, or the NVTX ranges that repeat in a phase.

mod slow;
mod structure;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpuscope_stats::cuda::GpuWorkKind;
use gpuscope_stats::nvtx::{NvtxRange, NvtxRanges, without_numbers};
use gpuscope_stats::readable::{count, time};
use gpuscope_stats::steps::{Loop, LoopStep};
use gpuscope_stats::summary::Summary;
use serde::Serialize;
pub use slow::{SlowCause, SlowCauseKind};
pub use structure::{RunStructure, ServingSteps, SetApartTime};

use crate::context::AnalysisContext;
use crate::phase_ranges::PhaseRanges;
use crate::program::Program;
use crate::spans::bounding_span;

const MIN_STEPS: usize = 3;
const MAX_LISTED_OUTLIERS: usize = 5;
/// An outlier is above the median by this many median absolute deviations, and by `OUTLIER_SHARE` of the median.
const OUTLIER_DEVIATIONS: f64 = 5.0;
const OUTLIER_SHARE: f64 = 0.2;

/// The distribution of the durations of a phase's steps.
#[derive(Clone, Debug, Serialize)]
pub struct Steps {
    /// The name of the loop or of the ranges, with `#` for each number.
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
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub pid: u32,
    /// The step's position in its process, from 0.
    pub index: usize,
    pub start_ns: i64,
    pub duration_ns: i64,
    /// What makes a slow step of a loop differ from the median one, the largest cause first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<SlowCause>,
}

fn median(values: impl Iterator<Item = i64>) -> f64 {
    Summary::of(&mut Vec::from_iter(values)).map_or(0.0, |summary| summary.median)
}

/// The duration above which one of these steps is an outlier.
fn outlier_limit(durations: impl Iterator<Item = i64> + Clone) -> f64 {
    let usual = median(durations.clone());
    let deviation = median(durations.map(|duration| (duration as f64 - usual).abs() as i64));
    usual + (OUTLIER_DEVIATIONS * deviation).max(OUTLIER_SHARE * usual)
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
            let causes = Vec::from_iter(worst.causes.iter().map(SlowCause::describe)).join(" and ");
            let causes = if causes.is_empty() { causes } else { format!(", with {causes}") };
            let (count, index, duration) = (self.outlier_count, worst.index, time(worst.duration_ns as f64));
            format!(" Slow steps: {count}; the worst is step {index} at {start:.6} s, which takes {duration}{causes}.")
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
        let mut steps = Vec::new();
        for own in ranges.chunk_by(|a, b| a.thread.process() == b.thread.process()) {
            let mut previous: Option<(&NvtxRange, i64)> = None;
            for (index, range) in own.iter().enumerate() {
                let windows =
                    context.lanes_of(range.thread.process()).iter().map(|lane| lane.window(range.start, range.end));
                let spans = windows.filter(|window| !window.ops.is_empty()).map(|window| (window.start, window.end));
                let (start, end) = bounding_span(spans).unwrap_or((range.start, range.end));
                // A side stream can begin a step while the one before still runs.
                let start_ns = previous
                    .filter(|(before, _)| before.end <= range.start)
                    .map_or(start, |(_, done)| start.max(done.min(end)));
                previous = Some((range, end));
                let duration_ns = end.saturating_sub(start_ns);
                steps.push(Step { pid: range.thread.pid(), index, start_ns, duration_ns, causes: Vec::new() });
            }
        }
        steps.retain(|step| !context.pauses.overlap(step.start_ns, step.start_ns.saturating_add(step.duration_ns)));
        let durations = Vec::from_iter(steps.iter().map(|step| step.duration_ns));
        let limit = outlier_limit(durations.iter().copied());
        steps.retain(|step| step.duration_ns as f64 > limit);
        steps.sort_by_key(|step| Reverse(step.duration_ns));
        Self::summarize(name, durations, steps.into_iter())
    }

    /// Summarizes the steady steps of a loop. A step is compared with those of its own lane and kind of batch, and one
    /// that a compilation or the like holds up in the midst of the loop is an outlier too.
    pub(super) fn of_loop(of_loop: &Loop, context: &AnalysisContext, program: &Program) -> Option<Self> {
        // A monitor traces graphs as a whole at first, and may go on by node. Such steps have no kernels in common.
        let has_whole_graphs = context.kinds.iter().any(|kind| kind.class == GpuWorkKind::Graph);
        let is_by_node = |step: &LoopStep| {
            let ops = || context.lanes[step.lane].ops.range(step.ops.clone());
            has_whole_graphs && ops().any(|op| context.kind(&op).is_graph_node)
        };
        let mut groups = BTreeMap::<_, Vec<&LoopStep>>::new();
        for step in &of_loop.steps {
            groups.entry((step.lane, step.batch.map(|batch| batch.kind), is_by_node(step))).or_default().push(step);
        }
        let mut slow_steps = Vec::new();
        for group in groups.values() {
            let mut steady = Vec::from_iter(group.iter().copied().filter(|step| step.is_steady));
            steady.sort_by_key(|step| step.duration());
            let Some(usual) = steady.get(steady.len().saturating_sub(1) / 2).copied() else { continue };
            let limit = outlier_limit(steady.iter().map(|step| step.duration()));
            let is_explained = |step: &LoopStep| {
                !context.pauses.overlap(step.start, step.end) && !slow::set_apart_times(step, program).is_empty()
            };
            let slow = group.iter().skip_while(|step| !step.is_steady).filter(|step| step.duration() as f64 > limit);
            slow_steps.extend(slow.filter(|step| step.is_steady || is_explained(step)).map(|step| (*step, usual)));
        }
        slow_steps.sort_by_key(|(step, _)| Reverse(step.duration()));
        let outliers = slow_steps.into_iter().map(|(step, usual)| Step {
            pid: context.lanes[step.lane].process.pid(),
            index: step.index,
            start_ns: step.start,
            duration_ns: step.duration(),
            causes: slow::causes(step, usual, context, program),
        });
        Self::summarize(of_loop.name.clone(), of_loop.steady_steps().map(LoopStep::duration).collect(), outliers)
    }

    /// `outliers` gives the longest first.
    fn summarize(name: String, mut durations: Vec<i64>, outliers: impl ExactSizeIterator<Item = Step>) -> Option<Self> {
        durations.sort_by_key(|duration| Reverse(*duration));
        Some(Self {
            name,
            count: durations.len(),
            max_ns: *durations.first()?,
            p95_ns: durations[durations.len() / 20],
            median_ns: median(durations.into_iter()),
            outlier_count: outliers.len(),
            outliers: outliers.take(MAX_LISTED_OUTLIERS).collect(),
        })
    }
}
