//! Where the time of a timeline went, what bounds each phase, and what would help. See `docs/analyze.md`.
//!
//! The public types are the keys of `analyze -f json`, which are fixed.

mod counters;
mod families;
mod findings;
mod kernels;
mod lateness;
pub(crate) mod members;
mod outline;
mod pauses;
mod phase;
mod steps;
mod tally;
mod usage;
mod verdict;
mod waits;
mod window;
mod work;

use std::collections::BTreeMap;

pub use counters::Counters;
pub use families::{Families, Family, Role};
pub use findings::Finding;
use gpuscope_model::ProcessId;
use gpuscope_model::tables::gpu;
use gpuscope_stats::cuda::Captures;
use gpuscope_stats::gpu_metrics::{GpuMetrics, Means, Metric};
use gpuscope_stats::nvtx::Ranges;
use gpuscope_stats::stacks::Stacks;
use gpuscope_stats::{Result, View};
pub use kernels::Kernel;
use lateness::Lateness;
use pauses::Pauses;
pub use phase::{Parts, Phase, Share};
use rayon::prelude::*;
use serde::Serialize;
pub use steps::{Step, Steps};
pub use verdict::Bound;
use waits::Waits;
use window::length;
use work::{Kind, Lane};

/// The means of GPU metrics, by their keys.
pub type Metrics = BTreeMap<&'static str, f64>;

#[derive(Clone, Debug, Serialize)]
pub struct Analysis {
    pub gpus: Vec<Gpu>,
    /// The time in which kernels were measured. All else leaves it out.
    pub paused_ns: i64,
    pub run: Phase,
    /// One for each name of an outermost NVTX range, in the order in which they first begin; or else the whole run.
    pub phases: Vec<Phase>,
    pub kernels: Vec<Kernel>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Gpu {
    pub device: u32,
    pub name: Option<String>,
    /// With work of any process.
    pub busy_ns: i64,
    /// From its first work to its last.
    pub span_ns: i64,
}

/// All that is known of the run.
struct Scene<'v> {
    kinds: Vec<Kind<'v>>,
    /// By process, then by GPU.
    lanes: Vec<Lane>,
    lateness: Lateness,
    pauses: Pauses,
    metrics: GpuMetrics,
    stacks: Stacks<'v>,
    gpus: Vec<gpu::Row>,
}

fn visible_ranges(view: &View) -> Result<Ranges> {
    let (mut ranges, window) = (Ranges::load(view)?, view.filter().window);
    for range in &mut ranges.all {
        (range.start, range.end) = (range.start.max(window.start), range.end.min(window.end));
        range.end = range.end.max(range.start);
    }
    Ok(ranges)
}

impl<'v> Scene<'v> {
    fn load(view: &'v View, families: &'v Families, captures: &'v Captures, ranges: &Ranges) -> Result<Self> {
        let (kinds, lanes) = work::load(view, families, captures, &Waits::load(view, ranges)?)?;
        let (lateness, metrics) = (Lateness::new(&lanes, &kinds), GpuMetrics::load_known(view)?);
        Ok(Self {
            kinds,
            lanes,
            lateness,
            pauses: Pauses::load(view)?,
            metrics,
            stacks: Stacks::load_most_telling(view)?,
            gpus: view.trace().rows()?,
        })
    }

    fn gpu(&self, device: u32) -> Option<&gpu::Row> {
        self.gpus.iter().find(|gpu| gpu.device == device)
    }

    fn lanes_of(&self, process: ProcessId) -> &[Lane] {
        let later = &self.lanes[self.lanes.partition_point(|lane| lane.process < process)..];
        &later[..later.partition_point(|lane| lane.process == process)]
    }

    fn gpus(&self) -> Vec<Gpu> {
        let mut devices = BTreeMap::<u32, Vec<(i64, i64)>>::new();
        for lane in &self.lanes {
            devices.entry(lane.device).or_default().extend(lane.ops.iter().map(|op| (op.start, op.end)));
        }
        let gpu = |(device, mut spans): (u32, Vec<(i64, i64)>)| {
            spans.sort();
            let busy = window::union(spans);
            Gpu {
                device,
                name: self.gpu(device).and_then(|gpu| gpu.name.clone()),
                busy_ns: length(busy.iter().copied()),
                span_ns: length(self.pauses.cut(busy[0].0, busy[busy.len() - 1].1)),
            }
        };
        devices.into_iter().map(gpu).collect()
    }
}

/// None where they would mostly measure something else.
fn metrics_of(means: &Means) -> Metrics {
    let known = Metric::all().into_iter().filter(|_| !means.is_too_short());
    known.filter_map(|metric| Some((metric.key(), (10.0 * means.get(metric)?).round() / 10.0))).collect()
}

pub fn analyze(view: &View, families: &Families) -> Result<Analysis> {
    let (ranges, captures) = (visible_ranges(view)?, Captures::load(view)?);
    let scene = &Scene::load(view, families, &captures, &ranges)?;
    let (outlines, strings) = (outline::outlines(&ranges), view.strings()?);
    let of_ranges = || outlines.par_iter().map(|outline| Phase::of_ranges(outline, &ranges, scene)).collect::<Vec<_>>();
    let ((run, mut phases), (gpus, kernels)) = rayon::join(
        || (Phase::of_run(&outlines, &ranges, scene), of_ranges()),
        || (scene.gpus(), kernels::all(scene, strings)),
    );
    if phases.is_empty() {
        phases.push(run.clone());
    }
    Ok(Analysis { gpus, paused_ns: scene.pauses.total(), run, phases, kernels })
}

impl Analysis {
    /// More outermost names than this are operators, and no outline of the program.
    pub const MOST_PHASES: usize = 8;

    /// Longest first.
    pub fn main_phases(&self) -> Vec<&Phase> {
        let mut phases = Vec::from_iter(self.phases.iter().filter(|phase| phase.ranges > 0));
        phases.sort_by_key(|phase| std::cmp::Reverse(phase.wall_ns));
        phases.truncate(Self::MOST_PHASES);
        phases
    }

    /// The few phases that tell the story. The whole run does where the ranges are steps or operators, or miss most work.
    pub fn highlights(&self) -> Vec<&Phase> {
        const MOST: usize = 4;
        let mut phases = self.main_phases();
        let longest = phases.first().map_or(0, |phase| phase.wall_ns);
        phases.retain(|phase| phase.wall_ns >= longest / 10);
        phases.truncate(MOST);
        let covered: f64 = phases.iter().map(|phase| phase.wall_ns as f64).sum();
        let are_steps = self.run.steps.as_ref().is_some_and(|steps| steps.name.contains('#')) && self.phases.len() > 2;
        let is_poor = are_steps || self.phases.len() > Self::MOST_PHASES || 2.0 * covered <= self.run.wall_ns as f64;
        if is_poor { vec![&self.run] } else { phases }
    }
}
