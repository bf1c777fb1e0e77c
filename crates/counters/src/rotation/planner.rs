//! Finds the loops in the timeline, and decides when to pause it and which launches to measure then.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gpuscope_cubin::KernelNames;
use gpuscope_record::{PmSamplingLock, ProcessGpu, RecentWork, WorkItem, lock, procfs};
use gpuscope_select::LaunchFilter;
use gpuscope_wire::counters::SkipReason;
use gpuscope_wire::rotation::{LaunchSignature, Unmeasurable};
use gpuscope_wire::{ControlPage, RunStage};
use rustc_hash::FxHashSet;

use super::launch_groups::LaunchGroups;
use super::outcomes::{Attempt, GroupOutcomes};
use super::rerun_list::RerunList;
use super::windows::PlannedWindow;
use crate::Pacing;
use crate::problem::CounterProblem;

/// The shortest time between two analyses of the timeline.
const MIN_ANALYSIS_INTERVAL: Duration = Duration::from_millis(100);
/// The analyses take at most one part in this many of the time.
const ANALYSIS_SHARE: u32 = 50;
/// The shares of the kernels' time below which a pause, and a window in a pause, are not worthwhile.
const MIN_PAUSE_GAIN: f64 = 0.03;
const MIN_WINDOW_GAIN: f64 = 0.01;
/// A group in a steady loop is planned once it has this many launches.
const MIN_REPETITIONS: usize = 3;
/// How long the timeline goes on after a loop has been measured, if the run is to end then.
const LAST_STEPS_TIME: Duration = Duration::from_secs(1);
/// How long a run that is due to end waits for its last records.
const LAST_RECORDS_TIMEOUT: Duration = Duration::from_millis(300);
/// How long such a run then waits for a launch, at which the requested checkpoint can take place.
const LAST_CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(5);

/// The launcher's side of rotation, which plans the windows of launches to measure.
pub struct RotationPlanner {
    pub rerun_list: Mutex<RerunList>,
    pub(super) control: Arc<ControlPage>,
    pub(super) recent_work: Arc<Mutex<RecentWork>>,
    pub(super) pm_sampling_lock: PmSamplingLock,
    pub(super) pacing: Option<Pacing>,
    /// It is held while a checkpoint is served.
    pub(super) serving: Mutex<()>,
    devices: Vec<u32>,
    /// The outcomes so far. The lock is held throughout a pause.
    pub(super) outcomes: Mutex<GroupOutcomes>,
    next_analysis: Mutex<Instant>,
    due_since: Mutex<Option<Instant>>,
    /// Since when a steady loop has had nothing left to measure.
    measured_since: Mutex<Option<Instant>>,
}

impl RotationPlanner {
    pub fn new(
        control: Arc<ControlPage>,
        recent_work: Arc<Mutex<RecentWork>>,
        pm_sampling_lock: PmSamplingLock,
        pacing: Option<Pacing>,
        filter: LaunchFilter,
    ) -> Self {
        Self {
            rerun_list: Mutex::default(),
            control,
            recent_work,
            pm_sampling_lock,
            pacing,
            devices: filter.devices.clone(),
            outcomes: Mutex::new(GroupOutcomes::new(filter)),
            next_analysis: Mutex::new(Instant::now()),
            due_since: Mutex::default(),
            measured_since: Mutex::default(),
            serving: Mutex::default(),
        }
    }

    fn coverage(&self) -> f64 {
        self.pacing.map_or(1.0, |pacing| pacing.coverage)
    }

    fn process_gpus(&self) -> Vec<ProcessGpu> {
        let mut process_gpus = lock(&self.recent_work).process_gpus();
        process_gpus.retain(|(_, device)| self.devices.is_empty() || self.devices.contains(device));
        process_gpus
    }

    fn grouping(&self, outcomes: &mut GroupOutcomes, work: impl FnOnce(&RecentWork) -> Vec<WorkItem>) -> LaunchGroups {
        let work = work(&lock(&self.recent_work));
        let is_up_to_date = self.control.state().is_capturing();
        LaunchGroups::new(work, is_up_to_date, |name| outcomes.eligibility(name, &self.recent_work))
    }

