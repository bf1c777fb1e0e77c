//! The timeline rule `blocking-copies`.

use super::needless_syncs::{MIN_WAITS, distinct_waits, is_sync, removable_waits, site_of};
use super::pageable_copies::is_large_and_pageable;
use super::rule::{Proposal, Rule};
use super::site::counted;
use crate::phase_model::PhaseModel;
use crate::program::Framework;
use crate::simulation::{Edit, Wait, WaitReason};

pub static RULE: Rule = Rule {
    id: "blocking-copies",
    title: "Synchronous copies block the host until the GPU has no work queued",
    help: &[
        "A synchronous copy waits for the work before it, so the host cannot launch ahead. Outside a steady step, the rule \
         needs three such copies. Large copies of pageable memory belong to pageable-copies.",
        "Model: the host does not wait for the copies.",
    ],
    related_report: Some("cuda_gpu_mem_time_sum"),
    propose,
    check_kernel: None,
};

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let is_blocking_copy = |wait: &Wait| {
        let is_pageable = wait.previous_op.is_some_and(|op| is_large_and_pageable(model.kind(op)));
        wait.reason == WaitReason::Copy && !is_sync(model, wait) && !is_pageable
    };
    let (waits, count) = distinct_waits(model, is_blocking_copy);
    let (_, example) = waits.first().filter(|_| count >= MIN_WAITS || model.is_step())?;
    let mut edit = Edit::default();
    removable_waits(model).filter(|(_, wait)| is_blocking_copy(wait)).for_each(|(call, _)| edit.remove_wait(call));
    let fix = match model.program.framework {
        Framework::PyTorch => "Copy from pinned memory with non_blocking=True, or make the tensor on the GPU, once.",
        _ => "Use an asynchronous copy with pinned memory, and wait only where the data is needed.",
    };
    Some(Proposal {
        edit,
        narrower_than: &["cuda-graphs"],
        site: site_of(model, example),
        message: format!("{} the host until the GPU has no work left.", counted(count, "copy blocks", "copies block")),
        fix: fix.to_owned(),
        evidence: vec![("copies", count)],
        ..Proposal::default()
    })
}
