//! The timeline rule `needless-syncs`.

use gpuscope_stats::readable::count;

use super::rule::{EstimatedSaving, Rule};
use crate::states::MIN_DRAINS;
use crate::totals::PhaseTotals;

pub static RULE: Rule = Rule {
    id: "needless-syncs",
    title: "The host synchronizes with the GPU, which then has no work queued",
    help: &[
        "A host that waits for the GPU cannot launch ahead, so the GPU is idle after each wait. The rule needs three \
         or more such waits.",
        "Model: without the wait, the host would have used that time to launch ahead. Each gap shrinks by as much as \
         the host had waited.",
    ],
    related_report: Some("cuda_api_sum"),
    check_phase,
    check_kernel: None,
};

fn check_phase(totals: &PhaseTotals) -> Option<EstimatedSaving> {
    let drains = totals.sync_drains;
    (totals.per_lane(drains.count) >= MIN_DRAINS).then(|| EstimatedSaving {
        time: drains.time.min(totals.times.idle()),
        message: format!(
            "{} times the host waits for the GPU, which then runs dry.",
            count(totals.per_lane(drains.count))
        ),
        fix: "Wait only where the host needs a result. In PyTorch, keep .item(), .cpu(), print and branches on tensors \
              out of the loop; in CUDA, order streams with events.",
        evidence: vec![("syncs", totals.per_lane(drains.count))],
    })
}
