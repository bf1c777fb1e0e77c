//! Places steps on the GPU's timeline, and says which are steady.

use std::ops::Range;

use rayon::prelude::*;

use super::content::Role;
use super::search::LaneLoop;
use super::sequence::Sequence;
use super::step::{LoopStep, median};
use crate::cuda::LaunchedOp;
use crate::packed::{Packed, Values};

/// How many ops before a step are looked at to find when the GPU became free for it.
const LOOK_BACK: usize = 64;

/// When the first kernel of some ops starts and the last one ends. Copies count only where there is no kernel, as side
/// streams run them early or late.
fn kernel_span(sequence: &Sequence, ops: Values<LaunchedOp>) -> (i64, i64) {
    let is_kernel = |op: &LaunchedOp| op.is_in_graph || sequence.symbol_table.of_op(op).content.has(Role::Kernel);
    let widen = |(start, end): (i64, i64), op: LaunchedOp| (start.min(op.start), end.max(op.end));
    let span = ops.clone().filter(is_kernel).fold((i64::MAX, i64::MIN), widen);
    if span.0 <= span.1 { span } else { ops.fold(span, widen) }
}

/// Times the steps of a loop. A step starts when the GPU has finished the one before, so it includes the host's time
/// before its first launch. The first step of a run gets the usual such time, but nothing before `origin`.
pub(super) fn place(sequence: &Sequence, lane: usize, found: &LaneLoop, origin: i64) -> Vec<LoopStep> {
    let ops = &sequence.lane.ops;
    let ranges = Vec::from_iter(found.steps.iter().map(|step| sequence.op_range(step)));
    let spans = Vec::from_par_iter(ranges.par_iter().map(|range| kernel_span(sequence, ops.range(range.clone()))));
    let follows = |index: usize| index > 0 && ranges.get(index).is_some_and(|own| ranges[index - 1].end == own.start);
    let ends = Vec::from_iter((0..ranges.len()).map(|index| {
        let limit = if follows(index + 1) { spans[index + 1].0 } else { i64::MAX };
        let copies =
            ops.range(ranges[index].clone()).rev().take(LOOK_BACK).map(|op| op.end).filter(|end| *end <= limit);
        copies.fold(spans[index].1, i64::max)
    }));
    let leads =
        (0..ranges.len()).filter(|index| follows(*index)).map(|index| spans[index].0.saturating_sub(ends[index - 1]));
    let usual_lead = median(leads);

    let mut steps = Vec::<LoopStep>::with_capacity(ranges.len());
    for (index, range) in ranges.iter().enumerate() {
        let previous_end = steps.last().map_or(i64::MIN, |step| step.end);
        let start = if follows(index) {
            previous_end
        } else {
            let first = spans[index].0;
            let free = ops.range(0..range.start).rev().take(LOOK_BACK).map(|op| op.end).fold(origin, i64::max);
            first.saturating_sub(usual_lead.max(0)).max(free.min(first)).max(previous_end)
        };
        let (end, batch) = (ends[index].max(start), found.batches.get(index).copied());
        steps.push(LoopStep { lane, index, ops: range.clone(), start, end, is_steady: true, batch });
    }
    steps
}

/// Marks the steps that warm up, and those that the recording cut off. `loads_code` says whether a module was loaded
/// while some ops were launched.
pub(super) fn mark_edges(steps: &mut [LoopStep], loads_code: impl Fn(&Range<usize>) -> bool) {
    // A server's steps differ by their batches.
    if steps.len() < 2 || steps[0].batch.is_some() {
        return;
    }
    let usual_ops = median(steps.iter().map(|step| step.ops.len() as i64)) as usize;
    for edge in [0, steps.len() - 1] {
        steps[edge].is_steady &= 2 * steps[edge].ops.len() >= usual_ops;
    }
    let later = Vec::from_iter(steps[1..].iter().filter(|step| step.is_steady).map(LoopStep::duration));
    let usual = median(later.iter().copied());
    let deviation = median(later.iter().map(|duration| duration.saturating_sub(usual).saturating_abs()));
    let (usual, deviation) = (usual as f64, deviation as f64);
    // Among few steps the median bears one that is disturbed, and each is worth keeping.
    let tolerance = if (3..=5).contains(&steps.len()) { 1.0 } else { 0.5 };
    let half = steps.len() / 2;
    for step in &mut steps[..half] {
        let excess = step.duration() as f64 - usual;
        let is_slow = !later.is_empty() && excess > (tolerance * usual).max(5.0 * deviation);
        if step.is_steady && !is_slow && !(excess > 0.1 * usual && loads_code(&step.ops)) {
            break;
        }
        step.is_steady = false;
    }
}

/// The time of a step in which the GPU ran at least one of its ops.
pub fn busy_time(lane_ops: &Packed<LaunchedOp>, step: &LoopStep) -> i64 {
    let mut spans = Vec::from_iter(lane_ops.range(step.ops.clone()).map(|op| (op.start, op.end.min(step.end))));
    spans.sort_unstable();
    let add = |(busy, reached): (i64, i64), (start, end): (i64, i64)| {
        (busy.saturating_add(end.saturating_sub(start.max(reached)).max(0)), reached.max(end))
    };
    spans.into_iter().fold((0, step.start), add).0
}
