//! Decides which of the program's launches are measured, and tracks them until their results arrive.

use std::collections::BTreeMap;

use gpuscope_cubin::KernelNames;
use gpuscope_record::CounterValue;
use gpuscope_select::{LaunchFilter, Selector};
use gpuscope_wire::counters::{
    LaunchCandidate, LaunchDecision, LaunchMeasurement, LaunchResults, MeasurementId, OpenRange, ResumeState,
    SkipReason, Workload,
};
use rustc_hash::FxHashMap;

use super::replay_log::{ReplayLog, ReplayMismatch};
use crate::problem::CounterProblem;
use crate::workload::{short_name_of, symbol_of};

/// A launch that needs no more passes.
pub struct CompletedLaunch {
    pub pid: u32,
    pub candidate: LaunchCandidate,
    pub measurement: Result<LaunchMeasurement, String>,
    /// Values to store in addition to those of the metric evaluator.
    pub values: Vec<(String, CounterValue)>,
}

/// Applies the launch filters across all processes, and matches launches across the runs of an application replay.
pub struct LaunchSelector {
    /// The only process to measure, if there is one.
    pub only_pid: Option<u32>,
    /// The number of launches that have reached the filters.
    pub candidate_count: u64,
    pub mismatch: Option<ReplayMismatch>,
    filter: LaunchFilter,
    selector: Selector,
    /// The demangled names, by symbol. Demangling is slow, and a program launches few kernels many times.
    names: FxHashMap<String, KernelNames>,
    next_id: MeasurementId,
    /// The launches that were selected in this run and have no results yet.
    in_flight: BTreeMap<MeasurementId, (u32, LaunchCandidate)>,
    skipped: BTreeMap<(String, SkipReason), u64>,
    /// The log of an application replay, or `None` if the program runs once.
    replay_log: Option<ReplayLog>,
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

fn explain(skip_reason: SkipReason) -> &'static str {
    match skip_reason {
        SkipReason::Collective => "a collective waits for other GPUs, and would hang if it ran alone",
        SkipReason::WaitsForProgram => "an earlier launch of it did not finish while the program was blocked",
        SkipReason::DuringCapture => "a graph was being captured, and measuring would have broken that",
        SkipReason::GraphCannotBeCopied => {
            "its graph has allocation or conditional nodes, or the driver is from before CUDA 12.3; use \
             --graph-profiling graph --replay-mode application"
        }
        SkipReason::GraphWasEdited => {
            "its graph was edited in a way that gpuscope cannot follow; use --graph-profiling graph"
        }
        SkipReason::GraphHasSideEffects => {
            "its graph has side effects that cannot be undone, such as a host node; use --graph-profiling graph \
             --replay-mode application"
        }
    }
}

impl LaunchSelector {
    pub fn new(filter: LaunchFilter, replays_program: bool) -> Self {
        Self {
            only_pid: None,
            candidate_count: 0,
            mismatch: None,
            selector: Selector::new(filter.clone()),
            filter,
            names: FxHashMap::default(),
            next_id: 0,
            in_flight: BTreeMap::new(),
            skipped: BTreeMap::new(),
            replay_log: replays_program.then(ReplayLog::default),
        }
    }

    /// Returns whether these open ranges pass the NVTX filters.
    pub fn matches_ranges(&self, ranges: &[OpenRange]) -> bool {
        self.filter.admits_ranges(&for_selector(ranges))
    }

    pub fn admits_process(&self, pid: u32) -> bool {
        self.only_pid.is_none_or(|only| only == pid)
    }

    /// Decides whether to measure a launch.
    pub fn decide(&mut self, pid: u32, candidate: LaunchCandidate) -> LaunchDecision {
        if self.selector.is_done() || self.mismatch.is_some() || !self.admits_process(pid) {
            return LaunchDecision::SkipAll;
        }
        self.candidate_count += 1;
        let mangled = symbol_of(&candidate.workload);
        let names = self.names.entry(mangled.to_owned()).or_insert_with(|| KernelNames::from_symbol(mangled));
        let (grid, block, shared_memory) = match candidate.workload {
            Workload::Kernel { grid, block, dynamic_shared_memory, .. } => (grid, block, dynamic_shared_memory.into()),
            Workload::Graph | Workload::Range => Default::default(),
        };
        let launch = gpuscope_select::FilterInput {
            function: &names.short,
            demangled: &names.demangled,
            mangled,
            device: Some(candidate.origin.device),
            context: candidate.origin.context,
            stream: candidate.origin.stream,
            grid,
            block,
            shared_memory,
            ranges: &for_selector(&candidate.ranges),
        };
        match candidate.skip_reason {
            None if self.selector.admits(&launch) => return self.select(pid, candidate),
            Some(skip_reason) if self.selector.matches_without_counting(&launch) => {
                *self.skipped.entry((names.short.clone(), skip_reason)).or_default() += 1;
            }
            _ => {}
        }
        if self.selector.is_done_with(&launch) { LaunchDecision::SkipKernel } else { LaunchDecision::Skip }
    }

