//! The launcher's side of rotation: it finds the loops in the timeline, and plans what to measure in them.

mod observations;
mod positions;
mod shortlist;
mod spread;
mod survey;
mod talk;
mod tally;
mod windows;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gpuscope_cubin::KernelNames;
use gpuscope_select::Filter;
use gpuscope_wire::{ControlPage, RunStage};
use observations::LaneId;
pub(crate) use observations::{Observations, Seen};
use shortlist::Shortlist;
use survey::Survey;
use tally::Tally;
use windows::Planned;

use super::lock;
use crate::gpu_metrics::CountersInUse;
use crate::{Problem, procfs};

/// Looks at the timeline are this far apart, and take at most a fiftieth of the time.
const LOOK_INTERVAL: (Duration, u32) = (Duration::from_millis(100), 50);
/// A share of the time that is not worth another pause.
const SLACK: f64 = 0.01;
/// How long a run that is due to end waits for its last records, and then for a launch.
const PATIENCE_AT_END: (Duration, Duration) = (Duration::from_millis(300), Duration::from_secs(5));

/// When to rotate, where the collector does not look for loops by itself.
#[derive(Clone, Copy, Debug)]
pub struct Pacing {
    /// The share of the kernels' time that is to be measured.
    pub coverage: f64,
    /// How long a loop runs undisturbed first. `None` waits until the run is due to end.
    pub settle: Option<Duration>,
    /// Run the program again, and replay the kernels that rotation did not get.
    pub reruns: bool,
}

pub struct Rotator {
    pub shortlist: Mutex<Shortlist>,
    control: Arc<ControlPage>,
    observations: Arc<Mutex<Observations>>,
    counters_in_use: CountersInUse,
    pacing: Option<Pacing>,
    devices: Vec<u32>,
    /// Held throughout a pause.
    tally: Mutex<Tally>,
    next_look: Mutex<Instant>,
    due_since: Mutex<Option<Instant>>,
}

impl Rotator {
    pub(super) fn new(
        control: Arc<ControlPage>,
        observations: Arc<Mutex<Observations>>,
        counters_in_use: CountersInUse,
        pacing: Option<Pacing>,
        filter: Filter,
    ) -> Self {
        let (devices, tally, next_look) = (filter.devices.clone(), Tally::new(filter).into(), Instant::now().into());
        let (shortlist, due_since) = Default::default();
        Self { shortlist, control, observations, counters_in_use, pacing, devices, tally, next_look, due_since }
    }

    fn coverage(&self) -> f64 {
        self.pacing.map_or(1.0, |pacing| pacing.coverage)
    }

    fn lanes(&self) -> Vec<LaneId> {
        let mut lanes = lock(&self.observations).lanes();
        lanes.retain(|(_, device)| self.devices.is_empty() || self.devices.contains(device));
        lanes
    }

    fn survey(&self, tally: &mut Tally, work: impl FnOnce(&Observations) -> Vec<Seen>) -> Survey {
        let work = work(&lock(&self.observations));
        Survey::new(work, |name| tally.standing(name, &self.observations))
    }

    fn plan(&self, tally: &mut Tally, lane: LaneId) -> (Survey, Vec<Planned>) {
        let survey = self.survey(tally, |seen| seen.fresh(lane));
        // A collector that looks for loops comes early, when a pattern is not yet sure.
        let repeating = survey.repeating(if self.pacing.is_some() { 3 } else { 10 });
        let planned = tally.plan(&survey, survey.covering(&repeating, self.coverage()));
        let gain = survey.time_of(planned.iter().flat_map(|planned| planned.groups.iter().copied()));
        let is_worthwhile = self.pacing.is_none() || gain >= SLACK * survey.time_of(repeating);
        (survey, if is_worthwhile && self.lanes().contains(&lane) { planned } else { Vec::new() })
    }

