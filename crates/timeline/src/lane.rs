//! The work of one process on one GPU, which is called a lane, and the projection of host time onto it.

use std::ops::Range;

use gpuscope_model::ProcessId;
use gpuscope_stats::cuda::{GpuLane, LaunchedOp};

use crate::blocking_calls::{BlockingCall, BlockingCalls};
use crate::ops::OpKind;
use crate::spans::{bounding_span, union};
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
    pub ops: &'v [LaunchedOp],
    /// For each op, the time by which it and all ops that were called before it have ended.
    pub completed_by: Vec<i64>,
    /// The span of each run of [`BLOCK_OPS`] ops.
    block_spans: Vec<(i64, i64)>,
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
        let ops = &work.ops[..];
        let completed_by = ops.iter().scan(i64::MIN, |latest, op| {
            *latest = op.end.max(*latest);
            Some(*latest)
        });
        let block_span = |block: &[LaunchedOp]| bounding_span(block.iter().map(|op| (op.start, op.end)));
        Self {
            index,
            process: work.process,
            device: work.device,
            ops,
            completed_by: completed_by.collect(),
            block_spans: ops.chunks(BLOCK_OPS).filter_map(block_span).collect(),
            states: StateTimeline::new(ops, kinds, waits),
            blocking_calls: waits.of_process(work.process),
        }
    }

    /// Returns the window from the start of the lane's first op to the end of its last.
    pub fn whole(&self) -> LaneWindow {
        let (start, end) = bounding_span(self.block_spans.iter().copied()).unwrap_or_default();
        LaneWindow { start, end, ops: 0..self.ops.len() }
    }

    /// Returns the time by which all ops before this index have ended.
    pub fn completed_before(&self, op: usize) -> i64 {
        op.checked_sub(1).map_or(i64::MIN, |last| self.completed_by[last])
    }

    /// Projects a span of host time onto the GPU, which the host can run far ahead of. The window opens once the GPU
    /// has finished earlier work or starts the span's work, and closes when the span's work has finished.
    pub fn window(&self, start: i64, end: i64) -> LaneWindow {
        let [first, beyond] = [start, end].map(|time| self.ops.partition_point(|op| op.called < time));
        let ops = &self.ops[first..beyond];
        let (head, rest) = ops.split_at((first.next_multiple_of(BLOCK_OPS) - first).min(ops.len()));
        let blocks = self.block_spans[first.div_ceil(BLOCK_OPS)..].iter().take(rest.len() / BLOCK_OPS);
        let others = head.iter().chain(rest.chunks_exact(BLOCK_OPS).remainder());
        let (start, end) = match bounding_span(others.map(|op| (op.start, op.end)).chain(blocks.copied())) {
            Some((begun, done)) if first == 0 && self.follows_untraced_work() => (begun, end.max(done)),
            Some((begun, done)) => (start.max(self.completed_before(first).min(begun)), end.max(done)),
            None => (start, end),
        };
        LaneWindow { start, end, ops: first..beyond }
    }

    /// Whether the first op was queued behind work from before the recording, for longer than the host took to launch it.
    pub fn follows_untraced_work(&self) -> bool {
        let first = &self.ops[0];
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
