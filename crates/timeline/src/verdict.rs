//! Decides what bounds a phase or a kernel, and says so in a sentence.

use std::collections::BTreeMap;

use gpuscope_stats::gpu_metrics::{MetricMeans, SampledMetric};
use gpuscope_stats::readable::{count, percent, time};
use serde::Serialize;

use crate::ops::GpuState;
use crate::totals::PhaseTotals;

/// From this per cent of its peak rate, a hardware unit bounds the work.
const MIN_BOUNDING_PERCENT: f64 = 55.0;
/// Kernels shorter than this consist mostly of their own start and end, so they count as launch overhead.
const TINY_KERNEL_NS: f64 = 5_000.0;

/// The resource that limits a phase or a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum TimelineBound {
    Memory,
    Compute,
    Latency,
    Launch,
    Transfer,
    Communication,
    Host,
    Unknown,
}

impl From<TimelineBound> for &str {
    fn from(bound: TimelineBound) -> Self {
        ["memory", "compute", "latency", "launch", "transfer", "communication", "host", "unknown"][bound as usize]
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

/// Gives the verdict from the way in which a phase's time divides among the states.
pub fn of_phase(totals: &PhaseTotals) -> (TimelineBound, String) {
    let times = &totals.times;
    let kernels = totals.kernels();
    if totals.context.lanes.is_empty() || times.total() == 0.0 {
        return (TimelineBound::Unknown, "There is no GPU work to judge.".to_owned());
    }
    let share = |nanoseconds| percent(totals.share(nanoseconds));
    let mean_kernel = kernels.time / kernels.count.max(1.0);
    let (mut work, mut launch) = (times.compute() + times[GpuState::LocalCopy], times[GpuState::Launch]);
    if mean_kernel < TINY_KERNEL_NS && launch > 0.25 * times.compute() {
        (work, launch) = (times[GpuState::LocalCopy], launch + times.compute());
    }
    // Transfers can bound a phase even where compute overlaps them. Waiting is added to the largest cause of idle time.
    let transfers = times.of(&[GpuState::Transfer, GpuState::ComputeBesideTransfer]);
    let mut sides = [transfers, times[GpuState::Communication], launch + times.host()];
    let waiting = times[GpuState::Waiting];
    let side = largest(&sides);
    if waiting > work && waiting > 2.0 * sides[side] {
        let cause = "for something that the trace does not show, such as another process or GPU";
        return (
            TimelineBound::Unknown,
            format!("The GPU is idle for {} of the time, and waits {cause}.", share(waiting)),
        );
    }
    sides[side] += waiting;

    match largest(&[work, sides[0], sides[1], sides[2]]) {
        0 => {
            let (bound, reason) = of_metrics(&totals.means, totals.share(times.total() - times.idle()));
            let busy = share(times.compute() + times[GpuState::LocalCopy]);
            (bound, format!("The GPU works for {busy} of the time. {reason}"))
        }
        1 => {
            let (all, exposed) = (share(transfers), share(times[GpuState::Transfer]));
            (
                TimelineBound::Transfer,
                format!("Transfer bound: copies run for {all} of the time, and {exposed} with no kernel."),
            )
        }
        2 => {
            let exposed = share(times[GpuState::Communication]);
            (TimelineBound::Communication, format!("Communication bound: for {exposed} of the time nothing else runs."))
        }
        _ if launch > times.host() => {
            let idle = share(times[GpuState::Launch]);
            let launches = count(totals.per_lane(kernels.count));
            let mean = time(mean_kernel);
            let reason = format!("the GPU waits for the next launch for {idle} of the time");
            (TimelineBound::Launch, format!("Launch bound: {reason}, between {launches} kernels of {mean} on average."))
        }
        _ => {
            let idle = share(times.host());
            (
                TimelineBound::Host,
                format!("Host bound: the GPU is idle for {idle} of the time, while the host does other work."),
            )
        }
    }
}

/// Returns the index of the largest value, and the first of several equal ones.
fn largest(values: &[f64]) -> usize {
    (0..values.len()).fold(0, |best, at| if values[at] > values[best] { at } else { best })
}
