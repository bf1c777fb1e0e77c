//! Joins the GPU's work to the calls that launched it, and divides it into lanes: one for each process and GPU.

use std::collections::BTreeMap;

use gpuscope_model::{ProcessId, ThreadId};
use gpuscope_stats::cuda::{GpuOps, GpuWorkDetail, GpuWorkKind, GraphCaptures, by_op};
use gpuscope_stats::{Result, View};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::blocking_calls::BlockingCalls;
use crate::families::{Families, Family, FamilyRole};
use crate::ops::{GpuOp, OpKind, SHORT_KERNEL_NS};
use crate::spans::{bounding_span, union};
use crate::states::StateTimeline;

/// The work of one process on one GPU.
pub struct GpuLane {
    pub process: ProcessId,
    pub device: u32,
    /// The ops, in the order of their calls.
    pub ops: Vec<GpuOp>,
    /// For each op, the time by which it and all ops that were called before it have ended.
    pub completed_by: Vec<i64>,
    /// The span of each run of [`BLOCK_OPS`] ops.
    pub block_spans: Vec<(i64, i64)>,
    /// What the GPU did for this process at each moment.
    pub states: StateTimeline,
}

impl GpuLane {
    /// Returns the span from the start of the lane's first op to the end of its last.
    pub fn span(&self) -> (i64, i64) {
        (self.ops.iter().map(|op| op.start).min().unwrap_or(0), self.completed_by.last().copied().unwrap_or(0))
    }
}

/// A lane keeps the span of each run of this many ops, so that a long window need not look at every op.
const BLOCK_OPS: usize = 256;

/// The part of a lane's time and work that belongs to a span of host time, such as an NVTX range.
#[derive(Clone, Copy)]
pub struct LaneWindow<'l> {
    pub start: i64,
    pub end: i64,
    /// The ops that the process launched during the span, on any thread.
    pub ops: &'l [GpuOp],
}

impl GpuLane {
    pub fn whole(&self) -> LaneWindow<'_> {
        let (start, end) = self.span();
        LaneWindow { start, end, ops: &self.ops }
    }

    /// Projects a span of host time onto the GPU, which the host can run far ahead of. The window opens once the GPU
    /// has finished earlier work or starts the span's work, and closes when the span's work has finished.
    pub fn window(&self, start: i64, end: i64) -> LaneWindow<'_> {
        let [first, beyond] = [start, end].map(|time| self.ops.partition_point(|op| op.called < time));
        let ops = &self.ops[first..beyond];
        let earlier = first.checked_sub(1).map_or(i64::MIN, |last| self.completed_by[last]);
        let (head, rest) = ops.split_at((first.next_multiple_of(BLOCK_OPS) - first).min(ops.len()));
        let blocks = self.block_spans[first.div_ceil(BLOCK_OPS)..].iter().take(rest.len() / BLOCK_OPS);
        let others = head.iter().chain(rest.chunks_exact(BLOCK_OPS).remainder());
        match bounding_span(others.map(|op| (op.start, op.end)).chain(blocks.copied())) {
            Some((begun, done)) => LaneWindow { start: start.max(earlier.min(begun)), end: end.max(done), ops },
            None => LaneWindow { start, end, ops },
        }
    }

    /// Projects spans that are in the order of their starts. No moment and no op is in two windows.
    pub fn windows(&self, spans: impl IntoIterator<Item = (i64, i64)>) -> Vec<LaneWindow<'_>> {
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

