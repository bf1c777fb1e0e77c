//! Picks steps of a loop, to filter by.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::Arc;

use gpuscope_model::Trace;

use super::Loops;
use super::selected::{SelectedSteps, Windows};
use super::step::{Loop, LoopStep};
use crate::cuda::{GpuLane, GpuLanes};
use crate::nvtx::NvtxRanges;
use crate::{Error, Result, TimeWindow, View, ViewFilter};

/// A choice among the steps of the main loop: `steady`, `N`, `FIRST-LAST` or `FIRST-`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StepSelector {
    Steady,
    Numbers(RangeInclusive<usize>),
}

impl FromStr for StepSelector {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("steady") {
            return Ok(Self::Steady);
        }
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let last = if last.trim().is_empty() { Some(usize::MAX) } else { last.trim().parse().ok() };
        let numbers = first.trim().parse().ok().zip(last).filter(|(first, last)| first <= last);
        let problem =
            || format!("'{text}' selects no steps; write steady, a number such as 3, or a range such as 3-7 or 3-");
        numbers.map(|(first, last)| Self::Numbers(first..=last)).ok_or_else(problem)
    }
}

impl StepSelector {
    /// Narrows a filter to some of the steps that are found under it.
    pub fn narrow(&self, trace: &dyn Trace, filter: ViewFilter) -> Result<ViewFilter> {
        let view = View::new(trace, filter.clone());
        let lanes = GpuLanes::load(&view)?;
        let loops = Loops::find(&view, &lanes, &NvtxRanges::load(&view)?)?;
        let no_loop =
            || Error::NoSuchSteps("the trace has no steps to filter by, as its GPU work does not repeat".into());
        let main = loops.main().ok_or_else(no_loop)?;
        let selected = SelectedSteps::new(&lanes, main, |step| match self {
            Self::Steady => step.is_steady,
            Self::Numbers(numbers) => numbers.contains(&step.index),
        });
        if selected.lanes.is_empty() {
            let last = main.steps.iter().map(|step| step.index).max().unwrap_or(0);
            return Err(Error::NoSuchSteps(format!("there is no such step; the main loop has the steps 0 to {last}")));
        }
        Ok(ViewFilter { window: selected.span_within(filter.window), steps: Some(Arc::new(selected)), ..filter })
    }
}

/// When the host turned to the op at `index`. That is when the GPU did, at `gpu_time`, unless the host ran ahead.
fn host_boundary(lane: &GpuLane, index: usize, gpu_time: i64) -> i64 {
    let earliest = lane.ops.before(index).map_or(i64::MIN, |op| op.returned);
    gpu_time.max(earliest).min(lane.ops.get(index).map_or(i64::MAX, |op| op.called))
}

impl SelectedSteps {
    /// Selects the steps of a loop for which `keeps` is true.
    pub fn new(lanes: &GpuLanes, of_loop: &Loop, keeps: impl Fn(&LoopStep) -> bool) -> Self {
        let mut selected = Self { name: of_loop.name.clone(), ..Self::default() };
        let steps = Vec::from_iter(of_loop.steps.iter().filter(|step| keeps(step)).cloned());
        for run in steps.chunk_by(|a, b| a.lane == b.lane && a.ops.end == b.ops.start) {
            let (first, last) = (&run[0], &run[run.len() - 1]);
            let lane = &lanes.lanes[first.lane];
            let mut streams = BTreeMap::new();
            for op in lane.ops.range(first.ops.start..last.ops.end) {
                let (earliest, latest) = streams.entry(lanes.kind(&op).detail.stream).or_insert((op.start, op.start));
                (*earliest, *latest) = (op.start.min(*earliest), op.start.max(*latest));
            }
            for (stream, window) in streams {
                selected.streams.entry((lane.process, lane.device, stream)).or_default().0.push(window);
            }
            let host = (host_boundary(lane, first.ops.start, first.start), host_boundary(lane, last.ops.end, last.end));
            selected.hosts.entry(lane.process).or_default().0.push((host.0, host.1.saturating_sub(1)));
            selected.gpus.0.push((first.start, last.end));
            selected.lanes.entry((lane.process, lane.device)).or_default().extend_from_slice(run);
        }
        selected.streams.values_mut().chain(selected.hosts.values_mut()).for_each(Windows::tidy);
        selected.gpus.tidy();
        selected
    }

    /// The part of `window` in which the steps' events lie, on the host and on the GPUs.
    fn span_within(&self, window: TimeWindow) -> TimeWindow {
        let all = self.streams.values().chain(self.hosts.values()).chain([&self.gpus]).flat_map(|windows| &windows.0);
        let starts = all.clone().map(|(start, _)| *start).filter(|start| *start != i64::MIN);
        let (start, end) = (starts.min().unwrap_or(i64::MIN), all.map(|(_, end)| *end).max().unwrap_or(i64::MAX));
        TimeWindow { start: start.max(window.start), end: end.saturating_add(1).min(window.end) }
    }

    /// The steps as a loop of `lanes`, which were loaded under this filter. They keep their numbers and times. It is
    /// `None` if a further filter has removed some of their work.
    pub fn to_loop(&self, lanes: &GpuLanes) -> Option<Loop> {
        let mut steps = Vec::new();
        for (index, lane) in lanes.lanes.iter().enumerate() {
            let own = self.lanes.get(&(lane.process, lane.device))?;
            let mut first = 0;
            // Streams whose work overlaps in time can let a few more ops pass, or a few less.
            let count: usize = own.iter().map(|step| step.ops.len()).sum();
            if count.abs_diff(lane.ops.len()) > count / 100 {
                return None;
            }
            for step in own {
                let ops = first..lane.ops.len().min(first + step.ops.len());
                first = ops.end;
                steps.extend((!ops.is_empty()).then(|| LoopStep { lane: index, ops, ..step.clone() }));
            }
        }
        Some(Loop { name: self.name.clone(), steps })
    }
}
