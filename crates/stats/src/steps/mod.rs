//! Finds the loops of a run, and their steps, from the repetition of its GPU work. docs/steps.md has the method.

mod annotations;
mod content;
mod cut;
mod frames;
mod host_calls;
mod lane;
mod period;
mod search;
mod selected;
mod selection;
mod sequence;
mod serving;
mod set_apart;
mod step;
mod timing;

use std::sync::Mutex;

pub use annotations::PROFILER_STEP;
pub use host_calls::{HostCalls, NotableCall};
use lane::{StepHints, TimedLoop};
pub use period::MAX_LAYERS;
pub use selected::SelectedSteps;
pub use selection::StepSelector;
use sequence::{Sequence, SymbolTable};
pub use serving::{ServingBatch, ServingKind};
use step::median;
pub use step::{Loop, LoopStep, SetApart, SetApartKind};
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
        let evidence = StepHints::load(view, ranges)?;
        let mut symbol_table = SymbolTable::load(view, lanes)?;
        let launches = Vec::from_iter(lanes.lanes.iter().map(|lane| symbol_table.spell(lane)));
        let counts = Mutex::new(vec![0; symbol_table.len()]);
        let (mut found, mut set_apart) = (Vec::new(), Vec::new());
        for (lane, launches) in launches.into_iter().enumerate() {
            let sequence = Sequence::new(&lanes.lanes[lane], &symbol_table, launches, &counts);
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
