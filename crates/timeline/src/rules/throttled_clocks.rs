//! The timeline rule `throttled-clocks`.

use super::rule::{Proposal, Rule};
use crate::clocks::LowClock;
use crate::ops::GpuState;
use crate::phase_model::PhaseModel;
use crate::simulation::Edit;

pub static RULE: Rule = Rule {
    id: "throttled-clocks",
    title: "The SMs run below their highest clock",
    help: &[
        "The rule needs GPU metrics, and applies under 90% of the highest clock, on a GPU that computes for over 80% of the \
         time. A GPU at its power limit is working as designed, so the verdict states that, and it is no finding.",
        "Model: kernels speed up in proportion to the clock.",
    ],
    related_report: None,
    propose,
    check_kernel: None,
};

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let LowClock { mhz, peak_mhz, heat_percent, .. } =
        LowClock::of(model.totals).filter(|clock| !clock.is_at_power_limit)?;
    let mut edit = Edit::default();
    for op in model.ops_where(|kind| kind.state() == GpuState::Compute) {
        edit.shorten_op(op, model.schedule.ops[op].duration * mhz / peak_mhz);
    }
    let heat =
        heat_percent.map(|share| format!(" Heat holds them down for {share:.0}% of the time.")).unwrap_or_default();
    Some(Proposal {
        edit,
        message: format!("The SMs run at {mhz:.0} MHz, and can run at {peak_mhz:.0}.{heat}"),
        fix: "See nvidia-smi -q -d PERFORMANCE for the reason: cooling, or clocks that were set.".to_owned(),
        evidence: vec![("clock_mhz", mhz.round()), ("peak_mhz", peak_mhz.round())],
        ..Proposal::default()
    })
}
