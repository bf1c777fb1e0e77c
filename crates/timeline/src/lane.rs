//! The work of one process on one GPU, which is called a lane, and the projection of host time onto it.

use std::ops::Range;

use gpuscope_model::ProcessId;
use gpuscope_stats::cuda::{GpuLane, LaunchedOp};
use gpuscope_stats::packed::Packed;
use rayon::prelude::*;

use crate::amount::CountAndTime;
use crate::blocking_calls::{BlockingCall, BlockingCalls};
use crate::ops::OpKind;
use crate::spans::{bounding_span, length, union};
use crate::states::{MAX_LAUNCH_LATENCY_NS, StateTimeline};

/// A lane keeps the span of each run of this many ops, so that a long window need not look at every op.
const BLOCK_OPS: usize = 256;

/// The work of one process on one GPU, with what the GPU did at each moment.
pub struct Lane<'v> {
    /// The lane's position among all lanes.
    pub index: usize,
    pub process: ProcessId,
    pub device: u32,
    /// The ops, in the order of their calls.
    pub ops: &'v Packed<LaunchedOp>,
    /// For each op, the time by which it and all ops that were called before it have ended.
    pub completed_by: Packed<i64>,
    /// The span of each run of [`BLOCK_OPS`] ops.
    block_spans: Vec<(i64, i64)>,
    /// The number of ops in a chunk. There are many more than kinds, so that `chunk_amounts` stays small.
    chunk_ops: usize,
    /// For each chunk of ops, the count and the time of each of its kinds, in the order in which they first come.
    chunk_amounts: Vec<Vec<(u32, CountAndTime)>>,
    pub states: StateTimeline,
    /// The blocking calls of all threads of the process, in the order of their starts.
    pub blocking_calls: Vec<BlockingCall>,
}

/// The part of a lane's time and work that belongs to a span of host time, such as an NVTX range or a step.
#[derive(Clone, Debug)]
pub struct LaneWindow {
    pub start: i64,
    pub end: i64,
    /// The indices of the ops that the process launched during the span, on any thread.
    pub ops: Range<usize>,
}

impl<'v> Lane<'v> {
    pub fn new(index: usize, work: &'v GpuLane, kinds: &[OpKind], waits: &BlockingCalls) -> Self {
        let ops = &work.ops;
        let ends = || {
            let (mut completed_by, mut block_spans, mut latest) = (Packed::default(), Vec::new(), i64::MIN);
            for first in (0..ops.len()).step_by(BLOCK_OPS) {
                let spans = ops.range(first..ops.len().min(first + BLOCK_OPS)).map(|op| {
                    latest = latest.max(op.end);
                    completed_by.push(latest);
                    (op.start, op.end)
                });
                block_spans.extend(bounding_span(spans));
            }
            (completed_by, block_spans)
        };
        let (states, (completed_by, block_spans)) = rayon::join(|| StateTimeline::new(ops, kinds, waits), ends);
        let chunk_ops = (16 * kinds.len()).max(4096);
        let chunk_amounts = (0..ops.len() / chunk_ops).into_par_iter().map(|chunk| {
            let (mut amounts, mut seen) = (vec![CountAndTime::default(); kinds.len()], Vec::new());
            ops.range(chunk * chunk_ops..(chunk + 1) * chunk_ops).for_each(|op| {
                let amount = &mut amounts[op.kind as usize];
                if amount.count == 0.0 {
                    seen.push(op.kind);
                }
                amount.merge(CountAndTime::of_one(op.duration()));
            });
            seen.into_iter().map(|kind| (kind, amounts[kind as usize])).collect()
        });
        let chunk_amounts = chunk_amounts.collect();
        let (process, device) = (work.process, work.device);
        Self {
            index,
            process,
            device,
            ops,
            completed_by,
            block_spans,
            chunk_ops,
            chunk_amounts,
            states,
            blocking_calls: waits.of_process(process),
        }
    }

