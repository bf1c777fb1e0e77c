//! The timeline rule `allocations`.

use gpuscope_stats::readable::time;

use super::rule::{EstimatedSaving, Rule};
use crate::ops::GpuState;
use crate::totals::PhaseTotals;

pub static RULE: Rule = Rule {
    id: "allocations",
    title: "The GPU is idle while memory is allocated or freed",
    help: &[
        "Calls that allocate, free, register or map memory block the thread that launches the work.",
        "Model: the idle time during those calls disappears.",
    ],
    related_report: Some("cuda_api_sum"),
    check_phase,
    check_kernel: None,
};

fn check_phase(totals: &PhaseTotals) -> Option<EstimatedSaving> {
    let idle = totals.times[GpuState::Allocating];
    Some(EstimatedSaving {
        time: idle,
        message: format!("The GPU is idle for {} while memory is allocated or freed.", time(totals.per_lane(idle))),
        fix: "Allocate once and reuse the buffers, or take them from a pool with cudaMallocAsync.",
        evidence: vec![("allocating_ns", totals.per_lane(idle).round())],
    })
}
