//! The timeline rule `copy-overlap`.

use gpuscope_stats::cuda::GpuWorkKind;
use gpuscope_stats::readable::{percent, time};

use super::pageable_copies::is_large_and_pageable;
use super::rule::{Proposal, Rule};
use super::site::{Site, worst};
use crate::ops::GpuState;
use crate::phase_model::PhaseModel;
use crate::simulation::Edit;

pub static RULE: Rule = Rule {
    id: "copy-overlap",
    title: "Copies run with no kernel beside them",
    help: &[
        "The copy engines work independently of the SMs, so a copy on another stream can overlap kernels. The rule applies \
         where most of the time of copies is exposed. Only pinned memory overlaps, so pageable-copies comes first.",
        "Model: copies of 1 MiB or more move to a stream that nothing waits for.",
    ],
    related_report: None,
    propose,
    check_kernel: None,
};

const MIN_BYTES: i64 = 1 << 20;

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let totals = model.totals;
    let (exposed, hidden) = (totals.times[GpuState::Transfer], totals.times[GpuState::ComputeBesideTransfer]);
    let copies = model.ops_where(|kind| {
        let is_large = matches!(kind.class, GpuWorkKind::Copy { bytes: MIN_BYTES.., .. });
        is_large && kind.state() == GpuState::Transfer && !kind.is_migration()
    });
    // One copy in a run has no earlier work to overlap.
    let repeats = model.is_step() || model.amount(copies.iter().copied()).count > 2.0;
    let (example, _) = worst(copies.iter().map(|op| (model.run_of(*op), model.amount([*op]).time)))
        .filter(|_| hidden < exposed && repeats)?;
    let mut edit = Edit::default();
    for op in copies.iter().copied() {
        edit.detach_op(op);
        model.schedule.waits_after(op).for_each(|call| edit.remove_wait(call));
    }
    Some(Proposal {
        edit,
        needs: copies.iter().any(|op| is_large_and_pageable(model.kind(*op))).then_some("pageable-copies"),
        site: Site::of(example),
        message: format!(
            "Copies take {}, and kernels run beside {} of that.",
            time(totals.mean(exposed + hidden)),
            percent(hidden / (exposed + hidden))
        ),
        fix: "Copy the next batch on a second stream, from pinned memory, while this one is computed.".to_owned(),
        evidence: vec![("exposed_ns", totals.mean(exposed).round()), ("hidden_ns", totals.mean(hidden).round())],
        ..Proposal::default()
    })
}