    /// Gives the count and the time of some ops to `add`, by kind. A kind can come many times.
    pub fn for_each_amount(&self, ops: Range<usize>, mut add: impl FnMut(u32, CountAndTime)) {
        let mut next = ops.start;
        while next < ops.end {
            let beyond = ops.end.min((next + 1).next_multiple_of(self.chunk_ops));
            if beyond - next == self.chunk_ops {
                self.chunk_amounts[next / self.chunk_ops].iter().for_each(|(kind, amount)| add(*kind, *amount));
            } else {
                self.ops.range(next..beyond).for_each(|op| add(op.kind, CountAndTime::of_one(op.duration())));
            }
            next = beyond;
        }
    }

    /// Returns the window from the start of the lane's first op to the end of its last.
    pub fn whole(&self) -> LaneWindow {
        let (start, end) = bounding_span(self.block_spans.iter().copied()).unwrap_or_default();
        LaneWindow { start, end, ops: 0..self.ops.len() }
    }

    /// Returns the time by which all ops before this index have ended.
    pub fn completed_before(&self, op: usize) -> i64 {
        self.completed_by.before(op).unwrap_or(i64::MIN)
    }

    /// Projects a span of host time onto the GPU, which the host can run far ahead of. The window opens once the GPU
    /// has finished earlier work or starts the span's work, and closes when the span's work has finished.
    pub fn window(&self, start: i64, end: i64) -> LaneWindow {
        let [first, beyond] = [start, end].map(|time| self.ops.partition_point(|op| op.called < time));
        let head_end = first.next_multiple_of(BLOCK_OPS).min(beyond);
        let whole_blocks = (beyond - head_end) / BLOCK_OPS;
        let blocks = self.block_spans[first.div_ceil(BLOCK_OPS)..].iter().take(whole_blocks);
        let others = self.ops.range(first..head_end).chain(self.ops.range(head_end + whole_blocks * BLOCK_OPS..beyond));
        let (start, end) = match bounding_span(others.map(|op| (op.start, op.end)).chain(blocks.copied())) {
            Some((begun, done)) if first == 0 && self.follows_untraced_work() => (begun, end.max(done)),
            Some((begun, done)) => (start.max(self.completed_before(first).min(begun)), end.max(done)),
            None => (start, end),
        };
        LaneWindow { start, end, ops: first..beyond }
    }

    /// Whether the first op was queued behind work from before the recording, for longer than the host took to launch it.
    pub fn follows_untraced_work(&self) -> bool {
        let first = self.ops.at(0);
        first.start.saturating_sub(first.returned) > 10 * MAX_LAUNCH_LATENCY_NS
            && self.states.is_queued(first.start - 1)
    }

    /// Projects spans that are in the order of their starts. No moment and no op is in two windows.
    pub fn windows(&self, spans: impl IntoIterator<Item = (i64, i64)>) -> Vec<LaneWindow> {
        let mut covered = i64::MIN;
        let windows = union(spans).into_iter().map(|(start, end)| {
            let window = self.window(start, end);
            let start = window.start.max(covered);
            covered = window.end.max(start);
            LaneWindow { start, end: covered, ..window }
        });
        windows.collect()
    }
}

/// Returns the time in which any of some lanes ran work.
pub fn busy_time<'l>(lanes: impl Iterator<Item = &'l Lane<'l>>) -> i64 {
    let blocks =
        lanes.flat_map(|lane| (0..).zip(&lane.block_spans).map(move |(at, span)| (span.0, lane, at * BLOCK_OPS)));
    let mut blocks = Vec::from_iter(blocks);
    blocks.sort_by_key(|(start, ..)| *start);
    let (mut busy, mut open, mut chunks) = (0_i64, Vec::new(), blocks.chunks(64).peekable());
    while let Some(chunk) = chunks.next() {
        for (_, lane, first) in chunk {
            open.extend(lane.ops.range(*first..lane.ops.len().min(first + BLOCK_OPS)).map(|op| (op.start, op.end)));
        }
        open.sort();
        open = union(open);
        // No later block can add to the spans that end before it starts.
        let closed = chunks.peek().map_or(open.len(), |next| open.partition_point(|span| span.1 <= next[0].0));
        busy = busy.saturating_add(length(open.drain(..closed)));
    }
    busy
}
