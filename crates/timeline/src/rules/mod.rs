//! The timeline rules. Each is one file with its help text, and one line in the list below.

mod kernel_savings;
mod rule;

use gpuscope_findings::Finding;
pub use rule::Rule;

use crate::context::AnalysisContext;
use crate::ops::OpKind;
use crate::totals::{CountAndTime, PhaseTotals};

macro_rules! rules {
    ($($name:ident,)+) => {
        $(mod $name;)+

        /// All timeline rules, in the order in which they are listed. It also orders findings that save the same time.
        pub static ALL: &[&Rule] = &[$(&$name::RULE),+];
    };
}

rules! {
    cuda_graphs,
    needless_syncs,
    allocations,
    host_work,
    pageable_copies,
    blocking_copies,
    copy_overlap,
    page_faults,
    late_rank,
    communication_overlap,
    fusion,
    no_tensor_cores,
    small_grid,
    throttled_clocks,
}

/// Returns the rule with this id.
pub fn find(id: &str) -> Option<&'static Rule> {
    ALL.iter().copied().find(|rule| rule.id == id)
}

/// Runs all rules on a phase.
pub(crate) fn check_phase(totals: &PhaseTotals) -> Vec<Finding> {
    let rules = ALL.iter().filter(|_| !totals.context.lanes.is_empty());
    ranked(rules.filter_map(|rule| (rule.check_phase)(totals)?.into_finding(rule, totals.times.total(), totals.lanes)))
}

/// Runs the rules that apply to the launches of one kernel and shape.
pub(crate) fn check_kernel(kind: &OpKind, launches: CountAndTime, context: &AnalysisContext) -> Vec<Finding> {
    ranked(
        ALL.iter().filter_map(|rule| rule.check_kernel?(kind, launches, context)?.into_finding(rule, launches.time, 1)),
    )
}

/// Sorts findings by the time that they would save, the most first.
fn ranked(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let mut findings = Vec::from_iter(findings);
    findings.sort_by(|a, b| b.at_stake_ns.total_cmp(&a.at_stake_ns));
    findings
}
