//! What could make a phase faster. Each rule gives the time at stake, by the model in its comment.

mod copies;
mod idle;
mod kernels;

use std::borrow::Cow;
use std::collections::BTreeMap;

pub(super) use kernels::of_kernel;
use serde::Serialize;

use super::tally::Tally;
use crate::rules::Source;

/// Of the wall time. Less is lost in the noise between runs.
const WORTHWHILE: f64 = 0.03;
/// No fix takes away all of the time.
const MOST_AT_STAKE: f64 = 0.99;

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub rule: Cow<'static, str>,
    pub speedup: f64,
    pub at_stake_ns: f64,
    pub message: String,
    pub fix: Cow<'static, str>,
    pub evidence: BTreeMap<Cow<'static, str>, f64>,
    /// Only from counters.
    pub source: Option<Source>,
}

/// What a rule returns. Its time is a sum over the lanes.
struct Stake {
    time: f64,
    message: String,
    fix: &'static str,
    evidence: Vec<(&'static str, f64)>,
}

type Rule = fn(&Tally) -> Option<Stake>;

const RULES: [(&str, Rule); 14] = [
    ("cuda-graphs", idle::cuda_graphs),
    ("needless-syncs", idle::needless_syncs),
    ("allocations", idle::allocations),
    ("host-work", idle::host_work),
    ("pageable-copies", copies::pageable),
    ("blocking-copies", copies::blocking),
    ("copy-overlap", copies::overlap),
    ("page-faults", copies::page_faults),
    ("late-rank", copies::late_rank),
    ("communication-overlap", copies::communication_overlap),
    ("fusion", kernels::fusion),
    ("no-tensor-cores", kernels::off_tensor_cores),
    ("small-grid", kernels::small_grids),
    ("throttled-clocks", kernels::throttled_clocks),
];

impl Stake {
    /// `whole` is the time that it is a part of, and `lanes` what both are sums over.
    fn finding(self, rule: &'static str, whole: f64, lanes: usize) -> Option<Finding> {
        let share = (self.time / whole.max(1.0)).min(MOST_AT_STAKE);
        (self.time / whole.max(1.0) >= WORTHWHILE).then(|| Finding {
            rule: rule.into(),
            speedup: (100.0 / (1.0 - share)).round() / 100.0,
            at_stake_ns: (share * whole / lanes as f64).round(),
            message: self.message,
            fix: self.fix.into(),
            evidence: self.evidence.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            source: None,
        })
    }
}

pub(super) fn ranked(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let mut findings = Vec::from_iter(findings);
    findings.sort_by(|a, b| b.at_stake_ns.total_cmp(&a.at_stake_ns));
    findings
}

pub(super) fn of_phase(tally: &Tally) -> Vec<Finding> {
    let rules = RULES.iter().filter(|_| !tally.scene.lanes.is_empty());
    ranked(rules.filter_map(|(id, rule)| rule(tally)?.finding(id, tally.times.total(), tally.lanes)))
}
