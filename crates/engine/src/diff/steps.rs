//! Pairs the loops of two timelines, and compares the time of their steps.

use gpuscope_stats::cuda::{GpuLanes, GpuWorkKind};
use gpuscope_stats::nvtx::NvtxRanges;
use gpuscope_stats::steps::{Loop, Loops};
use gpuscope_stats::summary::Summary;
use gpuscope_stats::{Result, View};
use gpuscope_timeline::job::JobStep;
use rustc_hash::FxHashSet;

use super::{Difference, Durations};

/// The standard error of the median of normal values, in median absolute deviations and for one value.
const MEDIAN_ERROR: f64 = 1.2533 * 1.4826;

/// The steady steps of one report's loop.
#[derive(Clone, Debug)]
pub struct SteadySteps {
    pub name: String,
    /// The number of steps, over all processes and GPUs.
    pub count: usize,
    pub median_ns: f64,
    /// The median absolute deviation.
    deviation: f64,
}

/// How the median steady step changed.
#[derive(Clone, Debug)]
pub struct StepTime {
    /// The steps of the earlier report and of the later one.
    pub sides: [SteadySteps; 2],
    pub difference: Difference,
}

impl SteadySteps {
    pub(super) fn of_job(step: &JobStep) -> Self {
        let (median_ns, deviation) = (step.median_ns as f64, step.deviation_ns as f64);
        Self { name: "steady step".to_owned(), count: step.count, median_ns, deviation }
    }

    /// Returns the nanoseconds by which the steps of two runs differ by chance.
    pub(super) fn noise(sides: &[Self; 2]) -> f64 {
        StepTime::new(sides.clone()).difference.noise.unwrap_or(0.0) * sides[0].median_ns
    }

    pub(super) fn of(of_loop: &Loop) -> Self {
        let median = |mut values: Vec<i64>| Summary::of(&mut values).map_or(0.0, |summary| summary.median);
        let durations = of_loop.steady_steps().map(|step| step.duration());
        let median_ns = median(durations.clone().collect());
        let deviation = median(durations.clone().map(|duration| (duration as f64 - median_ns).abs() as i64).collect());
        Self { name: of_loop.name.clone(), count: durations.count(), median_ns, deviation }
    }
}

impl StepTime {
    pub(super) fn new(sides: [SteadySteps; 2]) -> Self {
        let [before, after] = sides
            .each_ref()
            .map(|side| Durations::with_spread(side.count as u64, side.median_ns, MEDIAN_ERROR * side.deviation));
        Self { difference: before.difference_to(&after), sides }
    }
}

/// The GPU work of a timeline, with its loops.
pub(super) struct TimelineLoops<'v> {
    pub lanes: GpuLanes<'v>,
    pub loops: Vec<Loop>,
}

impl<'v> TimelineLoops<'v> {
    pub fn find(view: &'v View) -> Result<Self> {
        let lanes = GpuLanes::load(view)?;
        Ok(Self { loops: Loops::find(view, &lanes, &NvtxRanges::load(view)?)?.loops, lanes })
    }

    /// The names of the kernels in a steady step of a loop.
    fn kernel_names(&self, of_loop: &Loop) -> FxHashSet<&str> {
        let ops =
            of_loop.steady_steps().take(1).flat_map(|step| self.lanes.lanes[step.lane].ops.range(step.ops.clone()));
        let kernels =
            ops.map(|op| self.lanes.kind(&op)).filter(|kind| matches!(kind.detail.class, GpuWorkKind::Kernel { .. }));
        kernels.map(|kind| &*kind.name).collect()
    }

    /// Puts first the loop that corresponds to the main loop of an earlier timeline. A loop that got faster may have
    /// ceased to be the main one.
    pub fn match_main_loop_of(&mut self, earlier: &Self) {
        let Some(wanted) = earlier.loops.first().map(|main| earlier.kernel_names(main)) else { return };
        let likeness = Vec::from_iter(self.loops.iter().map(|own| {
            let names = self.kernel_names(own);
            names.intersection(&wanted).count() as f64 / names.union(&wanted).count().max(1) as f64
        }));
        let best = (0..likeness.len()).rev().max_by(|a, b| likeness[*a].total_cmp(&likeness[*b]));
        if let Some(best) = best.filter(|best| likeness[*best] >= 0.5 && likeness[*best] > likeness[0] + 0.2) {
            self.loops.swap(0, best);
        }
    }
}
