//! Summarizes the launches of each kernel and launch configuration, split into groups where they do different work.

use std::collections::BTreeSet;

use gpuscope_findings::{Finding, MultiplexedLaunches};
use gpuscope_model::Strings;
use gpuscope_stats::cuda::GpuWorkKind;
use gpuscope_stats::steps::Loops;
use serde::Serialize;

use crate::bound::{self, GpuMetricMeans, TimelineBound, rounded_means};
use crate::context::AnalysisContext;
use crate::kernel_groups::{self, KernelGroup};
use crate::rules::{self, KernelLaunches};
use crate::totals::CountAndTime;

/// The launches of one kernel with one launch shape that do the same work.
#[derive(Clone, Debug, Serialize)]
pub struct KernelSummary {
    pub name: String,
    pub mangled_name: Option<String>,
    pub family: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The bytes of dynamic shared memory for each block.
    pub dynamic_shared_memory: u32,
    pub count: usize,
    pub total_ns: f64,
    /// Their share of all kernels' time, from 0 to 1.
    pub share: f64,
    /// Their share of the kernels' time in the steady steps of all loops. It is `None` if there are no such steps.
    pub steady_share: Option<f64>,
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

impl KernelSummary {
    /// Their share of the kernels' time in steady steps, or else in the whole run.
    pub fn main_share(&self) -> f64 {
        self.steady_share.unwrap_or(self.share)
    }
}

/// Summarizes all kernels, with those that take the most time first.
pub(super) fn all(context: &AnalysisContext, loops: &Loops, strings: &Strings) -> Vec<KernelSummary> {
    let groups = kernel_groups::find(context, loops);
    let mut kernels = Vec::from_iter(groups.iter().filter_map(|group| summarize(group, context, strings)));
    kernels.sort_by(|a, b| b.0.total_ns.total_cmp(&a.0.total_ns));
    let whole = kernels.iter().map(|(kernel, _)| kernel.total_ns).sum::<f64>().max(1.0);
    let steady_whole = kernels.iter().map(|(_, steady_ns)| steady_ns).sum::<f64>();
    let with_shares = |(kernel, steady_ns): (KernelSummary, f64)| KernelSummary {
        share: kernel.total_ns / whole,
        steady_share: (steady_whole > 0.0).then(|| steady_ns / steady_whole),
        ..kernel
    };
    kernels.into_iter().map(with_shares).collect()
}

/// Summarizes a group, and gives its nanoseconds in steady steps.
fn summarize(group: &KernelGroup, context: &AnalysisContext, strings: &Strings) -> Option<(KernelSummary, f64)> {
    let KernelGroup { count, time, steady_time, median, means, captured_in } = group;
    let kind = &context.kinds[median.kind as usize];
    let GpuWorkKind::Kernel { mangled_name, grid, block, dynamic_shared_memory } = kind.class else { return None };
    // The median launch stands for all in whether other kernels run beside them.
    let lanes = context.lanes_of(kind.process).iter().filter(|lane| lane.device == kind.device);
    let concurrent: i64 = lanes.map(|lane| lane.states.concurrent_time(median.start, median.end)).sum();
    let concurrent_share = concurrent as f64 / median.duration().max(1) as f64;
    let amount = CountAndTime { count: *count as f64, time: *time };
    let summary = KernelSummary {
        name: gpuscope_cubin::simplify(kind.name),
        mangled_name: mangled_name.and_then(|id| strings.get(id)).map(str::to_owned),
        family: kind.family.name.to_owned(),
        grid,
        block,
        dynamic_shared_memory,
        count: *count,
        total_ns: *time,
        share: 0.0,
        steady_share: None,
        counters: None,
        duration_ns: median.duration(),
        start_ns: median.start,
        bound: bound::of_kernel(means),
        metrics: rounded_means(means),
        captured_in: captured_in.iter().copied().map(str::to_owned).collect(),
        findings: rules::check_kernel(&KernelLaunches { kind, amount, concurrent_share, context }),
    };
    Some((summary, *steady_time))
}
