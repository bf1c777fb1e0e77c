//! Decides what bounds a phase or a kernel, and says so in a sentence.

use std::collections::BTreeMap;

use gpuscope_stats::gpu_metrics::{GpuMetrics, MetricMeans, SampledMetric};
use gpuscope_stats::readable::{count, percent, time};
use serde::Serialize;

use crate::clocks::LowClock;
use crate::lane::Lane;
use crate::ops::GpuState;
use crate::totals::PhaseTotals;

/// From this per cent of its peak rate, a hardware unit bounds the work.
const MIN_BOUNDING_PERCENT: f64 = 55.0;
/// Kernels shorter than this consist mostly of their own start and end, so they count as launch overhead.
const TINY_KERNEL_NS: f64 = 5_000.0;
/// Kernels with this share of the judged time give their bound to the phase. Otherwise it is mixed.
const MIN_DOMINANT_SHARE: f64 = 0.75;
/// From this share of the time, work that waits for its turn shows that the GPU is shared.
const MIN_QUEUED_SHARE: f64 = 0.2;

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

/// Gives the verdict on a busy GPU: from the bounds of its kernels, or from the phase's means if most kernels are too
/// short to judge.
fn of_kernels(totals: &PhaseTotals) -> (TimelineBound, String) {
    const BOUNDS: [TimelineBound; 3] = [TimelineBound::Compute, TimelineBound::Memory, TimelineBound::Latency];
    let context = totals.context;
    let time_of = |bound| {
        let kernels = totals.kind_amounts().filter(|(kind, _)| context.kinds[*kind].state() == GpuState::Compute);
        kernels.filter(|(kind, _)| context.kind_bounds.get(*kind) == Some(&bound)).map(|(_, own)| own.time).sum()
    };
    let times: [f64; 3] = BOUNDS.map(time_of);
    let (judged, all) = (times.iter().sum::<f64>(), totals.kernels().time.max(1.0));
    let busy = totals.share(totals.times.total() - totals.times.idle());
    let (of_means, reason) = of_metrics(&totals.means, busy);
    let main = largest(&times);
    if judged < 0.5 * all || times[main] >= MIN_DOMINANT_SHARE * judged && BOUNDS[main] == of_means {
        return (if of_means == TimelineBound::Unknown { TimelineBound::Gpu } else { of_means }, reason);
    }
    let parts = BOUNDS.into_iter().zip(times).filter(|(_, time)| *time >= 0.005 * all);
    let mut parts =
        Vec::from_iter(parts.map(|(bound, time)| format!("{} {} bound", percent(time / all), <&str>::from(bound))));
    parts.extend((all - judged >= 0.005 * all).then(|| format!("{} too short to judge", percent(1.0 - judged / all))));
    let bound = if times[main] >= MIN_DOMINANT_SHARE * judged { BOUNDS[main] } else { TimelineBound::Mixed };
    (bound, format!("Of the kernels' time, {}.", parts.join(", ").replacen('%', "% is", 1)))
}

/// Gives the verdict on a phase, followed by the facts about its GPU that the reader should know.
pub fn of_phase(totals: &PhaseTotals) -> (TimelineBound, String) {
    let (bound, mut verdict) = of_states(totals);
    let queued = totals.share(totals.times.of(&[GpuState::Queued, GpuState::QueuedWhileLaunching]));
    if queued >= MIN_QUEUED_SHARE {
        let other =
            if totals.context.gpus_in_use() > 1 { "waits for another GPU" } else { "the trace lacks some work" };
        verdict += &format!(
            " For {} of the time, launched work waits for its turn: the GPU is shared with another process, or {other}.",
            percent(queued)
        );
    }
    if let Some(LowClock { mhz, peak_mhz, is_at_power_limit: true, .. }) = LowClock::of(totals) {
        verdict += &format!(
            " The GPU is at its power limit, as is usual under full load: the SMs run at {mhz:.0} of {peak_mhz:.0} MHz."
        );
    }
    (bound, verdict)
}

/// Gives the verdict from the way in which a phase's time divides among the states.
fn of_states(totals: &PhaseTotals) -> (TimelineBound, String) {
    let times = &totals.times;
    let kernels = totals.kernels();
    if totals.context.lanes.is_empty() || times.total() == 0.0 {
        return (TimelineBound::Unknown, "There is no GPU work to judge.".to_owned());
    }
    let share = |nanoseconds| percent(totals.share(nanoseconds));
    let mean_kernel = kernels.time / kernels.count.max(1.0);
    let (mut work, mut launch) = (times.compute() + times[GpuState::LocalCopy], times.launch());
    if mean_kernel < TINY_KERNEL_NS && launch > 0.25 * times.compute() {
        (work, launch) = (times[GpuState::LocalCopy], launch + times.compute());
    }
    // Transfers can bound a phase even where compute overlaps them. Waiting is added to the largest cause of idle time.
    let transfers = times.of(&[GpuState::Transfer, GpuState::ComputeBesideTransfer]);
    let mut sides = [transfers, times[GpuState::Communication], launch + times.host()];
    let mut waiting = times.waiting();
    // With one GPU, launched work can only be waiting for other work on that GPU.
    if totals.context.gpus_in_use() == 1 {
        (work, waiting) = (work + times[GpuState::Queued], waiting - times[GpuState::Queued]);
    }
    let side = largest(&sides);
    if waiting > work && waiting > 2.0 * sides[side] {
        let reason =
            format!("The GPU does no work of this process for {} of the time, while the host waits.", share(waiting));
        return (TimelineBound::Unknown, reason);
    }
    sides[side] += waiting;

    match largest(&[work, sides[0], sides[1], sides[2]]) {
        0 => {
            let (bound, reason) = of_kernels(totals);
            let busy = share(times.compute() + times[GpuState::LocalCopy]);
            (bound, format!("GPU bound: it runs kernels for {busy} of the time. {reason}"))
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
            let idle = share(times.launch());
            let launches = count(totals.mean(kernels.count));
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
