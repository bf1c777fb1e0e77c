//! Places the steps of a program among its memory events.

use std::ops::Range;

use gpuscope_model::ThreadId;
use rustc_hash::FxHashMap;

use super::allocation::{Allocation, Level};
use crate::cuda::GpuLane;
use crate::steps::LoopStep;

/// One step on the host, which runs ahead of the GPU: from the last launch of the step before to its own last launch.
#[derive(Clone, Debug)]
pub struct MemoryStep {
    /// Its number in its loop, as `step_sum` has it.
    pub index: usize,
    /// The positions of its events.
    pub positions: Range<usize>,
}

/// The steps of a loop in one lane, but for those that a pause cuts.
pub(super) fn of_loop<'s>(
    steps: impl Iterator<Item = &'s LoopStep>,
    lane: &GpuLane,
    pauses: &[(i64, i64)],
    levels: &[Level],
) -> Vec<MemoryStep> {
    let after = |time: i64| levels.partition_point(|level| level.time <= time);
    let mut last_end = i64::MIN;
    let placed = steps.filter_map(|step| {
        let first = lane.ops.get(step.ops.start)?.called;
        let start = step.ops.start.checked_sub(1).map_or(first, |before| lane.ops.at(before).returned).max(last_end);
        last_end = lane.ops.get(step.ops.end.checked_sub(1)?)?.returned.max(start);
        let is_cut = pauses.iter().any(|(from, to)| *from < last_end && start < *to);
        (!is_cut).then(|| MemoryStep { index: step.index, positions: after(start)..after(last_end) })
    });
    placed.collect()
}

/// The steps of a trace without kernels, each from the end of one backward pass to the end of the next.
pub(super) fn of_backward_passes(
    allocations: &[Allocation],
    is_backward: impl Fn(&Allocation) -> bool,
) -> Vec<MemoryStep> {
    let blocks = || allocations.iter().filter(|allocation| allocation.source.is_block());
    let mut counts = FxHashMap::<ThreadId, usize>::default();
    blocks().filter(|block| !is_backward(block)).for_each(|block| *counts.entry(block.thread).or_default() += 1);
    // Other threads, such as those that prefetch batches, allocate at any time.
    let forward_thread = counts.into_iter().max_by_key(|(thread, count)| (*count, *thread)).map(|(thread, _)| thread);
    let (mut ends, mut was_backward) = (Vec::new(), false);
    for block in blocks().filter(|block| is_backward(block) || Some(block.thread) == forward_thread) {
        ends.extend((std::mem::replace(&mut was_backward, is_backward(block)) && !was_backward).then_some(block.made));
    }
    // The first pass ends step 0, whose start is not known.
    (1..).zip(ends.windows(2)).map(|(index, ends)| MemoryStep { index, positions: ends[0]..ends[1] }).collect()
}
