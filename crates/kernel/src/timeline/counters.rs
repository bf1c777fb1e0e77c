//! Joins the kernels of a timeline to their counters, where one file has both.

use gpuscope_model::is_other_work;
use gpuscope_model::tables::rotation;
use serde::Serialize;

use super::findings::{Finding, ranked};
use super::{Analysis, Bound, Kernel};
use crate::Rotated;
use crate::rules::{self, Advised, Diagnosis};

#[derive(Clone, Debug, Serialize)]
pub struct Counters {
    /// Its id in `kernels -i`.
    pub launch: u32,
    /// With the GPU to itself.
    pub isolated_ns: Option<f64>,
    pub verdict: String,
    /// `None` if one launch was replayed.
    pub rotation: Option<Rotated>,
}

impl Analysis {
    /// The share of the kernels' time whose counters matter.
    pub const COVERAGE: f64 = 0.95;

    /// Gives each kernel that was measured the advice on it, weighted by its time in the run.
    pub fn add_counters(&mut self, diagnoses: &[Diagnosis]) {
        for advised in diagnoses.iter().flat_map(|diagnosis| &diagnosis.launches) {
            let launch = advised.launch;
            let undisturbed = launch.metrics.number(rotation::UNDISTURBED);
            let expected = undisturbed.or(launch.duration()).unwrap_or(0.0) as i64;
            let is_same = |kernel: &&mut Kernel| {
                (kernel.mangled_name.as_ref(), Some(kernel.grid), Some(kernel.block))
                    == (Some(&launch.row.mangled_name), launch.grid(), launch.block())
            };
            let nearest =
                self.kernels.iter_mut().filter(is_same).min_by_key(|kernel| kernel.duration_ns.abs_diff(expected));
            // The timeline may know as one group what was measured as two.
            let is_better =
                |kernel: &&mut Kernel| kernel.counters.is_none() || !is_other_work(kernel.duration_ns, expected);
            nearest.filter(is_better).into_iter().for_each(|kernel| kernel.adopt(advised));
        }
    }

    /// The fewest that cover [`COVERAGE`](Self::COVERAGE) of the kernels' time.
    pub fn main_kernels(&self) -> &[Kernel] {
        let mut covered = 0.0;
        let is_needed = |kernel: &&Kernel| {
            covered += kernel.share;
            covered - kernel.share < Self::COVERAGE
        };
        &self.kernels[..self.kernels.iter().take_while(is_needed).count()]
    }
}

impl Kernel {
    fn adopt(&mut self, Advised { launch, advice }: &Advised) {
        let (isolated_ns, rotation) = (launch.duration(), Rotated::of(launch));
        self.counters = Some(Counters { launch: launch.row.launch, isolated_ns, verdict: advice.verdict(), rotation });
        if rotation.is_some_and(|rotation| rotation.work_varies) {
            return;
        }
        self.bound = match advice.bound {
            rules::Bound::Memory => Bound::Memory,
            rules::Bound::Compute => Bound::Compute,
            rules::Bound::Latency => Bound::Latency,
            rules::Bound::Unknown => return,
        };
        // What a timeline guesses gives way to the same rule on counters.
        self.findings.retain(|finding| advice.unchecked.values().flatten().any(|rule| *rule == finding.rule));
        let weighted = advice.findings.iter().map(|finding| Finding {
            rule: finding.rule.clone().into(),
            speedup: (100.0 * finding.estimate.speedup).round() / 100.0,
            at_stake_ns: (finding.saving() * self.total_ns).round(),
            message: finding.message.clone(),
            fix: finding.fix.clone().into(),
            evidence: finding.evidence.iter().map(|(metric, value)| (metric.clone().into(), *value)).collect(),
            source: finding.source.clone(),
        });
        self.findings = Vec::from_iter(weighted.chain(ranked(self.findings.drain(..))));
    }
}
