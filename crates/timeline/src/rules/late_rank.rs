//! The timeline rule `late-rank`.

use gpuscope_stats::readable::{count, time};

use super::rule::{EstimatedSaving, Rule};
use crate::ops::GpuState;
use crate::totals::PhaseTotals;

pub static RULE: Rule = Rule {
    id: "late-rank",
    title: "Collectives wait for one GPU",
    help: &[
        "A collective cannot finish before its last rank arrives. The rule names a GPU in the trace that causes over \
         60% of that waiting.",
        "Model: the other GPUs do not wait for that one.",
    ],
    related_report: None,
    check_phase,
    check_kernel: None,
};

fn check_phase(totals: &PhaseTotals) -> Option<EstimatedSaving> {
    let (last, waited) = totals.late_lanes.iter().max_by(|a, b| a.1.time.total_cmp(&b.1.time))?;
    let lane = &totals.context.lanes[*last];
    let others = totals.lanes.saturating_sub(1).max(1) as f64;
    // Ranks that take turns at being last have no straggler among them.
    let all: f64 = totals.late_lanes.values().map(|amount| amount.time).sum();
    (waited.time > 0.6 * all).then(|| EstimatedSaving {
        time: waited.time.min(totals.times[GpuState::Communication]) * totals.lanes as f64 / others,
        message: format!(
            "GPU {} of process {} comes last to {} collectives, and each other GPU waits {} for it.",
            lane.device,
            lane.process.pid(),
            count(waited.count / others),
            time(waited.time / others)
        ),
        fix: "Find what that rank does more or slower: compare it with another, using --pid or --device.",
        evidence: vec![
            ("pid", lane.process.pid().into()),
            ("device", lane.device.into()),
            ("waited_ns", (waited.time / others).round()),
        ],
    })
}
