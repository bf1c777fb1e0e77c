//! What bounds a phase or a kernel.

use gpuscope_stats::gpu_metrics::{Means, Metric};
use gpuscope_stats::readable::{count, percent, time};
use serde::Serialize;

use super::tally::Tally;
use super::usage::State;

/// From this per cent of its peak, a unit bounds the work.
const BOUNDING: f64 = 55.0;
/// Kernels under this many nanoseconds are mostly their own starting and ending, so they are part of launching.
const TINY_KERNEL: f64 = 5_000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum Bound {
    Memory,
    Compute,
    Latency,
    Launch,
    Transfer,
    Communication,
    Host,
    Unknown,
}

impl From<Bound> for &str {
    fn from(bound: Bound) -> Self {
        ["memory", "compute", "latency", "launch", "transfer", "communication", "host", "unknown"][bound as usize]
    }
}

/// `busy` is the share of the sampled time in which the GPU had work.
pub fn of_metrics(means: &Means, busy: f64) -> (Bound, String) {
    let load = |metric| means.get(metric).map(|mean| (mean / busy).min(100.0));
    let dram = load(Metric::DramRead).map(|read| (read + load(Metric::DramWrite).unwrap_or(0.0)).min(100.0));
    let (Some(dram), Some(issue)) = (dram, load(Metric::SmIssue)) else {
        let cure = "Without GPU metrics, a timeline cannot tell whether memory, compute or latency bounds it.";
        return (Bound::Unknown, cure.to_owned());
    };
    if means.is_too_short() {
        return (Bound::Unknown, "It is too short for the rate at which GPU metrics were sampled.".to_owned());
    }
    let tensor = load(Metric::TensorActive);
    let of_tensor = tensor.map(|tensor| format!(", the tensor cores at {tensor:.0}%")).unwrap_or_default();
    let loads = format!("DRAM is at {dram:.0}% of its peak{of_tensor}, and instruction issue at {issue:.0}%");
    match issue.max(tensor.unwrap_or(0.0)) {
        sm if sm.max(dram) < BOUNDING => {
            (Bound::Latency, format!("Latency bound: {loads}. The caches and the FP64 pipe are not sampled."))
        }
        sm if sm > dram => (Bound::Compute, format!("Compute bound: {loads}.")),
        _ => (Bound::Memory, format!("Memory bound: {loads}.")),
    }
}

pub fn of_phase(tally: &Tally) -> (Bound, String) {
    let (times, kernels) = (&tally.times, tally.kernels());
    if tally.scene.lanes.is_empty() || times.total() == 0.0 {
        return (Bound::Unknown, "There is no GPU work to judge.".to_owned());
    }
    let share = |nanoseconds| percent(tally.share(nanoseconds));
    let mean_kernel = kernels.time / kernels.count.max(1.0);
    let (mut work, mut launch) = (times.compute() + times[State::LocalCopy], times[State::Launch]);
    if mean_kernel < TINY_KERNEL && launch > 0.25 * times.compute() {
        (work, launch) = (times[State::LocalCopy], launch + times.compute());
    }
    // Transfers can bound a phase from behind its compute. A wait is on the side of whatever else keeps the GPU idle.
    let transfers = times.of(&[State::Transfer, State::ComputeBesideTransfer]);
    let mut sides = [transfers, times[State::Communication], launch + times.host()];
    let (waiting, side) = (times[State::Waiting], largest(&sides));
    if waiting > work && waiting > 2.0 * sides[side] {
        let cause = "for something that the trace does not show, such as another process or GPU";
        return (Bound::Unknown, format!("The GPU is idle for {} of the time, and waits {cause}.", share(waiting)));
    }
    sides[side] += waiting;

    match largest(&[work, sides[0], sides[1], sides[2]]) {
        0 => {
            let (bound, reason) = of_metrics(&tally.means, tally.share(times.total() - times.idle()));
            let busy = share(times.compute() + times[State::LocalCopy]);
            (bound, format!("The GPU works for {busy} of the time. {reason}"))
        }
        1 => {
            let (all, exposed) = (share(transfers), share(times[State::Transfer]));
            (
                Bound::Transfer,
                format!("Transfer bound: copies run for {all} of the time, and {exposed} with no kernel."),
            )
        }
        2 => {
            let exposed = share(times[State::Communication]);
            (Bound::Communication, format!("Communication bound: for {exposed} of the time nothing else runs."))
        }
        _ if launch > times.host() => {
            let (idle, launches, mean) =
                (share(times[State::Launch]), count(tally.each(kernels.count)), time(mean_kernel));
            let reason = format!("the GPU waits for the next launch for {idle} of the time");
            (Bound::Launch, format!("Launch bound: {reason}, between {launches} kernels of {mean} on average."))
        }
        _ => {
            let idle = share(times.host());
            (
                Bound::Host,
                format!("Host bound: the GPU is idle for {idle} of the time, while the host does other work."),
            )
        }
    }
}

/// The index of the first among equals.
fn largest(values: &[f64]) -> usize {
    (0..values.len()).fold(0, |best, at| if values[at] > values[best] { at } else { best })
}