    pub fn is_done(&self) -> bool {
        self.tally.try_lock().is_ok_and(|tally| tally.is_full())
    }

    /// Asks for a checkpoint when there is something to measure. Returns whether a run that is due to end may do so.
    pub fn advance(&self, is_due: bool) -> bool {
        let Some(pacing) = self.pacing else { return is_due };
        let waited = is_due.then(|| {
            self.control.close_window();
            lock(&self.due_since).get_or_insert_with(Instant::now).elapsed()
        });
        let Ok(mut tally) = self.tally.try_lock() else {
            *lock(&self.due_since) = None;
            return false;
        };
        let (began, settle) =
            (Instant::now(), if self.control.windows_used_up() { Some(Duration::ZERO) } else { pacing.settle });
        let Some(settle) = settle.filter(|_| began >= *lock(&self.next_look)) else { return false };
        if self.control.state().stage != RunStage::Recording || waited.is_some_and(|waited| waited < PATIENCE_AT_END.0)
        {
            return false;
        }
        let is_ready = |lane: &LaneId| {
            let has_news = lock(&self.observations).take_news(*lane);
            let is_asked = self.control.requested_checkpoint(lane.0) == Some(lane.1);
            if !procfs::is_running(lane.0) || !(has_news || settle.is_zero()) {
                return is_asked && procfs::is_running(lane.0);
            }
            let (survey, planned) = self.plan(&mut tally, *lane);
            let mut groups = planned.iter().flat_map(|planned| &planned.groups);
            groups.any(|group| u128::from(survey.span_of(*group)) >= settle.as_nanos())
        };
        let ready = self.lanes().into_iter().find(is_ready);
        self.control.request_checkpoint(ready);
        *lock(&self.next_look) = began + LOOK_INTERVAL.0.max(LOOK_INTERVAL.1 * began.elapsed());
        waited.is_some_and(|waited| ready.is_none() || waited > PATIENCE_AT_END.1)
    }

    /// Calls `each` with the groups of each lane that are wanted and were not measured.
    fn for_missing(&self, mut each: impl FnMut(&Survey, Vec<usize>)) {
        let tally = &mut *lock(&self.tally);
        for lane in self.lanes().into_iter().filter(|_| !tally.is_full()).collect::<Vec<_>>() {
            let survey = self.survey(tally, |seen| seen.all(lane));
            let all = Vec::from_iter(0..survey.groups.len());
            let wanted = survey.covering(&all, self.coverage()).iter().copied();
            each(&survey, wanted.filter(|group| !tally.is_measured(&survey.groups[*group])).collect());
        }
    }

    /// Returns how many launches a second run would replay, if one is allowed and needed.
    pub fn prepare_rerun(&self) -> Option<usize> {
        self.pacing.filter(|pacing| pacing.reruns)?;
        let mut shortlist = lock(&self.shortlist);
        self.for_missing(|survey, missing| shortlist.add(survey, &missing));
        Some(shortlist.len()).filter(|count| *count > 0).inspect(|_| self.control.set_stage(RunStage::Replaying))
    }

    /// With pacing, the diagnosis says it better.
    pub fn omissions(&self) -> Option<Problem> {
        const MOST_NAMED: usize = 5;
        let (mut names, mut signatures) = (Vec::new(), BTreeSet::new());
        self.for_missing(|survey, missing| {
            for signature in missing.into_iter().map(|group| survey.groups[group].signature) {
                let name = KernelNames::from_symbol(lock(&self.observations).symbol(signature.name)).short;
                names.extend((!names.contains(&name)).then_some(name));
                signatures.insert((signature.name, signature.grid, signature.block));
            }
        });
        let more = if names.len() > MOST_NAMED { " and others" } else { "" };
        names.truncate(MOST_NAMED);
        let is_told = self.pacing.is_none() && !names.is_empty();
        is_told.then(|| Problem::NotRepeated { count: signatures.len(), names: names.join(", ") + more })
    }
}
