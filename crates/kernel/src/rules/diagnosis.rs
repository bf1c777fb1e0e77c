//! Runs the rules on all launches of a report, and finds the source line of each finding.

use gpuscope_findings::Source;
use gpuscope_model::{Result, Trace};

use super::owner::owners;
use super::{Advice, KernelRules};
use crate::source::Modules;
use crate::{Grouping, Launch, group_launches, split_by_work};

/// A launch, with the result of running the rules on it.
#[derive(Clone, Debug)]
pub struct LaunchAdvice<'l> {
    pub launch: &'l Launch,
    pub advice: Advice,
}

impl LaunchAdvice<'_> {
    /// Returns the estimated speed-up of the top finding.
    pub fn speedup(&self) -> Option<f64> {
        Some(self.advice.findings.first()?.speedup)
    }

    /// Returns the nanoseconds that the fix of the top finding would save.
    pub fn time_saved(&self) -> Option<f64> {
        Some(self.advice.findings.first()?.saving() * self.launch.duration()?)
    }
}

/// Whether source line information is available for a kernel's findings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineInfoStatus {
    Known,
    /// The kernel was compiled without line information.
    NotCompiled,
    /// The report lacks the kernel's code.
    NotCollected,
}

/// The advice for a group of launches that have the same kernel, launch configuration and amount of work.
#[derive(Clone, Debug)]
pub struct Diagnosis<'l> {
    /// The launches, sorted by duration.
    pub launches: Vec<LaunchAdvice<'l>>,
    /// Whether line information is available. It is `None` if there are no findings, or if a library has none.
    pub lines: Option<LineInfoStatus>,
}

impl<'l> Diagnosis<'l> {
    /// Returns the launch with the median duration.
    pub fn typical(&self) -> &LaunchAdvice<'l> {
        &self.launches[(self.launches.len() - 1) / 2]
    }

    /// Returns the nanoseconds that the top findings would save, summed over the launches.
    pub fn time_saved(&self) -> f64 {
        self.launches.iter().filter_map(LaunchAdvice::time_saved).fold(0.0, |total, saved| total + saved)
    }

    fn has_findings(&self) -> bool {
        self.launches.iter().any(|advised| !advised.advice.findings.is_empty())
    }
}

/// Groups the launches and runs the rules on each. The groups with the largest estimated saving come first.
pub fn diagnose<'l>(trace: &dyn Trace, launches: &'l [Launch], rules: &mut KernelRules) -> Result<Vec<Diagnosis<'l>>> {
    let groups = Vec::from_iter(group_launches(launches, Grouping::Kernel).into_iter().flat_map(split_by_work));
    let owners = owners(trace, &Vec::from_iter(groups.iter().map(|group| group[0])))?;
    let mut diagnoses = Vec::from_iter(groups.into_iter().zip(owners).map(|(group, owner)| {
        let advise = |launch| LaunchAdvice { launch, advice: rules.advise(launch, &owner) };
        Diagnosis { launches: group.into_iter().map(advise).collect(), lines: None }
    }));

    // Per-instruction counts are most of a report's size, so they are loaded only for each group's median launch.
    let wanted = diagnoses.iter().filter(|diagnosis| diagnosis.has_findings());
    let mut typical = Vec::from_iter(wanted.map(|diagnosis| diagnosis.typical().launch.clone()));
    let modules = Modules::load(trace, &mut typical)?;
    for (diagnosis, launch) in diagnoses.iter_mut().filter(|diagnosis| diagnosis.has_findings()).zip(&typical) {
        let listing = modules.listing(launch);
        diagnosis.lines = match listing.has_lines() {
            true => Some(LineInfoStatus::Known),
            false if diagnosis.typical().advice.owner.is_library() => None,
            false if listing.instructions.is_empty() => Some(LineInfoStatus::NotCollected),
            false => Some(LineInfoStatus::NotCompiled),
        };
        let advice = diagnosis.launches.iter_mut().map(|advised| &mut advised.advice);
        for (finding, locator) in advice.flat_map(|advice| advice.findings.iter_mut().zip(&advice.locators)) {
            finding.source = locator.find(&listing).map(|line| {
                let file = modules.file(launch, &line.path).map(String::from_utf8_lossy);
                let text = file
                    .and_then(|file| Some(file.lines().nth((line.line as usize).checked_sub(1)?)?.trim().to_owned()));
                Source::new(line.clone(), text)
            });
        }
    }
    diagnoses.sort_by(|a, b| b.time_saved().total_cmp(&a.time_saved()));
    Ok(diagnoses)
}
