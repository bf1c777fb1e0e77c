//! The timeline rule `late-rank`.

use gpuscope_stats::readable::time;

use super::rule::{Proposal, Rule};
use super::site::counted;
use crate::ops::GpuState;
use crate::phase_model::PhaseModel;
use crate::simulation::Edit;

pub static RULE: Rule = Rule {
    id: "late-rank",
    title: "Collectives wait for one GPU",
    help: &[
        "A collective cannot finish before its last rank arrives. The rule names a GPU in the trace that causes over 60% of \
         that waiting.",
        "Model: the other GPUs do not wait for that one, and it keeps their pace.",
    ],
    related_report: None,
    propose,
    check_kernel: None,
};

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let (totals, context) = (model.totals, model.context);
    let (last, waited) = totals.late_lanes.iter().max_by(|a, b| a.1.time.total_cmp(&b.1.time))?;
    // Ranks that take turns at being last have no straggler among them.
    if waited.time <= 0.6 * totals.late_lanes.values().map(|amount| amount.time).sum::<f64>() {
        return None;
    }
    let mut edit = Edit::default();
    edit.match_other_lanes(*last);
    for at in model.ops_where(|kind| kind.state() == GpuState::Communication) {
        let op = &model.schedule.ops[at];
        let wait =
            context.collective_waits.of(&context.lanes[op.lane], model.traced(at)).filter(|(lane, _)| lane == last);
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
