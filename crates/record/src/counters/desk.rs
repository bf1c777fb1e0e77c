//! Decides which of the launches that the program offers are measured.

use std::collections::BTreeMap;

use gpuscope_cubin::KernelNames;
use gpuscope_select::{Candidate, Filter, Selector};
use gpuscope_wire::counters::{
    LaunchCandidate, LaunchDecision, LaunchMeasurement, LaunchResults, MeasurementId, OpenRange, ResumeState,
    SkipReason, Workload,
};
use rustc_hash::FxHashMap;

use super::ledger::{Ledger, Mismatch};
use super::{Value, name_of, short_name_of};
use crate::Problem;

/// A launch that needs no more passes.
pub struct Complete {
    pub pid: u32,
    pub offer: LaunchCandidate,
    pub reading: Result<LaunchMeasurement, String>,
    /// Beside those that the meter gives.
    pub values: Vec<(String, Value)>,
}

pub struct Desk {
    /// The only process to measure, if there is one.
    pub only_pid: Option<u32>,
    pub offered: u64,
    pub mismatch: Option<Mismatch>,
    filter: Filter,
    selector: Selector,
    /// Demangling is slow, and a program launches few kernels many times.
    names: FxHashMap<String, KernelNames>,
    next_ticket: MeasurementId,
    /// Launches that were taken in this run, and have not come back.
    taken: BTreeMap<MeasurementId, (u32, LaunchCandidate)>,
    skipped: BTreeMap<(String, SkipReason), u64>,
    /// `None` if the program runs once.
    ledger: Option<Ledger>,
}

fn for_selector(ranges: &[OpenRange]) -> Vec<gpuscope_select::OpenRange<'_>> {
    let ranges = ranges.iter();
    ranges
        .map(|range| gpuscope_select::OpenRange {
            domain: range.domain.as_deref(),
            name: &range.name,
            is_pushed: range.id.is_none(),
        })
        .collect()
}

fn explain(obstacle: SkipReason) -> &'static str {
    match obstacle {
        SkipReason::Collective => "a collective waits for other GPUs, and would hang if it ran alone",
        SkipReason::WaitsForProgram => "an earlier launch of it did not finish while the program was held",
        SkipReason::DuringCapture => "a graph was being captured, and measuring would have broken that",
        SkipReason::GraphCannotBeCopied => {
            "it allocates memory or has conditions; use --graph-profiling graph --replay-mode application"
        }
        SkipReason::GraphWasEdited => "its graph was changed after it was instantiated; use --graph-profiling graph",
        SkipReason::GraphHasSideEffects => {
            "its graph does what cannot be undone, such as calling the host; use --graph-profiling graph --replay-mode \
             application"
        }
    }
}

impl Desk {
    pub fn new(filter: Filter, replays_program: bool) -> Self {
        Self {
            only_pid: None,
            offered: 0,
            mismatch: None,
            selector: Selector::new(filter.clone()),
            filter,
            names: FxHashMap::default(),
            next_ticket: 0,
            taken: BTreeMap::new(),
            skipped: BTreeMap::new(),
            ledger: replays_program.then(Ledger::default),
        }
    }

    pub fn holds(&self, ranges: &[OpenRange]) -> bool {
        self.filter.admits_ranges(&for_selector(ranges))
    }

    pub fn admits_process(&self, pid: u32) -> bool {
        self.only_pid.is_none_or(|only| only == pid)
    }

    pub fn judge(&mut self, pid: u32, offer: LaunchCandidate) -> LaunchDecision {
        if self.selector.is_done() || self.mismatch.is_some() || !self.admits_process(pid) {
            return LaunchDecision::SkipAll;
        }
        self.offered += 1;
        let mangled = name_of(&offer.workload);
        let names = self.names.entry(mangled.to_owned()).or_insert_with(|| KernelNames::from_symbol(mangled));
        let (grid, block, shared_memory) = match offer.workload {
            Workload::Kernel { grid, block, dynamic_shared_memory, .. } => (grid, block, dynamic_shared_memory.into()),
            Workload::Graph | Workload::Range => Default::default(),
        };
        let launch = Candidate {
            function: &names.short,
            demangled: &names.demangled,
            mangled,
            device: Some(offer.origin.device),
            context: offer.origin.context,
            stream: offer.origin.stream,
            grid,
            block,
            shared_memory,
            ranges: &for_selector(&offer.ranges),
        };
        match offer.skip_reason {
            None if self.selector.admits(&launch) => return self.take(pid, offer),
            Some(obstacle) if self.selector.would_want(&launch) => {
                *self.skipped.entry((names.short.clone(), obstacle)).or_default() += 1;
            }
            _ => {}
        }
        if self.selector.is_done_with(&launch) { LaunchDecision::SkipKernel } else { LaunchDecision::Skip }
    }

