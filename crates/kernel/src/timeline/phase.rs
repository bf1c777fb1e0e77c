//! The diagnosis of one phase.

use std::collections::BTreeMap;

use gpuscope_stats::nvtx::{Range, Ranges};
use serde::{Deserialize, Serialize};

use super::findings::{self, Finding};
use super::outline::Outline;
use super::steps::Steps;
use super::tally::Tally;
use super::usage::State;
use super::verdict::{self, Bound};
use super::window::{Window, hull, union};
use super::work::{Kind, Lane};
use super::{Metrics, Scene, metrics_of};

/// With several processes or GPUs, its times and counts are means over them.
#[derive(Clone, Debug, Serialize)]
pub struct Phase {
    pub name: String,
    pub bound: Bound,
    pub verdict: String,
    pub ranges: usize,
    /// The pairs of a process and a GPU.
    pub lanes: usize,
    /// Of its first range.
    pub start_ns: i64,
    pub end_ns: i64,
    pub wall_ns: i64,
    pub time: Parts,
    pub metrics: Metrics,
    pub families: Vec<Share>,
    /// The kernels of graphs, by the NVTX ranges under which they were captured.
    pub captured_ranges: Vec<Share>,
    pub steps: Option<Steps>,
    pub findings: Vec<Finding>,
}

/// They add up to the wall time.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Parts {
    pub compute_ns: i64,
    pub communication_ns: i64,
    pub copies_ns: i64,
    pub launch_ns: i64,
    pub sync_ns: i64,
    pub host_ns: i64,
}

impl Parts {
    pub const LABELS: [&str; 6] =
        ["compute", "exposed communication", "exposed copies", "launch overhead", "waiting in a sync", "host work"];

    pub fn values(&self) -> [i64; 6] {
        [self.compute_ns, self.communication_ns, self.copies_ns, self.launch_ns, self.sync_ns, self.host_ns]
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Share {
    pub name: String,
    pub count: f64,
    pub time_ns: f64,
}

/// The kernels by some name, those with the most time first.
fn shares<'s>(tally: &Tally<'s>, name: impl Fn(&'s Kind<'s>) -> Option<&'s str>) -> Vec<Share> {
    let mut sums = BTreeMap::<&str, (f64, f64)>::new();
    let kernels = tally.kinds().filter(|(kind, _)| matches!(kind.state(), State::Compute | State::Communication));
    for (name, amount) in kernels.filter_map(|(kind, amount)| Some((name(kind)?, amount))) {
        let sum = sums.entry(name).or_default();
        *sum = (sum.0 + amount.count, sum.1 + amount.time);
    }
    let mut shares = Vec::from_iter(sums.into_iter().map(|(name, (count, time))| Share {
        name: name.to_owned(),
        count: tally.each(count),
        time_ns: tally.each(time).round(),
    }));
    shares.sort_by(|a, b| b.time_ns.total_cmp(&a.time_ns));
    shares
}

impl Phase {
    pub const WHOLE_RUN: &str = "whole run";

    fn new(name: &str, ranges: usize, (start_ns, end_ns): (i64, i64), tally: &Tally, steps: Option<Steps>) -> Self {
        let (times, each) = (&tally.times, |sum| tally.each(sum).round() as i64);
        let time = Parts {
            compute_ns: each(times.compute()),
            communication_ns: each(times[State::Communication]),
            copies_ns: each(times.of(&[State::Transfer, State::LocalCopy])),
            launch_ns: each(times[State::Launch]),
            sync_ns: each(times[State::Waiting]),
            host_ns: each(times.host()),
        };
        let (bound, verdict) = verdict::of_phase(tally);
        Self {
            name: name.to_owned(),
            bound,
            verdict,
            ranges,
            lanes: tally.lanes,
            start_ns,
            end_ns,
            wall_ns: time.values().into_iter().fold(0, i64::saturating_add),
            time,
            metrics: metrics_of(&tally.means),
            families: shares(tally, |kind| Some(kind.family.name)),
            captured_ranges: shares(tally, |kind| kind.captured_in),
            steps,
            findings: findings::of_phase(tally),
        }
    }

    /// From the first work of each lane to its last.
    pub(super) fn of_run(outlines: &[Outline], ranges: &Ranges, scene: &Scene) -> Self {
        let mut tally = Tally::new(scene);
        scene.lanes.iter().for_each(|lane| tally.add_lane(lane, &[lane.whole()]));
        let span = hull(scene.lanes.iter().map(|lane| lane.span()));
        let mut outermost = Vec::from_iter(outlines.iter().flat_map(|outline| outline.ranges.iter().copied()));
        outermost.sort_by_key(|range| (range.thread.process(), range.start));
        let steps = Steps::among(&outermost, tally.times.total() / 2.0, ranges, scene);
        Self::new(Self::WHOLE_RUN, 0, span.unwrap_or_default(), &tally, steps)
    }

    pub(super) fn of_lane(lane: &Lane, scene: &Scene) -> Self {
        let mut tally = Tally::new(scene);
        tally.add_lane(lane, &[lane.whole()]);
        Self::new(Self::WHOLE_RUN, 0, lane.span(), &tally, None)
    }

    pub(super) fn of_ranges(outline: &Outline, ranges: &Ranges, scene: &Scene) -> Self {
        let mut tally = Tally::new(scene);
        for own in outline.ranges.chunk_by(|a, b| a.thread.process() == b.thread.process()) {
            let spans = || own.iter().map(|range| (range.start, range.end));
            let lanes = scene.lanes_of(own[0].thread.process()).iter().map(|lane| (lane, lane.windows(spans())));
            let has_work = |windows: &[Window]| windows.iter().any(|window| !window.ops.is_empty());
            let (mut used, unused): (Vec<_>, Vec<_>) = lanes.partition(|(_, windows)| has_work(windows));
            if used.is_empty() {
                used.extend(unused.into_iter().max_by_key(|(lane, _)| lane.ops.len()));
            }
            used.iter().for_each(|(lane, windows)| tally.add_lane(lane, windows));
            if used.is_empty() {
                tally.add_host(own[0].thread.process(), &union(spans()));
            }
        }
        let span = |range: &&Range| (range.start, range.end);
        let first = outline.ranges.iter().map(span).min().unwrap_or_default();
        Self::new(&outline.name, outline.ranges.len(), first, &tally, Steps::of_phase(outline, ranges, scene))
    }
}
