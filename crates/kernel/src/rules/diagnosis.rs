//! Advice for all launches of a report, with its source lines.

use gpuscope_findings::Source;
use gpuscope_model::{Result, Trace};

use super::{Advice, Rulebook};
use crate::source::Modules;
use crate::{Grouping, Launch, group_launches, split_by_work};

#[derive(Clone, Debug)]
pub struct Advised<'l> {
    pub launch: &'l Launch,
    pub advice: Advice,
}

impl Advised<'_> {
    /// Of the first finding.
    pub fn speedup(&self) -> Option<f64> {
        Some(self.advice.findings.first()?.speedup)
    }

    /// In nanoseconds.
    pub fn time_saved(&self) -> Option<f64> {
        Some(self.advice.findings.first()?.saving() * self.launch.duration()?)
    }
}

/// Whether findings can name lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lines {
    Known,
    /// The kernel was compiled without them.
    NotCompiled,
    /// The report lacks the kernel's code.
    NotCollected,
}

/// The launches of one kernel and shape that do the same work.
#[derive(Clone, Debug)]
pub struct Diagnosis<'l> {
    /// By duration.
    pub launches: Vec<Advised<'l>>,
    /// `None` if there is nothing to place.
    pub lines: Option<Lines>,
}

impl<'l> Diagnosis<'l> {
    /// The launch with the median duration.
    pub fn typical(&self) -> &Advised<'l> {
        &self.launches[(self.launches.len() - 1) / 2]
    }

    pub fn time_saved(&self) -> f64 {
        self.launches.iter().filter_map(Advised::time_saved).fold(0.0, |total, saved| total + saved)
    }

    fn has_findings(&self) -> bool {
        self.launches.iter().any(|advised| !advised.advice.findings.is_empty())
    }
}

/// Those that save the most time come first.
pub fn diagnose<'l>(trace: &dyn Trace, launches: &'l [Launch], rules: &mut Rulebook) -> Result<Vec<Diagnosis<'l>>> {
    let groups = group_launches(launches, Grouping::Kernel).into_iter().flat_map(split_by_work);
    let mut advise = |launch| Advised { launch, advice: rules.advise(launch) };
    let mut diagnoses = Vec::from_iter(
        groups.map(|group| Diagnosis { launches: group.into_iter().map(&mut advise).collect(), lines: None }),
    );

    // The counts of each instruction are most of a report, so one launch stands for its group.
    let wanted = diagnoses.iter().filter(|diagnosis| diagnosis.has_findings());
    let mut typical = Vec::from_iter(wanted.map(|diagnosis| diagnosis.typical().launch.clone()));
    let modules = Modules::load(trace, &mut typical)?;
    for (diagnosis, launch) in diagnoses.iter_mut().filter(|diagnosis| diagnosis.has_findings()).zip(&typical) {
        let listing = modules.listing(launch);
        diagnosis.lines = Some(match listing.has_lines() {
            true => Lines::Known,
            false if listing.instructions.is_empty() => Lines::NotCollected,
            false => Lines::NotCompiled,
        });
        let advice = diagnosis.launches.iter_mut().map(|advised| &mut advised.advice);
        for (finding, locator) in advice.flat_map(|advice| advice.findings.iter_mut().zip(&advice.locators)) {
            finding.source = locator.find(&listing).map(|line| {
                let file = modules.file(launch, &line.path).map(String::from_utf8_lossy);
                let text = file
                    .and_then(|file| Some(file.lines().nth((line.line as usize).checked_sub(1)?)?.trim().to_owned()));
                Source { line: line.clone(), text }
            });
        }
    }
    diagnoses.sort_by(|a, b| b.time_saved().total_cmp(&a.time_saved()));
    Ok(diagnoses)
}