    fn take(&mut self, pid: u32, offer: LaunchCandidate) -> LaunchDecision {
        let fresh = self.next_ticket;
        self.next_ticket = fresh.wrapping_add(1);
        let admitted = self.ledger.as_mut().map_or(Ok(Some(fresh)), |ledger| ledger.admit(pid, &offer, fresh));
        let Some(ticket) = self.unless_mismatched(admitted).flatten() else { return LaunchDecision::Skip };
        self.taken.insert(ticket, (pid, offer));
        LaunchDecision::Measure(ticket)
    }

    fn unless_mismatched<T>(&mut self, result: Result<T, Mismatch>) -> Option<T> {
        result.map_err(|mismatch| self.mismatch.get_or_insert(mismatch)).ok()
    }

    /// The name of a launch that is about to be measured, and what earlier runs have of it. `None` if it must not be.
    pub fn begin(&mut self, ticket: MeasurementId) -> Option<(String, Option<ResumeState>)> {
        let resumed = self.ledger.as_ref().map_or(Ok(None), |ledger| ledger.resume(ticket));
        let resume = self.unless_mismatched(resumed)?;
        Some((short_name_of(&self.taken.get(&ticket)?.1.workload), resume))
    }

    /// Forgets a launch that cannot be measured after all, and gives its name.
    pub fn decline(&mut self, ticket: MeasurementId) -> Option<String> {
        self.taken.remove(&ticket).map(|(_, offer)| short_name_of(&offer.workload))
    }

    /// Takes what one turn has measured, and gives the launches that are complete with it.
    pub fn end(&mut self, launches: LaunchResults, counts: Option<&[u8]>, passes: u32) -> Vec<Complete> {
        let offers: Vec<_> = launches.iter().map(|(ticket, _)| self.taken.remove(ticket)).collect();
        let complete = match &mut self.ledger {
            Some(ledger) => ledger.add_pass(launches, counts, passes),
            None => Ok(Some(launches)),
        };
        let complete = self.unless_mismatched(complete).flatten().unwrap_or_default().into_iter().zip(offers);
        complete
            .filter_map(|((_, reading), taken)| {
                taken.map(|(pid, offer)| Complete { pid, offer, reading, values: Vec::new() })
            })
            .collect()
    }

    /// Whether all that is wanted of this run has been measured.
    pub fn is_done(&self) -> bool {
        (self.selector.is_done() && self.taken.is_empty()) || self.mismatch.is_some()
    }

    /// What the run that has just ended left out.
    pub fn omissions(&mut self) -> Vec<Problem> {
        let (skipped, lost) = (std::mem::take(&mut self.skipped), std::mem::take(&mut self.taken));
        if self.ledger.as_ref().is_some_and(|ledger| ledger.run() > 0) {
            return Vec::new();
        }
        let skipped = skipped.into_iter().map(|((name, obstacle), count)| Problem::Skipped {
            name,
            count,
            reason: explain(obstacle),
        });
        let cause = "its process ended or failed first";
        let lost = lost
            .into_values()
            .map(|(_, offer)| Problem::NotMeasured { what: short_name_of(&offer.workload), cause: cause.into() });
        skipped.chain(lost).collect()
    }

    pub fn has_passes_left(&self) -> bool {
        self.ledger.as_ref().is_some_and(Ledger::has_passes_left)
    }

    /// The number of the next run and how many there are in all, if another is needed.
    pub fn next_run(&mut self) -> Option<(u32, u32)> {
        self.selector = Selector::new(self.filter.clone());
        let ledger = self.ledger.as_mut().filter(|_| self.mismatch.is_none())?;
        let next = ledger.next_run().map(|runs| runs.map(|runs| (ledger.run(), runs)));
        self.unless_mismatched(next).flatten()
    }
}
