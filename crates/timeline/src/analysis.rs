//! The entry point of the diagnosis, and its result.

use std::collections::BTreeMap;

use gpuscope_stats::cuda::GraphCaptures;
use gpuscope_stats::{Result, View};
use rayon::prelude::*;
use serde::Serialize;

use crate::context::{AnalysisContext, visible_ranges};
use crate::families::Families;
use crate::kernels::{self, KernelSummary};
use crate::phase::Phase;
use crate::phase_ranges;
use crate::spans::{length, union};

/// The diagnosis of one timeline.
#[derive(Clone, Debug, Serialize)]
pub struct Analysis {
    pub gpus: Vec<GpuSummary>,
    /// The time in which the program was paused to collect counters. All other times leave it out.
    pub paused_ns: i64,
    /// The whole run, from the first GPU work to the last.
    pub run: Phase,
    /// One phase for each name of an outermost NVTX range, in the order in which they first begin. Without such ranges,
    /// the only phase is the whole run.
    pub phases: Vec<Phase>,
    /// The kernels, with those that take the most time first.
    pub kernels: Vec<KernelSummary>,
}

/// How busy one GPU was.
#[derive(Clone, Debug, Serialize)]
pub struct GpuSummary {
    pub device: u32,
    pub name: Option<String>,
    /// The time in which it ran work of any process.
    pub busy_ns: i64,
    /// The time from its first work to its last.
    pub span_ns: i64,
}

fn summarize_gpus(context: &AnalysisContext) -> Vec<GpuSummary> {
    let mut devices = BTreeMap::<u32, Vec<(i64, i64)>>::new();
    for lane in &context.lanes {
        devices.entry(lane.device).or_default().extend(lane.ops.iter().map(|op| (op.start, op.end)));
    }
    let gpu = |(device, mut spans): (u32, Vec<(i64, i64)>)| {
        spans.sort();
        let busy = union(spans);
        GpuSummary {
            device,
            name: context.gpu(device).and_then(|gpu| gpu.name.clone()),
            busy_ns: length(busy.iter().copied()),
            span_ns: length(context.pauses.remove_from(busy[0].0, busy[busy.len() - 1].1)),
        }
    };
    devices.into_iter().map(gpu).collect()
}

/// Diagnoses the events that a view lets through.
pub fn analyze(view: &View, families: &Families) -> Result<Analysis> {
    let ranges = visible_ranges(view)?;
    let captures = GraphCaptures::load(view)?;
    let context = &AnalysisContext::load(view, families, &captures, &ranges)?;
    let phase_ranges = phase_ranges::find(&ranges);
    let strings = view.strings()?;
    log::debug!(
        "{} lanes, {} kinds of ops and {} phases",
        context.lanes.len(),
        context.kinds.len(),
        phase_ranges.len()
    );
    let of_ranges =
        || phase_ranges.par_iter().map(|phase| Phase::of_ranges(phase, &ranges, context)).collect::<Vec<_>>();
    let ((run, mut phases), (gpus, kernels)) = rayon::join(
        || (Phase::of_run(&phase_ranges, &ranges, context), of_ranges()),
        || (summarize_gpus(context), kernels::all(context, strings)),
    );
    if phases.is_empty() {
        phases.push(run.clone());
    }
    Ok(Analysis { gpus, paused_ns: context.pauses.total(), run, phases, kernels })
}

impl Analysis {
    /// The most phases that are shown. With more names of outermost ranges, those are probably operators.
    pub const MAX_PHASES: usize = phase_ranges::MAX_PHASES;

    /// The share of the kernels' time whose counters matter.
    pub const COVERAGE: f64 = 0.95;

    /// The fewest kernels that together take [`COVERAGE`](Self::COVERAGE) of the kernels' time.
    pub fn main_kernels(&self) -> &[KernelSummary] {
        let mut covered = 0.0;
        let is_needed = |kernel: &&KernelSummary| {
            covered += kernel.share;
            covered - kernel.share < Self::COVERAGE
        };
        &self.kernels[..self.kernels.iter().take_while(is_needed).count()]
    }

    /// The longest phases that come from NVTX ranges, longest first.
    pub fn main_phases(&self) -> Vec<&Phase> {
        let mut phases = Vec::from_iter(self.phases.iter().filter(|phase| phase.ranges > 0));
        phases.sort_by_key(|phase| std::cmp::Reverse(phase.wall_ns));
        phases.truncate(Self::MAX_PHASES);
        phases
    }

    /// The few phases to show in detail. That is the whole run where the ranges are steps or operators, or miss most of
    /// the work.
    pub fn highlights(&self) -> Vec<&Phase> {
        const MAX_HIGHLIGHTS: usize = 4;
        let mut phases = self.main_phases();
        let longest = phases.first().map_or(0, |phase| phase.wall_ns);
        phases.retain(|phase| phase.wall_ns >= longest / 10);
        phases.truncate(MAX_HIGHLIGHTS);
        let covered: f64 = phases.iter().map(|phase| phase.wall_ns as f64).sum();
        let are_steps = self.run.steps.as_ref().is_some_and(|steps| steps.name.contains('#')) && self.phases.len() > 2;
        let ranges_mislead =
            are_steps || self.phases.len() > Self::MAX_PHASES || 2.0 * covered <= self.run.wall_ns as f64;
        if ranges_mislead { vec![&self.run] } else { phases }
    }
}
