//! The timeline rule `allocations`.

use gpuscope_stats::readable::time;

use super::needless_syncs::{removable_waits, site_of};
use super::rule::{Proposal, Rule};
use super::site::counted;
use crate::ops::GpuState;
use crate::phase_model::PhaseModel;
use crate::program::Framework;
use crate::simulation::{Edit, WaitReason};

pub static RULE: Rule = Rule {
    id: "allocations",
    title: "The GPU is idle while memory is allocated or freed",
    help: &[
        "Calls that allocate, free, register or map memory block the thread that launches the work.",
        "Model: those calls disappear.",
    ],
    related_report: Some("cuda_api_sum"),
    propose,
    check_kernel: None,
};

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let calls = &model.schedule.calls;
    let waits = Vec::from_iter(removable_waits(model).filter(|(_, wait)| wait.reason == WaitReason::Allocation));
    let (_, longest) = waits.iter().max_by_key(|(_, wait)| wait.traced.map(|call| call.end - call.start))?;
    let mut edit = Edit::default();
    waits.iter().for_each(|(call, _)| edit.remove_wait(*call));
    let count = waits.iter().map(|(call, _)| calls[*call].weight).sum();
    let idle = model.totals.mean(model.totals.times[GpuState::Allocating]);
    let fix = match model.program.framework {
        Framework::PyTorch if model.is_step() => {
            "Keep torch.cuda.empty_cache() out of the loop. If sizes vary or memory is nearly full, set \
             PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
        }
        _ => "Allocate once and reuse the buffers, or take them from a pool with cudaMallocAsync.",
    };
    Some(Proposal {
        edit,
        site: site_of(model, longest),
        message: format!(
            "The GPU is idle for {} during {} memory.",
            time(idle),
            counted(count, "call that allocates or frees", "calls that allocate or free")
        ),
        fix: fix.to_owned(),
        evidence: vec![("allocating_ns", idle.round()), ("calls", count)],
        ..Proposal::default()
    })
}
