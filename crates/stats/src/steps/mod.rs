//! Finds the loops of a run, and their steps, from the repetition of its GPU work. docs/steps.md has the method.

mod annotations;
mod content;
mod cut;
mod host_calls;
mod lane;
mod period;
mod search;
mod selection;
mod sequence;
mod serving;
mod set_apart;
mod timing;

use std::cell::RefCell;
use std::ops::Range;

pub use annotations::PROFILER_STEP;
pub use host_calls::{HostCalls, NotableCall};
use lane::{Evidence, TimedLoop};
pub use selection::{SelectedSteps, StepSelector};
use sequence::{Alphabet, Sequence};
pub use serving::{ServingBatch, ServingKind};
pub use timing::busy_time;

use crate::cuda::GpuLanes;
use crate::nvtx::NvtxRanges;
use crate::{Result, View};

/// The most loops that a run is said to have.
const MAX_LOOPS: usize = 64;

/// The loops of a run, and the stretches that are set apart from them.
#[derive(Debug, Default)]
pub struct Loops {
    /// The main loop comes first. Each has at least one steady step.
    pub loops: Vec<Loop>,
    /// By lane and then by time. Those of one lane do not overlap, and hold no pause.
    pub set_apart: Vec<SetApart>,
    /// The calls that can explain a slow step.
    pub calls: HostCalls,
}

/// A loop, which several lanes may run.
#[derive(Clone, Debug)]
pub struct Loop {
    /// The name of the ranges around its steps, with `#` for each number, or else such as `loop 1`.
    pub name: String,
    /// The steps of all its lanes, by lane and then by time.
    pub steps: Vec<LoopStep>,
}

/// One step of a loop in one lane.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoopStep {
    /// An index into [`GpuLanes::lanes`].
    pub lane: usize,
    /// The step's position among those of its loop and lane, from 0.
    pub index: usize,
    /// The lane's ops that the step launched. There is at least one.
    pub ops: Range<usize>,
    /// When the GPU finished the step before, so the host's time before a step's first launch is a part of the step.
    pub start: i64,
    /// When the GPU finished this step. The next one starts here, unless other work lies between the two.
    pub end: i64,
    /// It is false for a step that warms up, is cut off, or overlaps a pause, a description or anything set apart.
    pub is_steady: bool,
    /// The batch of an inference server's step.
    pub batch: Option<ServingBatch>,
}

/// Why a stretch of a run is set apart from the steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SetApartKind {
    /// All else before the first steady step, with the steps that warm up.
    StartUp,
    Evaluation,
    Checkpoint,
    Autotuning,
    Compilation,
    GraphCapture,
}

/// A stretch of a lane's time that is no steady step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SetApart {
    pub kind: SetApartKind,
    pub lane: usize,
    pub start: i64,
    pub end: i64,
}

impl SetApartKind {
    pub const ALL: [Self; 6] =
        [Self::StartUp, Self::Evaluation, Self::Checkpoint, Self::Autotuning, Self::Compilation, Self::GraphCapture];

    pub fn label(self) -> &'static str {
        match self {
            Self::StartUp => "start-up",
            Self::Evaluation => "evaluation",
            Self::Checkpoint => "checkpoint",
            Self::Autotuning => "autotuning",
            Self::Compilation => "compilation",
            Self::GraphCapture => "graph capture",
        }
    }
}

impl LoopStep {
    pub fn duration(&self) -> i64 {
        self.end.saturating_sub(self.start)
    }
}

impl Loop {
    pub fn steady_steps(&self) -> impl Iterator<Item = &LoopStep> + Clone {
        self.steps.iter().filter(|step| step.is_steady)
    }
}

impl Loops {
    /// Finds the loops of a view. Under a filter of steps, those steps are the only loop.
    pub fn find(view: &View, lanes: &GpuLanes, ranges: &NvtxRanges) -> Result<Self> {
        if lanes.lanes.is_empty() {
            return Ok(Self::default());
        }
        if let Some(selected) = view.filter().steps.as_ref().and_then(|steps| steps.to_loop(lanes)) {
            let loops = Vec::from_iter(Some(selected).filter(|selected| selected.steady_steps().next().is_some()));
            return Ok(Self { loops, set_apart: Vec::new(), calls: HostCalls::load(view)? });
        }
        let evidence = Evidence::load(view, ranges)?;
        let mut alphabet = Alphabet::load(view, lanes)?;
        let launches = Vec::from_iter(lanes.lanes.iter().map(|lane| alphabet.spell(lane)));
        let counts = RefCell::new(vec![0; alphabet.len()]);
        let (mut found, mut set_apart) = (Vec::new(), Vec::new());
        for (lane, launches) in launches.into_iter().enumerate() {
            let sequence = Sequence::new(&lanes.lanes[lane], &alphabet, launches, &counts);
            let (loops, stretches) = evidence.examine(&sequence, lanes, lane);
            found.extend(loops);
            set_apart.extend(stretches.into_iter().map(|(kind, start, end)| SetApart { kind, lane, start, end }));
        }
        Ok(Self { loops: join_lanes(found), set_apart, calls: evidence.calls })
    }

    /// The loop that a diagnosis describes: that of training if there is one, and else the one with the most time.
    pub fn main(&self) -> Option<&Loop> {
        self.loops.first()
    }
}

/// Joins the loops that different lanes run together, and orders them by importance. `found` is sorted by lane.
fn join_lanes(found: Vec<TimedLoop>) -> Vec<Loop> {
    let step_time =
        |found: &TimedLoop| median(found.steps.iter().filter(|step| step.is_steady).map(LoopStep::duration));
    let mut groups = Vec::<(i64, Vec<TimedLoop>)>::new();
    for own in found.into_iter().filter(|found| found.steps.iter().any(|step| step.is_steady)) {
        let time = step_time(&own);
        let is_same = |(other_time, group): &&mut (i64, Vec<TimedLoop>)| {
            let (first, last) = (&group[0], &group[group.len() - 1]);
            let shared = own.classes.iter().filter(|class| first.classes.binary_search(class).is_ok()).count();
            // The stages of a pipeline run different kernels at the same pace.
            let keeps_pace = time.abs_diff(*other_time) <= time.unsigned_abs() / 10;
            last.steps[0].lane != own.steps[0].lane
                && own.name == first.name
                && (own.name.is_some() || keeps_pace || 4 * shared >= 3 * own.classes.len().max(first.classes.len()))
        };
        if let Some((_, group)) = groups.iter_mut().find(is_same) {
            group.push(own);
        } else if groups.len() < MAX_LOOPS {
            groups.push((time, vec![own]));
        }
    }
    let importance = |group: &[TimedLoop]| group.iter().map(TimedLoop::importance).sum::<f64>() as u64;
    groups.sort_by_cached_key(|(_, group)| std::cmp::Reverse(importance(group)));
    let named = groups.into_iter().enumerate().map(|(index, (_, group))| Loop {
        name: group[0].name.clone().unwrap_or_else(|| format!("loop {}", index + 1)),
        steps: group.into_iter().flat_map(|found| found.steps).collect(),
    });
    named.collect()
}

/// The lower median, or zero if there are no values.
fn median(values: impl Iterator<Item = i64>) -> i64 {
    let mut values = Vec::from_iter(values);
    let middle = values.len().saturating_sub(1) / 2;
    if values.is_empty() { 0 } else { *values.select_nth_unstable(middle).1 }
}
