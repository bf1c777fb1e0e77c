//! What a timeline rule declares, and what it returns.

use gpuscope_findings::Finding;

use crate::context::AnalysisContext;
use crate::ops::OpKind;
use crate::totals::{CountAndTime, PhaseTotals};

/// A smaller share of the wall time is lost in the noise between runs.
const MIN_SAVED_SHARE: f64 = 0.03;
/// No fix takes away all of the time.
const MAX_SAVED_SHARE: f64 = 0.99;

type KernelCheck = fn(&OpKind, CountAndTime, &AnalysisContext) -> Option<EstimatedSaving>;

/// A rule that looks for one cause of slowness in a timeline.
pub struct Rule {
    pub id: &'static str,
    /// One line that says what the rule finds.
    pub title: &'static str,
    /// The paragraphs of its help. The last starts with `Model:`, and says how the saving is estimated.
    pub help: &'static [&'static str],
    /// The statistics report that shows the events behind a finding. Without one, the timeline shows them.
    pub related_report: Option<&'static str>,
    pub(super) check_phase: fn(&PhaseTotals) -> Option<EstimatedSaving>,
    /// The check for the launches of one kernel and shape, if the rule applies to single kernels too.
    pub(super) check_kernel: Option<KernelCheck>,
}

/// The time that a fix would save, with the text and the evidence of its finding.
pub(super) struct EstimatedSaving {
    /// The saving in nanoseconds, summed over all lanes.
    pub time: f64,
    pub message: String,
    pub fix: &'static str,
    pub evidence: Vec<(&'static str, f64)>,
}

impl EstimatedSaving {
    /// Makes a finding, unless the saving is too small a part of `whole`. Both times are sums over `lanes` lanes.
    pub fn into_finding(self, rule: &Rule, whole: f64, lanes: usize) -> Option<Finding> {
        let share = (self.time / whole.max(1.0)).min(MAX_SAVED_SHARE);
        (self.time / whole.max(1.0) >= MIN_SAVED_SHARE).then(|| Finding {
            rule: rule.id.to_owned(),
            speedup: (100.0 / (1.0 - share)).round() / 100.0,
            at_stake_ns: (share * whole / lanes as f64).round(),
            message: self.message,
            fix: self.fix.to_owned(),
            evidence: self.evidence.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
            ..Finding::default()
        })
    }
}
