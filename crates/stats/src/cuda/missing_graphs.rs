//! Puts back the work of graph launches whose kernels a trace lacks. Some releases of ROCm and CUPTI drop them.

use gpuscope_model::tables::{api_call, dump};
use gpuscope_model::{CallKind, StringId, ThreadId};
use rustc_hash::FxHashMap;

use super::work::OpKind;
use super::{GpuLane, GpuLanes, GpuWorkDetail, GpuWorkKind, LaunchedOp, OpName};
use crate::packed::Packed;
use crate::summary::concat;
use crate::{Result, View};

/// An op that starts later than this after its launch was queued behind other work.
const MAX_LAUNCH_LATENCY_NS: i64 = 50_000;

/// A graph launch or a synchronization.
#[derive(Clone, Copy)]
struct Call {
    thread: ThreadId,
    start: i64,
    end: i64,
    is_launch: bool,
}

/// Adds a whole graph for each graph launch without work, where a later op or wait shows when it ended. It returns the
/// number of launches without work.
pub(super) fn restore<'v>(view: &'v View, work: &mut GpuLanes<'v>) -> Result<usize> {
    let strings = view.strings()?;
    let kinds = strings.iter().map(|(id, name)| (id, CallKind::of(name)));
    let kinds: FxHashMap<StringId, _> =
        kinds.filter(|(_, kind)| kind.is_sync() || *kind == CallKind::GraphLaunch).collect();
    // A filter can hide the work of a launch that it shows, and a monitor records launches while it traces no work.
    let may_lack_work = !view.filter().keeps_everything() || view.trace().part_count(dump::TABLE.name) > 0;
    if may_lack_work || !kinds.values().any(|kind| *kind == CallKind::GraphLaunch) {
        return Ok(0);
    }
    let mut calls = concat(view.scan(api_call::TABLE, &[api_call::THREAD.name, api_call::NAME.name], |calls| {
        let (threads, names) = (calls.column(api_call::THREAD), calls.column(api_call::NAME));
        let wanted = calls.iter().filter_map(|call| {
            let is_launch = *kinds.get(&names.value(call.row))? == CallKind::GraphLaunch;
            Some(Call { thread: threads.value(call.row), start: call.start, end: call.end, is_launch })
        });
        wanted.collect()
    })?);
    calls.sort_by_key(|call| (call.thread, call.start));
    // A runtime call may wrap a driver call.
    calls.dedup_by(|inner, outer| inner.thread == outer.thread && inner.start < outer.end);

    let mut missing = 0;
    for of_process in calls.chunk_by(|a, b| a.thread.process() == b.thread.process()) {
        let process = of_process[0].thread.process();
        let first = work.lanes.partition_point(|lane| lane.process < process);
        let beyond = work.lanes.partition_point(|lane| lane.process <= process);
        let lanes = &mut work.lanes[first..beyond];
        // The recording may have ended before the work of the last launches did.
        let has_graphs = lanes.iter().any(|lane| lane.ops.iter().any(|op| op.is_in_graph));
        let last_call =
            lanes.iter().filter_map(|lane| lane.ops.last()).map(|op| op.called).max().filter(|_| has_graphs);
        let lacks_work = |call: &Call| {
            call.is_launch
                && last_call.is_none_or(|last| call.start < last)
                && !lanes.iter().any(|lane| has_work(lane, call))
        };
        let empty = Vec::from_iter((0..of_process.len()).filter(|at| lacks_work(&of_process[*at])));
        missing += empty.len();
        if let Some(lane) = lanes.iter_mut().max_by_key(|lane| lane.ops.len()).filter(|_| !empty.is_empty()) {
            let detail = work.kinds[lane.ops.at(0).kind as usize].detail;
            let detail = GpuWorkDetail { class: GpuWorkKind::Graph, graph_node: None, ..detail };
            work.kinds.push(OpKind { process, name: OpName::Graph.text(strings), detail });
            insert_graphs(lane, of_process, &empty, work.kinds.len() as u32 - 1);
        }
    }
    Ok(missing)
}

fn has_work(lane: &GpuLane, launch: &Call) -> bool {
    let next = lane.ops.partition_point(|op| op.called < launch.start);
    let mut near = lane.ops.range(next.saturating_sub(1)..lane.ops.len().min(next + 1));
    near.any(|op| op.thread == launch.thread && op.called <= launch.end && op.returned >= launch.end)
}

/// Adds an op of the given kind for each launch in `empty`, which holds indices into `calls`. Launches in a row share
/// the time until the GPU is known to have finished them.
fn insert_graphs(lane: &mut GpuLane, calls: &[Call], empty: &[usize], kind: u32) {
    let next_op = |at: &usize| lane.ops.partition_point(|op| op.called < calls[*at].start);
    let mut graphs = Vec::new();
    for row in empty.chunk_by(|a, b| a + 1 == *b && next_op(a) == next_op(b)) {
        let (first, last) = (calls[row[0]], row[row.len() - 1]);
        let next = next_op(&last);
        let sync = calls.get(last + 1).filter(|call| !call.is_launch && call.thread == first.thread);
        let sync = sync.filter(|sync| lane.ops.get(next).is_none_or(|op| sync.start < op.called));
        let queued = lane.ops.get(next).filter(|op| op.start.saturating_sub(op.returned) > MAX_LAUNCH_LATENCY_NS);
        let Some(end) = sync.map(|sync| sync.end).or(queued.map(|op| op.start)) else { continue };
        let start = next.checked_sub(1).map_or(first.end, |previous| first.end.max(lane.ops.at(previous).end));
        let each = end.saturating_sub(start) / row.len() as i64;
        for (nth, launch) in (0..).zip(row).map(|(nth, at)| (nth, calls[*at])).filter(|_| each > 0) {
            let end = start + (nth + 1) * each;
            let start = (end - each).max(launch.start).min(end);
            let (called, returned, thread) = (launch.start, launch.end, launch.thread);
            graphs.push(LaunchedOp { start, end, called, returned, thread, kind, is_in_graph: true });
        }
    }
    lane.ops = Packed::sorted(lane.ops.iter().chain(graphs), |op| op.called);
}
