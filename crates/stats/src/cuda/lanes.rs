//! Joins the GPU's work to the calls that launched it, and divides it into lanes: one for each process and GPU.

use std::collections::BTreeMap;

use gpuscope_model::{CallKind, ProcessId, StringId, ThreadId};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::work::OpKind;
use super::{GpuOps, GpuWorkDetail, GpuWorkKind, by_op, missing_graphs};
use crate::numbering::Numbering;
use crate::{Result, View};

/// One kernel, copy, memset or whole graph, with the call that launched it. Times are in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct LaunchedOp {
    pub start: i64,
    pub end: i64,
    /// The start of the call. It is an estimate if the call was not recorded, and `i64::MIN` if the call came before
    /// the recording began.
    pub called: i64,
    /// The end of the call.
    pub returned: i64,
    /// The thread of the call, or the default if the call was not recorded.
    pub thread: ThreadId,
    /// An index into [`GpuLanes::kinds`].
    pub kind: u32,
    /// A graph launched the op. All ops of one graph launch share their call.
    pub is_in_graph: bool,
}

impl LaunchedOp {
    pub fn duration(&self) -> i64 {
        self.end - self.start
    }

    pub fn has_call(&self) -> bool {
        self.thread != ThreadId::default()
    }
}

/// The work of one process on one GPU.
pub struct GpuLane {
    pub process: ProcessId,
    pub device: u32,
    /// The ops, in the order of their calls, and then of their starts.
    pub ops: Vec<LaunchedOp>,
}

/// All GPU work of a view. Steps, operators and the diagnosis refer to an op by its lane and its index in that lane.
pub struct GpuLanes<'v> {
    /// The kinds that the ops share. No two are equal.
    pub kinds: Vec<OpKind<'v, GpuWorkDetail>>,
    /// The lanes, sorted by process and then by GPU. None is empty.
    pub lanes: Vec<GpuLane>,
    /// The number of graph launches whose kernels the trace lacks. Where their time shows, each is one op.
    pub graphs_without_kernels: usize,
}

impl<'v> GpuLanes<'v> {
    pub fn load(view: &'v View) -> Result<Self> {
        let work = GpuOps::all(view)?;
        let mut distinct = Numbering::default();
        let numbers =
            Vec::from_iter(work.kinds.iter().map(|kind| distinct.number((kind.process, &kind.name, kind.detail))));
        let kinds = distinct.into_keys().into_iter();
        let kinds = Vec::from_iter(kinds.map(|(process, name, detail)| OpKind { process, name: name.clone(), detail }));

        let mut ops = Vec::from_iter(work.ops.iter().map(|op| {
            let detail = work.kind(op).detail;
            LaunchedOp {
                start: op.start,
                end: op.end,
                called: op.start,
                returned: op.start,
                thread: ThreadId::default(),
                kind: numbers[op.kind as usize],
                is_in_graph: detail.graph_node.is_some() || detail.class == GpuWorkKind::Graph,
            }
        }));
        let names = view.strings()?.iter().filter(|(_, name)| CallKind::of(name) == CallKind::GraphLaunch);
        let graph_launches: FxHashSet<StringId> = names.map(|(id, _)| id).collect();
        for part in work.launches(view)? {
            // A runtime call may wrap a driver call.
            for call in by_op(&part).filter_map(|calls| calls.iter().min_by_key(|call| call.start)) {
                let op = &mut ops[call.op as usize];
                (op.called, op.returned, op.thread) = (call.start.min(op.start), call.end, call.thread);
                // Some producers give the kernels of a graph no node ids.
                op.is_in_graph |= graph_launches.contains(&call.name);
            }
        }
        drop(work);

        let lane_of = |op: &LaunchedOp| (kinds[op.kind as usize].process, kinds[op.kind as usize].detail.device);
        let mut lanes = BTreeMap::<_, Vec<LaunchedOp>>::new();
        if ops.iter().all(|op| lane_of(op) == lane_of(&ops[0])) {
            lanes.extend(ops.first().map(lane_of).map(|lane| (lane, ops)));
        } else {
            for run in ops.chunk_by(|a, b| lane_of(a) == lane_of(b)) {
                lanes.entry(lane_of(&run[0])).or_default().extend(run);
            }
        }
        let lanes = lanes.into_par_iter().map(|((process, device), mut ops)| {
            ops.sort_by_key(|op| op.start);
            estimate_missing_call_times(&mut ops, &kinds);
            ops.sort_by_key(|op| op.called);
            GpuLane { process, device, ops }
        });
        let mut work = Self { lanes: lanes.collect(), kinds, graphs_without_kernels: 0 };
        work.graphs_without_kernels = missing_graphs::restore(view, &mut work)?;
        Ok(work)
    }

    pub fn kind(&self, op: &LaunchedOp) -> &OpKind<'v, GpuWorkDetail> {
        &self.kinds[op.kind as usize]
    }
}

/// Estimates when the ops without a recorded call were launched. A stream runs its work in the order of the calls, and
/// work that comes before every known call was launched before the recording began. `ops` are sorted by start.
fn estimate_missing_call_times(ops: &mut [LaunchedOp], kinds: &[OpKind<GpuWorkDetail>]) {
    if ops.iter().all(LaunchedOp::has_call) {
        return;
    }
    let stream = |op: &LaunchedOp| kinds[op.kind as usize].detail.stream;
    let mut first_with_call = FxHashMap::default();
    for (at, op) in ops.iter().enumerate().filter(|(_, op)| op.has_call()) {
        first_with_call.entry(stream(op)).or_insert(at);
    }
    let mut next_call = FxHashMap::default();
    for (at, op) in ops.iter_mut().enumerate().rev() {
        if op.has_call() {
            next_call.insert(stream(op), op.called);
        } else if let Some(next) = next_call.get(&stream(op)) {
            op.called = if at < first_with_call[&stream(op)] { i64::MIN } else { op.start.min(*next) };
        }
    }
}
