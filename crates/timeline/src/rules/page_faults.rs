//! The timeline rule `page-faults`.

use super::rule::{Proposal, Rule};
use super::site::counted;
use crate::ops::GpuState;
use crate::phase_model::PhaseModel;
use crate::simulation::Edit;
use crate::spans::length;

pub static RULE: Rule = Rule {
    id: "page-faults",
    title: "Unified memory migrates on demand",
    help: &[
        "A kernel that touches managed memory that is not resident stalls until the pages have migrated.",
        "Model: each kernel loses the time in which pages migrate beside it.",
    ],
    related_report: Some("cuda_gpu_mem_time_sum"),
    propose,
    check_kernel: None,
};

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let totals = model.totals;
    let migrations = Some(totals.amount(|kind| kind.is_migration())).filter(|amount| amount.count > 0.0)?;
    let share_of_transfers = migrations.time / totals.amount(|kind| kind.state() == GpuState::Transfer).time.max(1.0);
    let mut edit = Edit::default();
    for at in model.ops_where(|kind| kind.state() == GpuState::Compute) {
        let (op, traced) = (&model.schedule.ops[at], model.traced(at));
        let states = model.context.lanes[op.lane].states.between(traced.start, traced.end);
        let beside = states.filter(|(state, ..)| *state == GpuState::ComputeBesideTransfer);
        let stalled = length(beside.map(|(_, start, end)| (start, end))) as f64;
        edit.shorten_op(at, op.duration - share_of_transfers * stalled);
    }
    Some(Proposal {
        edit,
        message: format!("Unified memory migrates {}.", counted(totals.mean(migrations.count), "time", "times")),
        fix: "Move the pages ahead of their use with cudaMemPrefetchAsync, or keep the data in device memory."
            .to_owned(),
        evidence: vec![
            ("migrations", totals.mean(migrations.count)),
            ("migration_ns", totals.mean(migrations.time).round()),
        ],
        ..Proposal::default()
    })
}
