//! The timeline rule `page-faults`.

use gpuscope_stats::readable::count;

use super::rule::{EstimatedSaving, Rule};
use crate::ops::GpuState;
use crate::totals::PhaseTotals;

pub static RULE: Rule = Rule {
    id: "page-faults",
    title: "Unified memory migrates on demand",
    help: &[
        "A kernel that touches managed memory that is not resident stalls until the pages have migrated.",
        "Model: the migrations leave the critical path.",
    ],
    related_report: Some("cuda_gpu_mem_time_sum"),
    check_phase,
    check_kernel: None,
};

fn check_phase(totals: &PhaseTotals) -> Option<EstimatedSaving> {
    let migrations = totals.amount(|kind| kind.is_migration());
    Some(EstimatedSaving {
        time: migrations.time.min(totals.times.of(&[GpuState::Transfer, GpuState::ComputeBesideTransfer])),
        message: format!("Unified memory migrates {} times.", count(totals.per_lane(migrations.count))),
        fix: "Move the pages ahead of their use with cudaMemPrefetchAsync, or keep the data in device memory.",
        evidence: vec![
            ("migrations", totals.per_lane(migrations.count)),
            ("migration_ns", totals.per_lane(migrations.time).round()),
        ],
    })
}
