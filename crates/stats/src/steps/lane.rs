//! Puts together the loops of one lane, their times, and what is set apart from them.

use std::ops::Range;

use gpuscope_model::ProcessId;
use gpuscope_model::tables::{description, pause};
use rustc_hash::FxHashMap;

use super::annotations::Annotations;
use super::content::{Role, RoleCounts};
use super::frames::Frames;
use super::host_calls::{HostCalls, NotableCall};
use super::sequence::Sequence;
use super::set_apart::{self, SetApartSpan};
use super::step::{LoopStep, SetApartKind};
use super::{search, timing};
use crate::cuda::{GpuLane, GpuLanes};
use crate::nvtx::NvtxRanges;
use crate::{Result, View};

/// A loop of one lane, with its steps on the timeline.
pub(super) struct TimedLoop {
    pub name: Option<String>,
    pub steps: Vec<LoopStep>,
    pub content: RoleCounts,
    /// The classes of the launches of a typical step, sorted.
    pub classes: Vec<u32>,
}

impl TimedLoop {
    fn steady_time(&self) -> f64 {
        self.steps.iter().filter(|step| step.is_steady).map(|step| step.duration() as f64).sum()
    }

    /// How strong the loop's claim is to be the main one: its steady time, which counts more for a model, and more
    /// again for its training.
    pub fn importance(&self) -> f64 {
        let is_training = self.content.is_training() || (self.content.is_model() && self.content.has(Role::Backward));
        self.steady_time() * if self.content.is_model() { 4.0 } else { 1.0 } * if is_training { 10.0 } else { 1.0 }
    }
}

/// All that a trace says about its steps, other than its GPU work.
pub(super) struct StepHints<'r> {
    pub calls: HostCalls,
    annotations: Annotations<'r>,
    frames: Frames,
    compiler_ranges: FxHashMap<ProcessId, Vec<SetApartSpan>>,
    pauses: Vec<(i64, i64)>,
    descriptions: Vec<description::Row>,
    /// When the recording, or the view's window, begins.
    origin: i64,
}

/// Whether a span overlaps any of some spans, which are in order and do not overlap each other.
fn overlaps(spans: &[SetApartSpan], (start, end): (i64, i64)) -> bool {
    spans.get(spans.partition_point(|span| span.2 <= start)).is_some_and(|span| span.1 < end)
}

impl<'r> StepHints<'r> {
    pub fn load(view: &View, ranges: &'r NvtxRanges) -> Result<Self> {
        let pauses = view.trace().rows::<pause::Row>()?;
        Ok(Self {
            calls: HostCalls::load(view)?,
            annotations: Annotations::new(ranges),
            frames: Frames::load(view)?,
            compiler_ranges: set_apart::compiler_ranges(ranges),
            pauses: pauses.iter().map(|row| (row.start, row.start.saturating_add(row.duration))).collect(),
            descriptions: view.trace().rows()?,
            origin: view.filter().window.start.max(0),
        })
    }

