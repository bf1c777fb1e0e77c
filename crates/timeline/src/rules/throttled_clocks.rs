//! The timeline rule `throttled-clocks`.

use gpuscope_stats::gpu_metrics::SampledMetric;

use super::rule::{EstimatedSaving, Rule};
use crate::totals::PhaseTotals;

pub static RULE: Rule = Rule {
    id: "throttled-clocks",
    title: "The SMs run below their highest clock",
    help: &[
        "The rule needs GPU metrics, and applies under 90% of the highest clock. An idle GPU lowers its clock by \
         design, so only one that computes for over 80% of the time is judged.",
        "Model: compute speeds up in proportion to the clock.",
    ],
    related_report: None,
    check_phase,
    check_kernel: None,
};

fn check_phase(totals: &PhaseTotals) -> Option<EstimatedSaving> {
    let clock = totals.means.get(SampledMetric::Clock)?;
    let peak = totals.peak_clock;
    let reasons = [(SampledMetric::PowerThrottling, "The power limit"), (SampledMetric::ThermalThrottling, "Heat")];
    let reasons = reasons.into_iter().filter_map(|(metric, cause)| {
        let share = totals.means.get(metric).filter(|share| *share >= 5.0)?;
        Some(format!(" {cause} holds them down for {share:.0}% of the time."))
    });
    (totals.share(totals.times.compute()) > 0.8 && clock < 0.9 * peak).then(|| EstimatedSaving {
        time: totals.times.compute() * (1.0 - clock / peak),
        message: format!("The SMs run at {clock:.0} MHz, and can run at {peak:.0}.{}", String::from_iter(reasons)),
        fix: "See nvidia-smi -q -d PERFORMANCE for the reason: the power limit, cooling, or clocks that were set.",
        evidence: vec![("clock_mhz", clock.round()), ("peak_mhz", peak.round())],
    })
}
