//! Decides what bounds a phase, and says so in a sentence.

use gpuscope_stats::readable::{count, percent, time};

use crate::bound::{self, TimelineBound};
use crate::clocks::LowClock;
use crate::graphics;
use crate::ops::GpuState;
use crate::totals::PhaseTotals;

/// Kernels shorter than this consist mostly of their own start and end, so they count as launch overhead.
const TINY_KERNEL_NS: f64 = 5_000.0;
/// Kernels with this share of the judged time give their bound to the phase. Otherwise it is mixed.
const MIN_DOMINANT_SHARE: f64 = 0.75;
/// From this share of the time, work that waits for its turn shows that the GPU is shared.
const MIN_QUEUED_SHARE: f64 = 0.2;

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
    let (of_means, reason) = bound::of_means(&totals.means, busy, judged < 0.5 * all);
    let main = largest(&times);
    if judged < 0.5 * all || times[main] >= MIN_DOMINANT_SHARE * judged && BOUNDS[main] == of_means {
        return (of_means, reason);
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
    if graphics::is_main_work(totals) {
        return graphics::verdict(totals);
    }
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
            let launches = match totals.mean(kernels.count) {
                ..1.5 => "kernels".to_owned(),
                kernels => format!("{} kernels", count(kernels)),
            };
            let mean = time(mean_kernel);
            let reason = format!("the GPU waits for the next launch for {idle} of the time");
            (TimelineBound::Launch, format!("Launch bound: {reason}, between {launches} of {mean} on average."))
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