    /// Groups the work since the last pause, and plans windows for it. There are none if a pause is not worthwhile.
    pub(super) fn plan(
        &self,
        outcomes: &mut GroupOutcomes,
        process_gpu: ProcessGpu,
    ) -> (LaunchGroups, Vec<PlannedWindow>) {
        let grouping = self.grouping(outcomes, |work| work.fresh(process_gpu));
        // A collector that looks for loops makes its checkpoint early, so more repetitions are needed to trust a
        // pattern.
        let repeating = grouping.repeating(if self.pacing.is_some() { MIN_REPETITIONS } else { 10 });
        let mut planned = outcomes.plan(&grouping, grouping.covering(&repeating, self.coverage()));
        if self.pacing.is_some() {
            let whole = grouping.time_of(repeating);
            let gain = |planned: &PlannedWindow| grouping.time_of(planned.groups.iter().copied());
            planned.retain(|planned| gain(planned) >= MIN_WINDOW_GAIN * whole);
            let is_worthwhile = planned.iter().map(gain).sum::<f64>() >= MIN_PAUSE_GAIN * whole;
            planned.retain(|_| is_worthwhile);
        }
        (grouping, if self.process_gpus().contains(&process_gpu) { planned } else { Vec::new() })
    }

    /// Notes whether the steady loop has been measured as far as it can be.
    pub(super) fn note_progress(&self, is_measured: bool) {
        let mut since = lock(&self.measured_since);
        *since = is_measured.then(|| since.unwrap_or_else(Instant::now));
    }

    /// Leaves an autotuner's launches unmeasured.
    pub fn exclude_tuning(&self, pid: u32, correlations: RangeInclusive<u32>) {
        lock(&self.recent_work).exclude_also_later(pid, correlations);
    }

    /// Returns whether as many groups have been measured as the filter allows.
    pub fn is_done(&self) -> bool {
        self.outcomes.try_lock().is_ok_and(|outcomes| outcomes.is_full())
    }

    /// Asks for a checkpoint when there is more to measure than a process's own checkpoint found. Returns whether the
    /// run is to end.
    pub fn advance(&self, is_due: bool) -> bool {
        let Some(pacing) = self.pacing else { return is_due };
        let waited = is_due.then(|| {
            self.control.close_window();
            lock(&self.due_since).get_or_insert_with(Instant::now).elapsed()
        });
        let Ok(mut outcomes) = self.outcomes.try_lock() else {
            *lock(&self.due_since) = None;
            return false;
        };
        let began = Instant::now();
        let is_recorded = self.control.windows_used_up();
        if !(is_recorded || pacing.pauses_in_loops)
            || began < *lock(&self.next_analysis)
            || self.control.state().stage != RunStage::Recording
            || waited.is_some_and(|waited| waited < LAST_RECORDS_TIMEOUT)
        {
            return false;
        }
        let is_ready = |process_gpu: &ProcessGpu| {
            let has_new_work = lock(&self.recent_work).take_has_new_steady_work(*process_gpu);
            let (pid, device) = *process_gpu;
            let is_asked = self.control.requested_checkpoint(pid) == Some(device);
            if !procfs::is_running(pid) || !(has_new_work || is_recorded) {
                return is_asked && procfs::is_running(pid);
            }
            let (grouping, planned) = self.plan(&mut outcomes, *process_gpu);
            if !grouping.repeating(MIN_REPETITIONS).is_empty() {
                self.note_progress(planned.is_empty());
            }
            !planned.is_empty()
        };
        let ready = self.process_gpus().into_iter().find(is_ready);
        self.control.request_checkpoint(ready);
        *lock(&self.next_analysis) = began + MIN_ANALYSIS_INTERVAL.max(ANALYSIS_SHARE * began.elapsed());
        let is_measured = lock(&self.measured_since).is_some_and(|since| since.elapsed() > LAST_STEPS_TIME);
        (pacing.ends_when_measured && is_measured)
            || waited.is_some_and(|waited| ready.is_none() || waited > LAST_CHECKPOINT_TIMEOUT)
    }

