//! The resources that can bound a phase or a kernel, and the bound that sampled GPU metrics show.

use std::collections::BTreeMap;

use gpuscope_stats::gpu_metrics::{GpuMetrics, MetricMeans, SampledMetric};
use serde::Serialize;

use crate::lane::Lane;

/// From this per cent of its peak rate, a hardware unit bounds the work.
const MIN_BOUNDING_PERCENT: f64 = 55.0;

/// The resource that limits a phase or a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum TimelineBound {
    Memory,
    Compute,
    Latency,
    /// Some kernels are bound by one of those three, and some by another.
    Mixed,
    /// The GPU is busy, and the trace cannot tell what bounds its kernels.
    Gpu,
    Launch,
    Transfer,
    Communication,
    Host,
    Unknown,
}

impl From<TimelineBound> for &str {
    fn from(bound: TimelineBound) -> Self {
        ["memory", "compute", "latency", "mixed", "gpu", "launch", "transfer", "communication", "host", "unknown"]
            [bound as usize]
    }
}

/// The means of sampled GPU metrics, by their JSON keys.
pub type GpuMetricMeans = BTreeMap<&'static str, f64>;

/// Rounds the means for output. There are none for a span so short that its samples would mostly measure other work.
pub fn rounded_means(means: &MetricMeans) -> GpuMetricMeans {
    let known = SampledMetric::all().into_iter().filter(|_| !means.is_too_short());
    known.filter_map(|metric| Some((metric.key(), (10.0 * means.get(metric)?).round() / 10.0))).collect()
}

/// Gives the verdict from sampled GPU metrics. `busy` is the share of the sampled time in which the GPU had work.
pub fn of_metrics(means: &MetricMeans, busy: f64) -> (TimelineBound, String) {
    let load = |metric| means.get(metric).map(|mean| (mean / busy).min(100.0));
    let dram =
        load(SampledMetric::DramRead).map(|read| (read + load(SampledMetric::DramWrite).unwrap_or(0.0)).min(100.0));
    let (Some(dram), Some(issue)) = (dram, load(SampledMetric::SmIssue)) else {
        let reason = "Without GPU metrics, a timeline cannot tell whether memory, compute or latency bounds it.";
        return (TimelineBound::Unknown, reason.to_owned());
    };
    if means.is_too_short() {
        return (TimelineBound::Unknown, "It is too short for the rate at which GPU metrics were sampled.".to_owned());
    }
    let tensor = load(SampledMetric::TensorActive);
    let of_tensor = tensor.map(|tensor| format!(", the tensor cores at {tensor:.0}%")).unwrap_or_default();
    let loads = format!("DRAM is at {dram:.0}% of its peak{of_tensor}, and instruction issue at {issue:.0}%");
    match issue.max(tensor.unwrap_or(0.0)) {
        sm if sm.max(dram) < MIN_BOUNDING_PERCENT => {
            (TimelineBound::Latency, format!("Latency bound: {loads}. The caches and the FP64 pipe are not sampled."))
        }
        sm if sm > dram => (TimelineBound::Compute, format!("Compute bound: {loads}.")),
        _ => (TimelineBound::Memory, format!("Memory bound: {loads}.")),
    }
}

/// Judges each kind of op by the GPU metrics that were sampled while it ran. It returns nothing without metrics.
pub fn of_each_kind(kinds: usize, lanes: &[Lane], metrics: &GpuMetrics) -> Vec<TimelineBound> {
    if metrics.0.is_empty() {
        return Vec::new();
    }
    let mut means = vec![MetricMeans::default(); kinds];
    for lane in lanes {
        let series = metrics.of(lane.device);
        lane.ops.iter().for_each(|op| means[op.kind as usize].add(series, op.start, op.end));
    }
    means.iter().map(|means| of_metrics(means, 1.0).0).collect()
}