    /// Finds the loops of a lane, the most important first, and the stretches that are set apart.
    pub fn examine(&self, sequence: &Sequence, lanes: &GpuLanes, lane: usize) -> (Vec<TimedLoop>, Vec<SetApartSpan>) {
        let process = sequence.lane.process;
        let benchmarks = set_apart::benchmarks(sequence, lanes, &self.calls);
        let starts = [0].into_iter().chain(benchmarks.iter().map(|span| span.end));
        let others = starts.zip(benchmarks.iter().map(|span| span.start).chain([sequence.len()]));
        let others = Vec::from_iter(others.map(|(start, end)| start..end));
        let frames = self.frames.to_loop(sequence).map(|frames| vec![frames]);
        let found =
            frames.unwrap_or_else(|| self.annotations.loops(sequence, || search::find(sequence, lanes, others)));

        let mut stretches = self.compiler_ranges.get(&process).cloned().unwrap_or_default();
        stretches.extend(benchmarks.iter().map(|span| {
            (SetApartKind::Autotuning, sequence.first_op(span.start).start, sequence.last_op(span.end - 1).end)
        }));
        stretches.extend(set_apart::compilations(sequence, lanes, &self.calls));
        let captures = set_apart::captures(process, &self.calls);

        let mut loops = Vec::from_iter(found.into_iter().map(|found| {
            let mut classes = Vec::from_iter(found.typical.clone().map(|at| sequence.at(at).class));
            classes.sort_unstable();
            let steps = timing::place(sequence, lane, &found, self.origin);
            TimedLoop { name: found.name, steps, content: found.content, classes }
        }));
        // A program that captures a graph in every step does so as a part of its steps.
        if loops.iter().all(|found| 2 * captures.len() <= found.steps.len() || !captures_throughout(&captures, found)) {
            stretches.extend(captures);
        }
        let disturbances = self.disturbances(process, &stretches);
        for found in &mut loops {
            self.mark_unsteady(sequence.lane, &mut found.steps, &disturbances);
        }
        loops.retain(|found| found.steps.iter().any(|step| step.is_steady));
        loops.sort_by(|a, b| b.importance().total_cmp(&a.importance()));
        // A few kernels that repeat briefly before the main loop initialize its data.
        if let Some((start, time)) = loops.first().map(|main| (main.steps[0].start, main.steady_time())) {
            loops.retain(|found| {
                found.content.is_model() || found.steps[0].start >= start || found.steady_time() > 0.25 * time
            });
        }

        if let Some(main) = loops.first_mut() {
            let checkpoints = set_apart::without_overlap(&set_apart::checkpoints(sequence, lanes, &main.steps), &[]);
            main.steps.iter_mut().for_each(|step| step.is_steady &= !overlaps(&checkpoints, (step.start, step.end)));
            stretches.extend(checkpoints);
            if main.content.is_training() {
                stretches.extend(set_apart::evaluations(sequence, &main.steps));
            }
        }
        let evaluations = set_apart::without_overlap(&stretches, &[]);
        let evaluations =
            Vec::from_iter(evaluations.into_iter().filter(|(kind, ..)| *kind == SetApartKind::Evaluation));
        for other in loops.iter_mut().skip(1).filter(|other| other.name.is_none()) {
            if other.steps.iter().all(|step| overlaps(&evaluations, (step.start, step.end))) {
                other.name = Some(SetApartKind::Evaluation.label().to_owned());
            }
        }
        let steady = loops.iter().filter_map(|found| found.steps.iter().find(|step| step.is_steady));
        stretches.extend(steady.map(|step| step.start).min().map(|end| (SetApartKind::StartUp, self.origin, end)));
        (loops, set_apart::without_overlap(&stretches, &self.pauses))
    }

    /// The spans in which a process was not running its loop as it usually does. Their kinds mean nothing.
    fn disturbances(&self, process: ProcessId, stretches: &[SetApartSpan]) -> Vec<SetApartSpan> {
        let described = self.descriptions.iter().filter(|row| row.process == process);
        let spans =
            described.map(|row| (row.start, row.start.saturating_add(row.duration))).chain(self.pauses.iter().copied());
        let spans = spans.chain(stretches.iter().map(|(_, start, end)| (*start, *end)));
        set_apart::without_overlap(&Vec::from_iter(spans.map(|(start, end)| (SetApartKind::StartUp, start, end))), &[])
    }

    fn mark_unsteady(&self, lane: &GpuLane, steps: &mut [LoopStep], disturbances: &[SetApartSpan]) {
        let launching = |ops: &Range<usize>| (lane.ops.at(ops.start).called, lane.ops.at(ops.end - 1).returned);
        for step in steps.iter_mut() {
            step.is_steady =
                !overlaps(disturbances, (step.start, step.end)) && !overlaps(disturbances, launching(&step.ops));
        }
        timing::mark_edges(steps, |ops| {
            let (start, end) = launching(ops);
            !self.calls.between(lane.process, NotableCall::ModuleLoad, start, end).is_empty()
        });
    }
}

/// Whether captures overlap more than half of a loop's steps.
fn captures_throughout(captures: &[SetApartSpan], found: &TimedLoop) -> bool {
    2 * found.steps.iter().filter(|step| overlaps(captures, (step.start, step.end))).count() > found.steps.len()
}
