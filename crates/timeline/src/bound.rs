//! The resources that can bound a phase or a kernel, and the bound that sampled GPU metrics show.

use std::collections::BTreeMap;

use gpuscope_stats::gpu_metrics::{GpuMetrics, MetricMeans, SampledMetric};
use serde::Serialize;

use crate::lane::Lane;

/// From this per cent of its peak rate, a hardware unit bounds the work.
const MIN_BOUNDING_PERCENT: f64 = 55.0;
/// A unit that is under this per cent of its peak is hardly in use.
const MIN_USED_PERCENT: f64 = 15.0;
/// With fewer samples in each launch than this, the samples say too little about a kernel to judge it at all.
const MIN_SAMPLES_OF_KERNEL: f64 = 0.5;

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

/// The per cent of their peaks that the hardware units reach while the GPU has work.
struct UnitUtilization {
    dram: f64,
    issue: f64,
    tensor: Option<f64>,
}

impl UnitUtilization {
    /// `busy` is the share of the sampled time in which the GPU had work.
    fn of(means: &MetricMeans, busy: f64) -> Option<Self> {
        let load = |metric| means.get(metric).map(|mean| (mean / busy).min(100.0));
        let dram = (load(SampledMetric::DramRead)? + load(SampledMetric::DramWrite).unwrap_or(0.0)).min(100.0);
        Some(Self { dram, issue: load(SampledMetric::SmIssue)?, tensor: load(SampledMetric::TensorActive) })
    }

    fn bound(&self) -> TimelineBound {
        match self.issue.max(self.tensor.unwrap_or(0.0)) {
            sm if sm.max(self.dram) < MIN_BOUNDING_PERCENT => TimelineBound::Latency,
            sm if sm > self.dram => TimelineBound::Compute,
            _ => TimelineBound::Memory,
        }
    }

    /// Whether the tensor cores and DRAM are both in use, and would bound the work if they were one unit.
    fn add_up(&self) -> bool {
        self.tensor.is_some_and(|tensor| {
            tensor.min(self.dram) >= MIN_USED_PERCENT && tensor + self.dram >= MIN_BOUNDING_PERCENT
        })
    }

    fn describe(&self) -> String {
        let tensor = self.tensor.map(|tensor| format!(", the tensor cores at {tensor:.0}%")).unwrap_or_default();
        format!("DRAM is at {:.0}% of its peak{tensor}, and instruction issue at {:.0}%", self.dram, self.issue)
    }
}

/// Judges the launches of one kernel by the means over them. The samples of a short kernel also hold the work around it,
/// which lowers its highest load. So they can show that a unit bounds it, and never that none does.
pub fn of_kernel(means: &MetricMeans) -> TimelineBound {
    match UnitUtilization::of(means, 1.0).map(|loads| loads.bound()) {
        Some(bound) if !means.is_too_short() => bound,
        Some(bound) if bound != TimelineBound::Latency && means.samples_per_span() >= MIN_SAMPLES_OF_KERNEL => bound,
        _ => TimelineBound::Unknown,
    }
}

/// Judges a phase by its means, and gives the reason. `busy` is the share of the sampled time in which the GPU had work.
/// With `may_mix`, kernels that are too short to judge may use different units in turn.
pub fn of_means(means: &MetricMeans, busy: f64, may_mix: bool) -> (TimelineBound, String) {
    let Some(loads) = UnitUtilization::of(means, busy) else {
        let reason = "Without GPU metrics, a timeline cannot tell whether memory, compute or latency bounds it.";
        return (TimelineBound::Gpu, reason.to_owned());
    };
    if means.is_too_short() {
        return (TimelineBound::Gpu, "It is too short for the rate at which GPU metrics were sampled.".to_owned());
    }
    let text = loads.describe();
    match loads.bound() {
        TimelineBound::Latency if may_mix && loads.add_up() => {
            (TimelineBound::Mixed, format!("Short kernels take turns at compute and memory: {text}."))
        }
        TimelineBound::Latency => {
            (TimelineBound::Latency, format!("Latency bound: {text}. The caches and the FP64 pipe are not sampled."))
        }
        TimelineBound::Compute => (TimelineBound::Compute, format!("Compute bound: {text}.")),
        bound => (bound, format!("Memory bound: {text}.")),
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
    means.iter().map(of_kernel).collect()
}
