//! Finds the loops in the timeline, and decides when to pause it and which launches to measure then.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gpuscope_cubin::KernelNames;
use gpuscope_record::{PmSamplingLock, ProcessGpu, RecentWork, WorkItem, lock, procfs};
use gpuscope_select::LaunchFilter;
use gpuscope_wire::{ControlPage, RunStage};

use super::launch_groups::LaunchGroups;
use super::outcomes::GroupOutcomes;
use super::rerun_list::RerunList;
use super::windows::PlannedWindow;
use crate::Pacing;
use crate::problem::CounterProblem;

/// The shortest time between two analyses of the timeline.
const MIN_ANALYSIS_INTERVAL: Duration = Duration::from_millis(100);
/// The analyses take at most one part in this many of the time.
const ANALYSIS_SHARE: u32 = 50;
/// The share of the kernels' time below which another pause is not worthwhile.
const MIN_GAIN: f64 = 0.01;
/// A loop whose operators were described is recorded for this many more steps, or this many times the time to settle.
const MIN_TIMED_STEPS: usize = 12;
const MAX_SETTLE_FACTOR: u32 = 4;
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
    pacing: Option<Pacing>,
    devices: Vec<u32>,
    /// The outcomes so far. The lock is held throughout a pause.
    pub(super) outcomes: Mutex<GroupOutcomes>,
    next_analysis: Mutex<Instant>,
    due_since: Mutex<Option<Instant>>,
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
        LaunchGroups::new(work, |name| outcomes.eligibility(name, &self.recent_work))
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
        let repeating = grouping.repeating(if self.pacing.is_some() { 3 } else { 10 });
        let planned = outcomes.plan(&grouping, grouping.covering(&repeating, self.coverage()));
        let gain = grouping.time_of(planned.iter().flat_map(|planned| planned.groups.iter().copied()));
        let is_worthwhile = self.pacing.is_none() || gain >= MIN_GAIN * grouping.time_of(repeating);
        (grouping, if is_worthwhile && self.process_gpus().contains(&process_gpu) { planned } else { Vec::new() })
    }

    /// Whether a loop has run for long enough since its operators were described, as only those steps are timed.
    fn has_timed_steps(&self, outcomes: &mut GroupOutcomes, process_gpu: ProcessGpu, settle: Duration) -> bool {
        let Some(work) = lock(&self.recent_work).undisturbed(process_gpu) else { return true };
        let grouping = self.grouping(outcomes, |_| work);
        let repeating = grouping.repeating(3);
        let span = Duration::from_nanos(repeating.iter().map(|group| grouping.span_of(*group)).max().unwrap_or(0));
        // The kernel that is launched least often is most likely launched once in a step.
        let launches = |group: &usize| grouping.indices[&grouping.groups[*group].signature].len();
        let steps = repeating.iter().map(launches).min().unwrap_or(0);
        span >= settle && (steps >= MIN_TIMED_STEPS || span >= MAX_SETTLE_FACTOR * settle)
    }

    /// Returns whether as many groups have been measured as the filter allows.
    pub fn is_done(&self) -> bool {
        self.outcomes.try_lock().is_ok_and(|outcomes| outcomes.is_full())
    }

    /// Asks for a checkpoint when there is something to measure. Returns whether a run that is due to end may do so.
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
        let settle = if self.control.windows_used_up() { Some(Duration::ZERO) } else { pacing.settle };
        let Some(settle) = settle.filter(|_| began >= *lock(&self.next_analysis)) else { return false };
        if self.control.state().stage != RunStage::Recording
            || waited.is_some_and(|waited| waited < LAST_RECORDS_TIMEOUT)
        {
            return false;
        }
        let is_ready = |process_gpu: &ProcessGpu| {
            let has_new_work = lock(&self.recent_work).take_has_new_work(*process_gpu);
            let (pid, device) = *process_gpu;
            let is_asked = self.control.requested_checkpoint(pid) == Some(device);
            if !procfs::is_running(pid) || !(has_new_work || settle.is_zero()) {
                return is_asked && procfs::is_running(pid);
            }
            let (grouping, planned) = self.plan(&mut outcomes, *process_gpu);
            let mut groups = planned.iter().flat_map(|planned| &planned.groups);
            groups.any(|group| u128::from(grouping.span_of(*group)) >= settle.as_nanos())
                && (settle.is_zero() || self.has_timed_steps(&mut outcomes, *process_gpu, settle))
        };
        let ready = self.process_gpus().into_iter().find(is_ready);
        self.control.request_checkpoint(ready);
        *lock(&self.next_analysis) = began + MIN_ANALYSIS_INTERVAL.max(ANALYSIS_SHARE * began.elapsed());
        waited.is_some_and(|waited| ready.is_none() || waited > LAST_CHECKPOINT_TIMEOUT)
    }

    /// Calls `each` for every process and GPU, with the groups that are wanted and were not measured.
    fn for_missing(&self, mut each: impl FnMut(&LaunchGroups, Vec<usize>)) {
        let outcomes = &mut *lock(&self.outcomes);
        for process_gpu in self.process_gpus().into_iter().filter(|_| !outcomes.is_full()).collect::<Vec<_>>() {
            let grouping = self.grouping(outcomes, |work| work.all(process_gpu));
            let all = Vec::from_iter(0..grouping.groups.len());
            let wanted = grouping.covering(&all, self.coverage()).iter().copied();
            each(&grouping, wanted.filter(|group| !outcomes.is_measured(&grouping.groups[*group])).collect());
        }
    }

    /// Returns how many launches a second run would replay, if one is allowed and needed.
    pub fn prepare_rerun(&self) -> Option<usize> {
        self.pacing.filter(|pacing| pacing.reruns)?;
        let mut rerun_list = lock(&self.rerun_list);
        self.for_missing(|grouping, missing| rerun_list.add(grouping, &missing));
        Some(rerun_list.len()).filter(|count| *count > 0).inspect(|_| self.control.set_stage(RunStage::Replaying))
    }

    /// Returns a warning about the kernels that did not repeat often enough. With pacing there is none, as the
    /// diagnosis names them.
    pub fn unmeasured(&self) -> Option<CounterProblem> {
        const MAX_NAMES: usize = 5;
        let mut names = Vec::new();
        let mut signatures = BTreeSet::new();
        self.for_missing(|grouping, missing| {
            for signature in missing.into_iter().map(|group| grouping.groups[group].signature) {
                let name = KernelNames::from_symbol(lock(&self.recent_work).symbol(signature.name)).short;
                names.extend((!names.contains(&name)).then_some(name));
                signatures.insert((signature.name, signature.grid, signature.block));
            }
        });
        let more = if names.len() > MAX_NAMES { " and others" } else { "" };
        names.truncate(MAX_NAMES);
        let is_told = self.pacing.is_none() && !names.is_empty();
        is_told.then(|| CounterProblem::NotRepeated { count: signatures.len(), names: names.join(", ") + more })
    }
}
