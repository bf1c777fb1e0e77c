//! The diagnosis of one phase.

use std::collections::BTreeMap;

use gpuscope_findings::Finding;
use gpuscope_stats::nvtx::{NvtxRange, NvtxRanges};
use serde::{Deserialize, Serialize};

use crate::context::AnalysisContext;
use crate::lane::{GpuLane, LaneWindow};
use crate::ops::{GpuState, OpKind};
use crate::phase_ranges::PhaseRanges;
use crate::rules;
use crate::spans::{bounding_span, union};
use crate::steps::Steps;
use crate::totals::PhaseTotals;
use crate::verdict::{self, GpuMetricMeans, TimelineBound, rounded_means};

/// The diagnosis of all outermost NVTX ranges of one name, or of the whole run. With several processes or GPUs, its
/// times and counts are means over them.
#[derive(Clone, Debug, Serialize)]
pub struct Phase {
    pub name: String,
    pub bound: TimelineBound,
    pub verdict: String,
    /// The number of its NVTX ranges, which is 0 for the whole run.
    pub ranges: usize,
    /// The number of pairs of a process and a GPU that take part in it.
    pub lanes: usize,
    /// This and `end_ns` give the span of its first range.
    pub start_ns: i64,
    pub end_ns: i64,
    pub wall_ns: i64,
    pub time: TimeBreakdown,
    pub metrics: GpuMetricMeans,
    /// The kernels' time by family.
    pub families: Vec<KernelShare>,
    /// The kernels of graphs, by the NVTX ranges under which they were captured.
    pub captured_ranges: Vec<KernelShare>,
    pub steps: Option<Steps>,
    pub findings: Vec<Finding>,
}

/// The wall time, divided by what the GPU did or waited for. The parts add up to the whole.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct TimeBreakdown {
    pub compute_ns: i64,
    pub communication_ns: i64,
    pub copies_ns: i64,
    pub launch_ns: i64,
    pub sync_ns: i64,
    pub host_ns: i64,
}

impl TimeBreakdown {
    /// The names of the parts, in the order of [`values`](Self::values).
    pub const LABELS: [&str; 6] =
        ["compute", "exposed communication", "exposed copies", "launch overhead", "waiting in a sync", "host work"];

    pub fn values(&self) -> [i64; 6] {
        [self.compute_ns, self.communication_ns, self.copies_ns, self.launch_ns, self.sync_ns, self.host_ns]
    }
}

/// The launches and the time of the kernels in one group, such as a family.
#[derive(Clone, Debug, Serialize)]
pub struct KernelShare {
    pub name: String,
    pub count: f64,
    pub time_ns: f64,
}

/// Groups the kernels by `name`, with the group that takes the most time first.
fn shares<'s>(totals: &PhaseTotals<'s>, name: impl Fn(&'s OpKind<'s>) -> Option<&'s str>) -> Vec<KernelShare> {
    let mut sums = BTreeMap::<&str, (f64, f64)>::new();
    let kernels =
        totals.kinds().filter(|(kind, _)| matches!(kind.state(), GpuState::Compute | GpuState::Communication));
    for (name, amount) in kernels.filter_map(|(kind, amount)| Some((name(kind)?, amount))) {
        let sum = sums.entry(name).or_default();
        *sum = (sum.0 + amount.count, sum.1 + amount.time);
    }
    let mut shares = Vec::from_iter(sums.into_iter().map(|(name, (count, time))| KernelShare {
        name: name.to_owned(),
        count: totals.per_lane(count),
        time_ns: totals.per_lane(time).round(),
    }));
    shares.sort_by(|a, b| b.time_ns.total_cmp(&a.time_ns));
    shares
}

impl Phase {
    pub const WHOLE_RUN: &str = "whole run";

    fn new(
        name: &str,
        ranges: usize,
        (start_ns, end_ns): (i64, i64),
        totals: &PhaseTotals,
        steps: Option<Steps>,
    ) -> Self {
        let times = &totals.times;
        let each = |sum| totals.per_lane(sum).round() as i64;
        let time = TimeBreakdown {
            compute_ns: each(times.compute()),
            communication_ns: each(times[GpuState::Communication]),
            copies_ns: each(times.of(&[GpuState::Transfer, GpuState::LocalCopy])),
            launch_ns: each(times[GpuState::Launch]),
            sync_ns: each(times[GpuState::Waiting]),
            host_ns: each(times.host()),
        };
        let (bound, verdict) = verdict::of_phase(totals);
        Self {
            name: name.to_owned(),
            bound,
            verdict,
            ranges,
            lanes: totals.lanes,
            start_ns,
            end_ns,
            wall_ns: time.values().into_iter().fold(0, i64::saturating_add),
            time,
            metrics: rounded_means(&totals.means),
            families: shares(totals, |kind| Some(kind.family.name)),
            captured_ranges: shares(totals, |kind| kind.captured_in),
            steps,
            findings: rules::check_phase(totals),
        }
    }

    /// Diagnoses the whole run, from the first work of each lane to its last.
    pub(super) fn of_run(phases: &[PhaseRanges], ranges: &NvtxRanges, context: &AnalysisContext) -> Self {
        let mut totals = PhaseTotals::new(context);
        context.lanes.iter().for_each(|lane| totals.add_lane(lane, &[lane.whole()]));
        let span = bounding_span(context.lanes.iter().map(|lane| lane.span()));
        let mut outermost = Vec::from_iter(phases.iter().flat_map(|phase| phase.ranges.iter().copied()));
        outermost.sort_by_key(|range| (range.thread.process(), range.start));
        let steps = Steps::among(&outermost, totals.times.total() / 2.0, ranges, context);
        Self::new(Self::WHOLE_RUN, 0, span.unwrap_or_default(), &totals, steps)
    }

    pub(super) fn of_lane(lane: &GpuLane, context: &AnalysisContext) -> Self {
        let mut totals = PhaseTotals::new(context);
        totals.add_lane(lane, &[lane.whole()]);
        Self::new(Self::WHOLE_RUN, 0, lane.span(), &totals, None)
    }

    pub(super) fn of_ranges(phase: &PhaseRanges, ranges: &NvtxRanges, context: &AnalysisContext) -> Self {
        let mut totals = PhaseTotals::new(context);
        for own in phase.ranges.chunk_by(|a, b| a.thread.process() == b.thread.process()) {
            let spans = || own.iter().map(|range| (range.start, range.end));
            let lanes = context.lanes_of(own[0].thread.process()).iter().map(|lane| (lane, lane.windows(spans())));
            let has_work = |windows: &[LaneWindow]| windows.iter().any(|window| !window.ops.is_empty());
            let (mut used, unused): (Vec<_>, Vec<_>) = lanes.partition(|(_, windows)| has_work(windows));
            if used.is_empty() {
                used.extend(unused.into_iter().max_by_key(|(lane, _)| lane.ops.len()));
            }
            used.iter().for_each(|(lane, windows)| totals.add_lane(lane, windows));
            if used.is_empty() {
                totals.add_host(own[0].thread.process(), &union(spans()));
            }
        }
        let span = |range: &&NvtxRange| (range.start, range.end);
        let first = phase.ranges.iter().map(span).min().unwrap_or_default();
        Self::new(&phase.name, phase.ranges.len(), first, &totals, Steps::of_phase(phase, ranges, context))
    }
}