/// Returns the distinct kinds of GPU work, and the lanes, sorted by process and then by GPU.
pub fn load<'v>(
    view: &'v View,
    families: &'v Families,
    captures: &'v GraphCaptures,
    waits: &BlockingCalls,
) -> Result<(Vec<OpKind<'v>>, Vec<GpuLane>)> {
    let work = GpuOps::all(view)?;
    let (kinds, numbers) = distinct_kinds(&work, families, captures);
    let mut ops = Vec::from_iter(work.ops.iter().map(|op| GpuOp {
        start: op.start,
        end: op.end,
        called: op.start,
        returned: op.start,
        thread: ThreadId::default(),
        kind: op.kind,
        is_fusible: false,
    }));
    for part in work.launches(view)? {
        // A runtime call may wrap a driver call.
        for call in by_op(&part).filter_map(|calls| calls.iter().min_by_key(|call| call.start)) {
            let op = &mut ops[call.op as usize];
            (op.called, op.returned, op.thread) = (call.start.min(op.start), call.end, call.thread);
        }
    }

    let of = |op: &GpuOp| &work.kinds[op.kind as usize];
    let lane_of = |op: &GpuOp| (of(op).process, of(op).detail.device);
    let mut lanes = BTreeMap::<_, Vec<GpuOp>>::new();
    for run in ops.chunk_by(|a, b| lane_of(a) == lane_of(b)) {
        lanes.entry(lane_of(&run[0])).or_default().extend(run);
    }
    drop(ops);
    let lanes = lanes.into_par_iter().map(|((process, device), mut ops)| {
        ops.sort_by_key(|op| op.start);
        let streams = Vec::from_iter(ops.iter().map(|op| of(op).detail.stream));
        ops.iter_mut().for_each(|op| op.kind = numbers[op.kind as usize]);
        mark_fusible(&mut ops, &streams, &kinds);
        let states = StateTimeline::new(&ops, &kinds, waits);
        estimate_missing_call_times(&mut ops, &streams);
        ops.sort_by_key(|op| op.called);
        let completed_by = ops.iter().scan(i64::MIN, |latest, op| {
            *latest = op.end.max(*latest);
            Some(*latest)
        });
        let block_spans =
            ops.chunks(BLOCK_OPS).filter_map(|block| bounding_span(block.iter().map(|op| (op.start, op.end))));
        GpuLane {
            process,
            device,
            completed_by: completed_by.collect(),
            block_spans: block_spans.collect(),
            ops,
            states,
        }
    });
    let lanes = lanes.collect();
    Ok((kinds, lanes))
}

/// Marks each short fusible kernel that follows another fusible one in its stream.
fn mark_fusible(ops: &mut [GpuOp], streams: &[u32], kinds: &[OpKind]) {
    let mut follows_fusible = FxHashMap::default();
    for (op, stream) in ops.iter_mut().zip(streams) {
        let is_fusible = kinds[op.kind as usize].family.role == Some(FamilyRole::Fusible);
        let follows = follows_fusible.insert(stream, is_fusible) == Some(true);
        op.is_fusible = is_fusible && follows && op.duration() <= SHORT_KERNEL_NS;
    }
}

/// Estimates when the ops without a recorded call were launched. A stream runs its work in the order of the calls, and
/// work that comes before every known call was launched before the recording began.
fn estimate_missing_call_times(ops: &mut [GpuOp], streams: &[u32]) {
    let has_call = |op: &GpuOp| op.thread != ThreadId::default();
    let mut first_with_call = FxHashMap::default();
    for at in (0..ops.len()).filter(|at| has_call(&ops[*at])) {
        first_with_call.entry(streams[at]).or_insert(at);
    }
    let mut next_call = FxHashMap::default();
    for (at, op) in ops.iter_mut().enumerate().rev() {
        if has_call(op) {
            next_call.insert(streams[at], op.called);
        } else if let Some(next) = next_call.get(&streams[at]) {
            op.called = if at < first_with_call[&streams[at]] { i64::MIN } else { op.start.min(*next) };
        }
    }
}

/// Merges the kinds of work that differ only in process or stream. It also returns the new index of each old kind.
fn distinct_kinds<'v>(
    work: &GpuOps<'v, GpuWorkDetail>,
    families: &'v Families,
    captures: &'v GraphCaptures,
) -> (Vec<OpKind<'v>>, Vec<u32>) {
    let mut kinds = Vec::new();
    let mut known = FxHashMap::default();
    let mut by_name = FxHashMap::default();
    let numbers = work.kinds.iter().map(|kind| {
        let GpuWorkDetail { device, class, graph_node, .. } = kind.detail;
        let is_in_graph = graph_node.is_some() || class == GpuWorkKind::Graph;
        let captured_in = graph_node.and_then(|node| captures.path(kind.process, node));
        *known.entry((&kind.name, device, class, is_in_graph, captured_in)).or_insert_with(|| {
            let family = match class {
                GpuWorkKind::Kernel { .. } => *by_name.entry(&kind.name).or_insert_with(|| families.of(&kind.name)),
                GpuWorkKind::Graph => Family { name: "whole graphs", ..Family::OTHER },
                _ => Family::OTHER,
            };
            kinds.push(OpKind { name: kind.name.clone(), device, class, family, is_in_graph, captured_in });
            kinds.len() as u32 - 1
        })
    });
    let numbers = numbers.collect();
    (kinds, numbers)
}
