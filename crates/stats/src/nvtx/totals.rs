//! Adds up the GPU work of the calls inside each range, in a time that does not grow with the number of open ranges.
//!
//! A range contains a call if it starts no later and ends no earlier. A sweep over the starts, with a Fenwick tree over
//! the ends, answers this for all ranges of a thread at once.

use std::cmp::Reverse;

use gpuscope_model::ThreadId;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{NvtxRange, ProjectedRange};
use crate::cuda::{CorrelatedOps, GpuOp, GpuOps, LaunchCall, by_op};
use crate::{Result, View};

/// The span of some GPU work, and the number of its launches.
#[derive(Clone, Copy)]
struct WorkSpan {
    start: i64,
    end: i64,
    launches: i64,
}

impl WorkSpan {
    const NONE: Self = Self { start: i64::MAX, end: i64::MIN, launches: 0 };

    fn add(&mut self, more: Self) {
        (self.start, self.end) = (self.start.min(more.start), self.end.max(more.end));
        self.launches += more.launches;
    }
}

/// The starts and the ends of one thread's ranges, each sorted.
#[derive(Default)]
struct Boundaries {
    /// Each start has the index of its range.
    starts: Vec<(i64, usize)>,
    ends: Vec<i64>,
}

/// Where a call lies among the ranges of its thread. Calls at the same position are inside the same ranges.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CallPosition {
    thread: ThreadId,
    device: u32,
    /// How many ranges start no later than the call.
    begun: usize,
    /// How many ranges end before the call does.
    ended: usize,
}

/// Projects the ranges that launched work, over all GPUs together. The result is sorted by range.
pub fn project(ranges: &[NvtxRange], work: &GpuOps<u32>, launches: Vec<Vec<LaunchCall>>) -> Vec<ProjectedRange> {
    let threads = boundaries(ranges);
    let parts = launches.into_par_iter().map(|calls| totals_by_position(&calls, &threads, |call| (*work.op(call), 0)));
    sweep_threads(ranges, &threads, parts.flatten_iter().collect())
}

/// Projects each range once for each GPU on which it launched work. The result is sorted by range and then by GPU, and
/// counts each op as a launch.
pub fn project_on_each_gpu(view: &View, ranges: &[NvtxRange]) -> Result<Vec<ProjectedRange>> {
    let (threads, work) = (boundaries(ranges), CorrelatedOps::load(view)?);
    let parts = work.join(view, |run, calls| {
        totals_by_position(calls, &threads, |call| {
            let op = run.ops.at(call.op as usize);
            (op, work.kinds[run.kinds[op.kind as usize] as usize].detail.device)
        })
    })?;
    Ok(sweep_threads(ranges, &threads, parts.into_iter().flatten().flatten().collect()))
}

fn boundaries(ranges: &[NvtxRange]) -> FxHashMap<ThreadId, Boundaries> {
    let mut threads = FxHashMap::<ThreadId, Boundaries>::default();
    for (index, range) in ranges.iter().enumerate() {
        let boundaries = threads.entry(range.thread).or_default();
        boundaries.starts.push((range.start, index));
        boundaries.ends.push(range.end);
    }
    threads.par_iter_mut().for_each(|(_, boundaries)| {
        boundaries.starts.sort();
        boundaries.ends.sort();
    });
    threads
}

fn sweep_threads(
    ranges: &[NvtxRange],
    threads: &FxHashMap<ThreadId, Boundaries>,
    mut totals: Vec<(CallPosition, WorkSpan)>,
) -> Vec<ProjectedRange> {
    totals.par_sort_unstable_by_key(|(position, _)| (position.thread, position.device, position.begun));
    let groups = totals.par_chunk_by(|(a, _), (b, _)| (a.thread, a.device) == (b.thread, b.device));
    let mut projected: Vec<ProjectedRange> =
        groups.flat_map_iter(|totals| sweep(ranges, &threads[&totals[0].0.thread], totals)).collect();
    projected.par_sort_unstable_by_key(|projected| (projected.range, projected.device));
    projected
}

/// `op_of` gives the op of a call, and its GPU.
fn totals_by_position(
    calls: &[LaunchCall],
    threads: &FxHashMap<ThreadId, Boundaries>,
    op_of: impl Fn(&LaunchCall) -> (GpuOp, u32),
) -> FxHashMap<CallPosition, WorkSpan> {
    let mut totals = FxHashMap::default();
    let mut begun = 0;
    let mut ended = 0;
    let mut add = |first: &LaunchCall, last: &LaunchCall, launches: i64| {
        let Some(Boundaries { starts, ends }) = threads.get(&first.thread) else { return };
        begun = partition_point_near(starts, begun, |(start, _)| *start <= first.start);
        ended = partition_point_near(ends, ended, |end| *end < last.end);
        let (op, device) = op_of(first);
        let position = CallPosition { thread: first.thread, device, begun, ended };
        totals.entry(position).or_insert(WorkSpan::NONE).add(WorkSpan { start: op.start, end: op.end, launches });
    };
    for calls in by_op(calls) {
        if let [call] = calls {
            add(call, call, 1);
            continue;
        }
        // A launch counts once in a range that contains several of its calls, so each pair of neighbours counts -1.
        let calls = innermost(calls);
        calls.iter().for_each(|call| add(call, call, 1));
        calls.windows(2).filter(|pair| pair[0].thread == pair[1].thread).for_each(|pair| add(&pair[0], &pair[1], -1));
    }
    totals
}

/// The calls that contain no other, by thread and then by time.
fn innermost(calls: &[LaunchCall]) -> Vec<LaunchCall> {
    let mut calls = calls.to_vec();
    calls.sort_by_key(|call| (call.thread, Reverse(call.start), call.end));
    calls.dedup_by(|earlier, kept| earlier.thread == kept.thread && earlier.end >= kept.end);
    calls.reverse();
    calls
}

/// The same as `partition_point`, but with no search where the answer is `guess`.
fn partition_point_near<T>(items: &[T], guess: usize, is_before: impl Fn(&T) -> bool) -> usize {
    let is_right = items
        .split_at_checked(guess)
        .is_some_and(|(before, after)| before.last().is_none_or(&is_before) && !after.first().is_some_and(&is_before));
    if is_right { guess } else { items.partition_point(is_before) }
}

/// Projects the ranges of one thread onto one GPU. The totals must be sorted by `begun`.
fn sweep(ranges: &[NvtxRange], boundaries: &Boundaries, totals: &[(CallPosition, WorkSpan)]) -> Vec<ProjectedRange> {
    let device = totals[0].0.device;
    let mut tree = vec![WorkSpan::NONE; boundaries.ends.len()];
    let mut totals = totals.iter().rev().peekable();
    let mut projected = Vec::new();
    for (rank, &(_, range)) in boundaries.starts.iter().enumerate().rev() {
        while let Some((position, total)) = totals.next_if(|(position, _)| position.begun > rank) {
            let mut node = position.ended;
            while let Some(sum) = tree.get_mut(node) {
                sum.add(*total);
                node |= node + 1;
            }
        }
        let mut sum = WorkSpan::NONE;
        let mut nodes = boundaries.ends.partition_point(|end| *end < ranges[range].end) + 1;
        while nodes > 0 {
            sum.add(tree[nodes - 1]);
            nodes &= nodes - 1;
        }
        if sum.launches > 0 {
            projected.push(ProjectedRange {
                range,
                device,
                start: sum.start,
                end: sum.end,
                launches: sum.launches as u32,
            });
        }
    }
    projected
}
