//! Summarizes the launches of each kernel and launch configuration, split into groups where they do different work.

use std::collections::BTreeSet;

use gpuscope_findings::{Finding, MultiplexedLaunches};
use gpuscope_model::{Strings, split_by_duration};
use gpuscope_stats::cuda::{GpuWorkKind, LaunchedOp};
use gpuscope_stats::gpu_metrics::MetricMeans;
use gpuscope_stats::numbering::Numbering;
use gpuscope_stats::summary::Groups;
use rayon::prelude::*;
use serde::Serialize;

use crate::bound::{self, GpuMetricMeans, TimelineBound, rounded_means};
use crate::context::AnalysisContext;
use crate::rules::{self, KernelLaunches};
use crate::totals::CountAndTime;

/// Fewer launches than this are not split by their durations.
const MIN_TO_SPLIT: usize = 20;

/// The launches of one kernel with one grid and block that do the same work.
#[derive(Clone, Debug, Serialize)]
pub struct KernelSummary {
    pub name: String,
    pub mangled_name: Option<String>,
    pub family: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub count: usize,
    pub total_ns: f64,
    /// Their share of all kernels' time, from 0 to 1.
    pub share: f64,
    /// The median duration.
    pub duration_ns: i64,
    /// The start of the launch that has the median duration.
    pub start_ns: i64,
    pub bound: TimelineBound,
    pub metrics: GpuMetricMeans,
    /// The NVTX ranges under which the kernel was captured in a graph.
    pub captured_in: BTreeSet<String>,
    pub findings: Vec<Finding>,
    /// This is `None` unless the report also has the kernel's counters, which the engine joins to it.
    pub counters: Option<KernelCounters>,
}

/// The measurement of a timeline's kernel with hardware counters.
#[derive(Clone, Debug, Serialize)]
pub struct KernelCounters {
    /// The id of the profiled launch in `kernels -i`.
    pub launch: u32,
    /// The kernel's duration with the GPU to itself.
    pub isolated_ns: Option<f64>,
    pub verdict: String,
    /// The launches that the passes were spread over. This is `None` if one launch was replayed.
    pub rotation: Option<MultiplexedLaunches>,
}

/// Summarizes all kernels, with those that take the most time first.
pub(super) fn all(context: &AnalysisContext, strings: &Strings) -> Vec<KernelSummary> {
    let mut shapes = Numbering::default();
    let shape_of = Vec::from_iter(context.kinds.iter().map(|kind| shapes.number((kind.name, kind.class))));
    let parts =
        context.lanes.par_iter().map(|lane| lane.ops.iter().map(|op| (shape_of[op.kind as usize], op)).collect());
    let groups = Groups::<u32, &LaunchedOp>::merge(parts.collect::<Vec<_>>()).reduce(|mut ops| {
        ops.sort_unstable_by_key(|op| (op.duration(), op.start));
        let groups =
            if ops.len() < MIN_TO_SPLIT { vec![&ops[..]] } else { split_by_duration(&ops, |op| op.duration()) };
        Some(Vec::from_iter(groups.into_iter().filter_map(|group| summarize(group, context, strings))))
    });
    let mut kernels = Vec::from_iter(groups.into_iter().flat_map(|(_, entries)| entries));
    kernels.sort_by(|a, b| b.total_ns.total_cmp(&a.total_ns));
    let whole = kernels.iter().map(|kernel| kernel.total_ns).sum::<f64>().max(1.0);
    kernels.iter_mut().for_each(|kernel| kernel.share = kernel.total_ns / whole);
    kernels
}

/// Summarizes ops that are sorted by duration. It returns `None` if they are no kernels.
fn summarize(ops: &[&LaunchedOp], context: &AnalysisContext, strings: &Strings) -> Option<KernelSummary> {
    let median = ops.get(ops.len() / 2)?;
    let kind = &context.kinds[median.kind as usize];
    let GpuWorkKind::Kernel { mangled_name, grid, block } = kind.class else { return None };
    let mut means = MetricMeans::default();
    let mut captured_in = BTreeSet::new();
    let mut time = 0.0;
    for op in ops {
        let kind = &context.kinds[op.kind as usize];
        means.add(context.metrics.of(kind.device), op.start, op.end);
        captured_in.extend(kind.captured_in);
        time += op.duration() as f64;
    }
    // The median launch stands for all in whether other kernels run beside them.
    let lanes = context.lanes_of(kind.process).iter().filter(|lane| lane.device == kind.device);
    let concurrent: i64 = lanes.map(|lane| lane.states.concurrent_time(median.start, median.end)).sum();
    let concurrent_share = concurrent as f64 / median.duration().max(1) as f64;
    let amount = CountAndTime { count: ops.len() as f64, time };
    Some(KernelSummary {
        name: gpuscope_cubin::simplify(kind.name),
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
        bound: bound::of_kernel(&means),
        metrics: rounded_means(&means),
        captured_in: captured_in.into_iter().map(str::to_owned).collect(),
        findings: rules::check_kernel(&KernelLaunches { kind, amount, concurrent_share, context }),
    })
}
