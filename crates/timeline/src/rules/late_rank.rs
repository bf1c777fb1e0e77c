//! The timeline rule `late-rank`.

use gpuscope_stats::readable::time;

use super::rule::{Proposal, Rule};
use super::site::counted;
use crate::job::Job;
use crate::ops::GpuState;
use crate::phase_model::PhaseModel;
use crate::simulation::Edit;

pub static RULE: Rule = Rule {
    id: "late-rank",
    title: "Collectives wait for one GPU",
    help: &[
        "A collective cannot finish before its last rank arrives. The rule names the GPU of the trace's worst straggler, whose own \
         work takes longer than that of its group.",
        "Model: the other GPUs do not wait for that one, and it keeps their pace.",
    ],
    related_report: None,
    propose,
    check_kernel: None,
};

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let (totals, context) = (model.totals, model.context);
    if totals.late_lanes.is_empty() {
        return None;
    }
    let stragglers = &Job::verdict(context, model.program).straggler_lanes;
    let (last, waited) = stragglers.iter().find_map(|lane| totals.late_lanes.get_key_value(lane))?;
    let mut edit = Edit::default();
    edit.match_other_lanes(*last);
    for at in model.ops_where(|kind| kind.state() == GpuState::Communication) {
        let op = &model.schedule.ops[at];
        let wait =
            context.collective_waits.of(&context.lanes[op.lane], &model.traced(at)).filter(|(lane, _)| lane == last);
        wait.into_iter().for_each(|(_, waited)| edit.shorten_op(at, op.duration - waited as f64));
    }
    let lane = &context.lanes[*last];
    let for_each_other = |sum| totals.mean(sum) * totals.lanes as f64 / totals.lanes.saturating_sub(1).max(1) as f64;
    Some(Proposal {
        edit,
        narrower_than: &["communication-overlap"],
        message: format!(
            "GPU {} of process {} comes last to {}, and each other GPU waits {} for it.",
            lane.device,
            lane.process.pid(),
            counted(for_each_other(waited.count), "collective", "collectives"),
            time(for_each_other(waited.time))
        ),
        fix: "Find what that rank does more or slower: compare it with another, using --pid or --device.".to_owned(),
        evidence: vec![
            ("pid", lane.process.pid().into()),
            ("device", lane.device.into()),
            ("waited_ns", for_each_other(waited.time).round()),
        ],
        ..Proposal::default()
    })
}