    fn select(&mut self, pid: u32, candidate: LaunchCandidate) -> LaunchDecision {
        let fresh = self.next_id;
        self.next_id = fresh.wrapping_add(1);
        let admitted =
            self.replay_log.as_mut().map_or(Ok(Some(fresh)), |replay_log| replay_log.admit(pid, &candidate, fresh));
        let Some(id) = self.unless_mismatched(admitted).flatten() else { return LaunchDecision::Skip };
        self.in_flight.insert(id, (pid, candidate));
        LaunchDecision::Measure(id)
    }

    fn unless_mismatched<T>(&mut self, result: Result<T, ReplayMismatch>) -> Option<T> {
        result.map_err(|mismatch| self.mismatch.get_or_insert(mismatch)).ok()
    }

    /// Returns the name of a launch that is about to be measured, and its counts from earlier runs. Returns `None` if
    /// it must not be measured.
    pub fn begin(&mut self, id: MeasurementId) -> Option<(String, Option<ResumeState>)> {
        let resumed = self.replay_log.as_ref().map_or(Ok(None), |replay_log| replay_log.resume(id));
        let resume = self.unless_mismatched(resumed)?;
        Some((short_name_of(&self.in_flight.get(&id)?.1.workload), resume))
    }

    /// Forgets a launch that cannot be measured after all, and returns its name.
    pub fn decline(&mut self, id: MeasurementId) -> Option<String> {
        self.in_flight.remove(&id).map(|(_, candidate)| short_name_of(&candidate.workload))
    }

    /// Takes the results of one lease, and returns the launches that are complete with them.
    pub fn end(&mut self, launches: LaunchResults, counts: Option<&[u8]>, passes: u32) -> Vec<CompletedLaunch> {
        let candidates: Vec<_> = launches.iter().map(|(id, _)| self.in_flight.remove(id)).collect();
        let complete = match &mut self.replay_log {
            Some(replay_log) => replay_log.add_pass(launches, counts, passes),
            None => Ok(Some(launches)),
        };
        let complete = self.unless_mismatched(complete).flatten().unwrap_or_default().into_iter().zip(candidates);
        complete
            .filter_map(|((_, measurement), in_flight)| {
                in_flight.map(|(pid, candidate)| CompletedLaunch { pid, candidate, measurement, values: Vec::new() })
            })
            .collect()
    }

    /// Returns whether all launches that are wanted of this run have been measured.
    pub fn is_done(&self) -> bool {
        (self.selector.is_done() && self.in_flight.is_empty()) || self.mismatch.is_some()
    }

    /// Returns a warning for each kind of launch that the run which has just ended did not measure.
    pub fn unmeasured(&mut self) -> Vec<CounterProblem> {
        let skipped = std::mem::take(&mut self.skipped);
        let lost = std::mem::take(&mut self.in_flight);
        if self.replay_log.as_ref().is_some_and(|replay_log| replay_log.run() > 0) {
            return Vec::new();
        }
        let skipped = skipped.into_iter().map(|((name, skip_reason), count)| CounterProblem::Skipped {
            name,
            count,
            reason: explain(skip_reason),
        });
        let cause = "its process ended or failed first; --launches-per-replay 1 measures up to a failure";
        let lost = lost.into_values().map(|(_, candidate)| CounterProblem::NotMeasured {
            what: short_name_of(&candidate.workload),
            cause: cause.into(),
        });
        skipped.chain(lost).collect()
    }

    pub fn has_passes_left(&self) -> bool {
        self.replay_log.as_ref().is_some_and(ReplayLog::has_passes_left)
    }

    /// Returns the index of the next run and the total number of runs, if another is needed.
    pub fn next_run(&mut self) -> Option<(u32, u32)> {
        self.selector = Selector::new(self.filter.clone());
        let replay_log = self.replay_log.as_mut().filter(|_| self.mismatch.is_none())?;
        let next = replay_log.next_run().map(|runs| runs.map(|runs| (replay_log.run(), runs)));
        self.unless_mismatched(next).flatten()
    }
}
