//! The verdict on a phase whose work is mostly that of Vulkan or OpenGL.

use gpuscope_stats::cuda::GpuWorkKind;
use gpuscope_stats::readable::percent;

use crate::bound::TimelineBound;
use crate::totals::PhaseTotals;

/// The rules that hold for graphics. The others propose changes to kernels, or take a wait for the display as needless.
pub const RULES: [&str; 2] = ["host-work", "throttled-clocks"];

/// Whether graphics have at least half of the time of a phase's work.
pub fn is_main_work(totals: &PhaseTotals) -> bool {
    let graphics = totals.amount(|kind| kind.class == GpuWorkKind::Graphics);
    graphics.count > 0.0 && 2.0 * graphics.time >= totals.amount(|_| true).time
}

/// Gives the verdict from the largest of the busy time, the host's own time and its waits.
pub fn verdict(totals: &PhaseTotals) -> (TimelineBound, String) {
    let times = &totals.times;
    let (busy, host, waiting) = (times.total() - times.idle(), times.host() + times.launch(), times.waiting());
    let share = |nanoseconds| percent(totals.share(nanoseconds));
    if busy >= host.max(waiting) {
        (TimelineBound::Gpu, format!("GPU bound: it runs graphics work for {} of the time.", share(busy)))
    } else if host >= waiting {
        let reason = format!("the GPU is idle for {} of the time, while the host prepares its next work", share(host));
        (TimelineBound::Host, format!("Host bound: {reason}."))
    } else {
        let reason =
            format!("The GPU is idle for {} of the time while the host waits, as for a display.", share(waiting));
        (TimelineBound::Unknown, reason)
    }
}
