//! The timeline rule `communication-overlap`.

use gpuscope_stats::readable::time;

use super::rule::{Proposal, Rule};
use crate::job::Job;
use crate::ops::GpuState;
use crate::phase_model::PhaseModel;
use crate::simulation::{Edit, WaitReason};

pub static RULE: Rule = Rule {
    id: "communication-overlap",
    title: "Communication runs with no kernel beside it",
    help: &[
        "Collective kernels, MPI calls and collectives of gloo are exposed where no compute kernel runs at the same time.",
        "Model: the collectives move to a stream that nothing waits for, and MPI calls overlap compute, as far as there is \
         compute. A collective that mostly waits for a late rank stays as it is.",
    ],
    related_report: None,
    propose,
    check_kernel: None,
};

const GENERAL_FIX: &str = "Start each collective as soon as its data is ready, on its own stream, and wait for it late. If this \
                           rank only waits for a slower one, look at that.";

/// Makes the edit after which communication overlaps compute.
pub fn hide_communication(model: &PhaseModel) -> Edit {
    let mut edit = Edit::default();
    for at in model.ops_where(|kind| kind.state() == GpuState::Communication) {
        let (op, context) = (&model.schedule.ops[at], model.context);
        let waited =
            context.collective_waits.of(&context.lanes[op.lane], &model.traced(at)).map_or(0, |(_, waited)| waited);
        if waited as f64 <= op.duration / 2.0 {
            edit.detach_op(at);
        }
    }
    let times = &model.totals.times;
    let left = (1.0 - times.compute() / times[GpuState::Communication].max(1.0)).max(0.0);
    let of_mpi = model.schedule.waits().filter(|(_, wait)| wait.reason == WaitReason::Communication);
    of_mpi.for_each(|(call, _)| edit.shorten_call(call, left * model.schedule.calls[call].cost));
    edit
}

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let exposed = Some(model.totals.mean(model.totals.times[GpuState::Communication])).filter(|time| *time > 0.0)?;
    Some(Proposal {
        edit: hide_communication(model),
        message: format!("Communication runs for {} with no kernel beside it.", time(exposed)),
        fix: Job::verdict(model.context, model.program).communication_fix.unwrap_or(GENERAL_FIX).to_owned(),
        evidence: vec![("exposed_ns", exposed.round())],
        ..Proposal::default()
    })
}
