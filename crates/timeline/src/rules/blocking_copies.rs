//! The timeline rule `blocking-copies`.

use gpuscope_stats::readable::count;

use super::rule::{EstimatedSaving, Rule};
use crate::states::MIN_DRAINS;
use crate::totals::PhaseTotals;

pub static RULE: Rule = Rule {
    id: "blocking-copies",
    title: "Synchronous copies block the host until the GPU has no work queued",
    help: &[
        "A synchronous copy waits for the work before it, so the host cannot launch ahead. The rule needs three or \
         more such copies.",
        "Model: with asynchronous copies, the host would have used that time to launch ahead. Each gap shrinks by as \
         much as the host had waited.",
    ],
    related_report: Some("cuda_gpu_mem_time_sum"),
    check_phase,
    check_kernel: None,
};

fn check_phase(totals: &PhaseTotals) -> Option<EstimatedSaving> {
    let drains = totals.copy_drains;
    (totals.per_lane(drains.count) >= MIN_DRAINS).then(|| EstimatedSaving {
        time: drains.time.min(totals.times.idle()),
        message: format!("{} copies block the host until the GPU has run dry.", count(totals.per_lane(drains.count))),
        fix: "Use cudaMemcpyAsync with pinned memory, or non_blocking=True, and wait only where the data is needed.",
        evidence: vec![("copies", totals.per_lane(drains.count))],
    })
}