    /// Calls `each` for every process and GPU, with the groups that are wanted and were not measured, and the last
    /// attempt on each.
    fn for_missing(&self, mut each: impl FnMut(&LaunchGroups, Vec<(usize, Option<Attempt>)>)) {
        let outcomes = &mut *lock(&self.outcomes);
        for process_gpu in self.process_gpus().into_iter().filter(|_| !outcomes.is_full()).collect::<Vec<_>>() {
            let grouping = self.grouping(outcomes, |work| work.all(process_gpu));
            let all = Vec::from_iter(0..grouping.groups.len());
            let wanted = grouping.covering(&all, self.coverage()).iter();
            let attempts = wanted.map(|group| (*group, outcomes.last_attempt(&grouping.groups[*group])));
            each(&grouping, attempts.filter(|(_, attempt)| *attempt != Some(Attempt::Measured)).collect());
        }
    }

    /// Returns how many launches a second run would replay, if one is allowed and needed.
    pub fn prepare_rerun(&self) -> Option<usize> {
        self.pacing.filter(|pacing| pacing.reruns)?;
        let mut rerun_list = lock(&self.rerun_list);
        self.for_missing(|grouping, missing| {
            rerun_list.add(grouping, &Vec::from_iter(missing.into_iter().map(|(group, _)| group)))
        });
        Some(rerun_list.len()).filter(|count| *count > 0).inspect(|_| self.control.set_stage(RunStage::Replaying))
    }

    /// Returns a warning for each reason why kernels were not measured. With pacing there is none for those that did not
    /// repeat often enough, as the diagnosis names them.
    pub fn unmeasured(&self) -> Vec<CounterProblem> {
        const MAX_NAMES: usize = 5;
        let mut by_cause = BTreeMap::<Option<Unmeasurable>, (Vec<String>, FxHashSet<LaunchSignature>)>::new();
        self.for_missing(|grouping, missing| {
            for (group, attempt) in missing {
                let cause = if let Some(Attempt::Unmeasurable(cause)) = attempt { Some(cause) } else { None };
                let (names, signatures) = by_cause.entry(cause).or_default();
                let signature = grouping.groups[group].signature;
                let name = KernelNames::from_symbol(lock(&self.recent_work).symbol(signature.name)).short;
                names.extend((names.len() <= MAX_NAMES && !names.contains(&name)).then_some(name));
                signatures.insert(signature);
            }
        });
        let problems = by_cause.into_iter().filter_map(|(cause, (names, signatures))| {
            let more = if names.len() > MAX_NAMES { " and others" } else { "" };
            let (count, names) = (signatures.len(), names[..names.len().min(MAX_NAMES)].join(", ") + more);
            match cause {
                Some(cause) => Some(CounterProblem::NotRotated { count, names, reason: explain(cause) }),
                None => self.pacing.is_none().then_some(CounterProblem::NotRepeated { count, names }),
            }
        });
        problems.collect()
    }
}

fn explain(cause: Unmeasurable) -> &'static str {
    match cause {
        Unmeasurable::Skipped(SkipReason::Collective) => "their graph has a collective, which waits for other GPUs",
        Unmeasurable::Skipped(SkipReason::WaitsForProgram) => "a launch did not finish while the program was blocked",
        Unmeasurable::Skipped(SkipReason::GraphWasEdited) => {
            "their graph was edited in a way that gpuscope cannot follow, as by disabling a node"
        }
        Unmeasurable::Skipped(_) => "their graph has calls to the host, allocations or work in another context",
        Unmeasurable::GraphHasEvents => "their graph records or waits for events. `gpuscope kernels` can measure them",
        Unmeasurable::GraphCannotBeReplaced => {
            "the nodes of a graph cannot be launched in its place with this driver. `gpuscope kernels` can measure them"
        }
    }
}
