//! The timeline rule `communication-overlap`.

use gpuscope_stats::readable::time;

use super::rule::{EstimatedSaving, Rule};
use crate::ops::GpuState;
use crate::totals::PhaseTotals;

pub static RULE: Rule = Rule {
    id: "communication-overlap",
    title: "Communication runs with no kernel beside it",
    help: &[
        "Collective kernels and MPI calls are exposed where no compute kernel runs at the same time.",
        "Model: exposed communication, less the waits for late ranks, overlaps compute, as far as there is compute.",
    ],
    related_report: None,
    check_phase,
    check_kernel: None,
};

fn check_phase(totals: &PhaseTotals) -> Option<EstimatedSaving> {
    let exposed = totals.times[GpuState::Communication];
    let waited: f64 = totals.late_lanes.values().map(|amount| amount.time).sum();
    Some(EstimatedSaving {
        time: (exposed - waited).min(totals.times.compute()),
        message: format!("Communication runs for {} with no kernel beside it.", time(totals.per_lane(exposed))),
        fix: "Start each collective as soon as its data is ready, on its own stream, and wait for it late. If this rank \
              only waits for a slower one, look at that.",
        evidence: vec![("exposed_ns", totals.per_lane(exposed).round())],
    })
}
