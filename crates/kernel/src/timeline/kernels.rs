//! One entry for each kernel and shape, split where its launches do different work.

use std::collections::BTreeSet;

use gpuscope_model::{Strings, split_by_duration};
use gpuscope_stats::cuda::Class;
use gpuscope_stats::gpu_metrics::Means;
use gpuscope_stats::numbering::Numbering;
use gpuscope_stats::summary::Groups;
use rayon::prelude::*;
use serde::Serialize;

use super::findings::{self, Finding};
use super::tally::Amount;
use super::verdict::{self, Bound};
use super::work::Op;
use super::{Counters, Metrics, Scene, metrics_of};

/// Fewer launches are not split by their durations.
const FEWEST_TO_SPLIT: usize = 20;

#[derive(Clone, Debug, Serialize)]
pub struct Kernel {
    pub name: String,
    pub mangled_name: Option<String>,
    pub family: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub count: usize,
    pub total_ns: f64,
    /// Of all kernels' time, from 0 to 1.
    pub share: f64,
    /// The median.
    pub duration_ns: i64,
    /// When that launch started.
    pub start_ns: i64,
    pub bound: Bound,
    pub metrics: Metrics,
    /// The NVTX ranges under which it was captured in a graph.
    pub captured_in: BTreeSet<String>,
    pub findings: Vec<Finding>,
    pub counters: Option<Counters>,
}

/// Those with the most time come first.
pub(super) fn all(scene: &Scene, strings: &Strings) -> Vec<Kernel> {
    let mut shapes = Numbering::default();
    let shape_of = Vec::from_iter(scene.kinds.iter().map(|kind| shapes.number((&*kind.name, kind.class))));
    let parts = scene.lanes.par_iter().map(|lane| lane.ops.iter().map(|op| (shape_of[op.kind as usize], op)).collect());
    let groups = Groups::<u32, &Op>::merge(parts.collect::<Vec<_>>()).reduce(|mut ops| {
        ops.sort_unstable_by_key(|op| (op.duration(), op.start));
        let groups =
            if ops.len() < FEWEST_TO_SPLIT { vec![&ops[..]] } else { split_by_duration(&ops, |op| op.duration()) };
        Some(Vec::from_iter(groups.into_iter().filter_map(|group| entry(group, scene, strings))))
    });
    let mut kernels = Vec::from_iter(groups.into_iter().flat_map(|(_, entries)| entries));
    kernels.sort_by(|a, b| b.total_ns.total_cmp(&a.total_ns));
    let whole = kernels.iter().map(|kernel| kernel.total_ns).sum::<f64>().max(1.0);
    kernels.iter_mut().for_each(|kernel| kernel.share = kernel.total_ns / whole);
    kernels
}

fn entry(ops: &[&Op], scene: &Scene, strings: &Strings) -> Option<Kernel> {
    let median = ops.get(ops.len() / 2)?;
    let kind = &scene.kinds[median.kind as usize];
    let Class::Kernel { mangled_name, grid, block } = kind.class else { return None };
    let (mut means, mut captured_in, mut time) = (Means::default(), BTreeSet::new(), 0.0);
    for op in ops {
        let kind = &scene.kinds[op.kind as usize];
        means.add(scene.metrics.of(kind.device), op.start, op.end);
        captured_in.extend(kind.captured_in);
        time += op.duration() as f64;
    }
    Some(Kernel {
        name: gpuscope_cubin::simplify(&kind.name),
        mangled_name: mangled_name.and_then(|id| strings.get(id)).map(str::to_owned),
        family: kind.family.name.to_owned(),
        grid,
        block,
        count: ops.len(),
        total_ns: time,
        share: 0.0,
        counters: None,
        duration_ns: median.duration(),
        start_ns: median.start,
        bound: verdict::of_metrics(&means, 1.0).0,
        metrics: metrics_of(&means),
        captured_in: captured_in.into_iter().map(str::to_owned).collect(),
        findings: findings::of_kernel(kind, Amount { count: ops.len() as f64, time }, scene),
    })
}
