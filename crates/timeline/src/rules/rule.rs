//! What a timeline rule declares, and what it returns.

use gpuscope_findings::Finding;

use super::site::Site;
use crate::context::AnalysisContext;
use crate::ops::OpKind;
use crate::phase_model::PhaseModel;
use crate::simulation::Edit;
use crate::totals::CountAndTime;

/// The launches of one kernel and shape over the whole run.
pub struct KernelLaunches<'k> {
    pub kind: &'k OpKind<'k>,
    pub amount: CountAndTime,
    /// The share of their time in which other kernels ran beside them.
    pub concurrent_share: f64,
    pub context: &'k AnalysisContext<'k>,
}

/// A check that returns the share of the launches' time that a fix would save, with the text of its finding.
type KernelCheck = fn(&KernelLaunches) -> Option<(f64, Proposal)>;

/// A rule that looks for one cause of slowness in a timeline.
pub struct Rule {
    pub id: &'static str,
    /// One line that says what the rule finds.
    pub title: &'static str,
    /// The paragraphs of its help. The last starts with `Model:`, and says how the fix changes the simulation.
    pub help: &'static [&'static str],
    /// The statistics report that shows the events behind a finding. Without one, the timeline shows them.
    pub related_report: Option<&'static str>,
    pub(crate) propose: fn(&PhaseModel) -> Option<Proposal>,
    /// The check for the launches of one kernel and shape, if the rule applies to single kernels too.
    pub(super) check_kernel: Option<KernelCheck>,
}

/// A fix that a rule proposes. The simulation decides what it gains, and whether it becomes a finding.
#[derive(Default)]
pub struct Proposal {
    pub edit: Edit,
    /// The nanoseconds that the fix saves for each step outside the simulated one.
    pub outside_ns: f64,
    /// The rule whose fix must be made first.
    pub needs: Option<&'static str>,
    /// The rules whose fixes take a greater effort, and would also hide some of this cause.
    pub narrower_than: &'static [&'static str],
    pub site: Site,
    pub message: String,
    pub fix: String,
    pub evidence: Vec<(&'static str, f64)>,
}

impl Proposal {
    /// Makes a finding that still lacks its estimates.
    pub(crate) fn into_finding(self, rule: &Rule) -> Finding {
        let Site { operator, shapes, module, source, library_source } = self.site;
        Finding {
            rule: rule.id.to_owned(),
            message: self.message,
            fix: self.fix,
            evidence: self
                .evidence
                .into_iter()
                .map(|(name, value)| (name.to_owned(), (100.0 * value).round() / 100.0))
                .collect(),
            operator,
            shapes,
            module,
            source,
            library_source,
            ..Finding::default()
        }
    }
}

/// Returns the count and the time of some kernels, as the evidence of a finding.
pub(super) fn kernel_evidence(kernels: CountAndTime) -> Vec<(&'static str, f64)> {
    vec![("kernels", kernels.count), ("kernel_ns", kernels.time.round())]
}
