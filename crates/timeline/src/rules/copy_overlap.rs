//! The timeline rule `copy-overlap`.

use gpuscope_stats::readable::{percent, time};

use super::rule::{EstimatedSaving, Rule};
use crate::ops::GpuState;
use crate::totals::PhaseTotals;

pub static RULE: Rule = Rule {
    id: "copy-overlap",
    title: "Copies run with no kernel beside them",
    help: &[
        "The copy engines work independently of the SMs, so a copy on another stream can overlap kernels. The rule \
         applies where most of the copy time is exposed.",
        "Model: exposed copies overlap compute, as far as there is compute that overlaps none yet.",
    ],
    related_report: None,
    check_phase,
    check_kernel: None,
};

fn check_phase(totals: &PhaseTotals) -> Option<EstimatedSaving> {
    let (exposed, hidden) = (totals.times[GpuState::Transfer], totals.times[GpuState::ComputeBesideTransfer]);
    let of_copies = exposed - totals.amount(|kind| kind.is_migration()).time;
    (hidden < exposed).then(|| EstimatedSaving {
        time: of_copies.min(totals.times[GpuState::Compute]),
        message: format!(
            "Copies take {}, and kernels run beside {} of that.",
            time(totals.per_lane(exposed + hidden)),
            percent(hidden / (exposed + hidden))
        ),
        fix: "Copy the next batch on a second stream, from pinned memory, while this one is computed.",
        evidence: vec![
            ("exposed_ns", totals.per_lane(exposed).round()),
            ("hidden_ns", totals.per_lane(hidden).round()),
        ],
    })
}
