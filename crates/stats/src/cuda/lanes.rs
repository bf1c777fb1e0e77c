//! Joins the GPU's work to the calls that launched it, and divides it into lanes: one for each process and GPU.

use std::collections::BTreeMap;

use gpuscope_model::{CallKind, ProcessId, StringId, ThreadId};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::correlated::OpRun;
use super::work::OpKind;
use super::{CorrelatedOps, GpuWorkDetail, GpuWorkKind, by_op, missing_graphs};
use crate::packed::{Packable, Packed};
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
    #[inline]
    pub fn duration(&self) -> i64 {
        self.end - self.start
    }

    #[inline]
    pub fn has_call(&self) -> bool {
        self.thread != ThreadId::default()
    }
}

impl Packable for LaunchedOp {
    type Fields = [i64; 6];

    #[inline]
    fn to_fields(&self) -> [i64; 6] {
        let Self { start, called, returned, .. } = *self;
        let kind = i64::from(self.kind) << 1 | i64::from(self.is_in_graph);
        [start, self.duration(), kind, start.wrapping_sub(called), returned.wrapping_sub(called), self.thread.0]
    }

    #[inline]
    fn from_fields([start, duration, kind, since_call, call_duration, thread]: [i64; 6]) -> Self {
        let called = start.wrapping_sub(since_call);
        Self {
            start,
            end: start.wrapping_add(duration),
            called,
            returned: called.wrapping_add(call_duration),
            thread: ThreadId(thread),
            kind: (kind >> 1) as u32,
            is_in_graph: kind & 1 == 1,
        }
    }
}

/// The call that launched an op of an [`OpRun`].
#[derive(Clone, Copy)]
struct Call {
    op: u32,
    start: i64,
    duration: i64,
    thread: ThreadId,
    launches_graph: bool,
}

impl Packable for Call {
    type Fields = [i64; 5];

    #[inline]
    fn to_fields(&self) -> [i64; 5] {
        [self.op.into(), self.start, self.duration, self.thread.0, self.launches_graph.into()]
    }

    #[inline]
    fn from_fields([op, start, duration, thread, launches_graph]: [i64; 5]) -> Self {
        Self { op: op as u32, start, duration, thread: ThreadId(thread), launches_graph: launches_graph == 1 }
    }
}

/// The work of one process on one GPU.
pub struct GpuLane {
    pub process: ProcessId,
    pub device: u32,
    /// The ops, in the order of their calls, and then of their starts.
    pub ops: Packed<LaunchedOp>,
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
        let work = CorrelatedOps::load(view)?;
        let names = view.strings()?.iter().filter(|(_, name)| CallKind::of(name) == CallKind::GraphLaunch);
        let graph_launches: FxHashSet<StringId> = names.map(|(id, _)| id).collect();
        let calls = work.join(view, |_, pairs| {
            // A runtime call may wrap a driver call.
            let outermost = by_op(pairs).filter_map(|calls| calls.iter().min_by_key(|call| call.start));
            Packed::from_iter(outermost.map(|call| Call {
                op: call.op,
                start: call.start,
                duration: call.duration(),
                thread: call.thread,
                launches_graph: graph_launches.contains(&call.name),
            }))
        })?;

        let CorrelatedOps { kinds, runs } = work;
        let runs = runs.into_par_iter().zip(calls).flat_map_iter(|(run, calls)| {
            let mut ops = with_calls(&run, &calls, &kinds);
            let device = |op: &LaunchedOp| kinds[op.kind as usize].detail.device;
            ops.sort_by_key(|op| (device(op), op.called, op.start));
            Vec::from_iter(ops.chunk_by(|a, b| device(a) == device(b)).map(|ops| {
                let has_calls = ops.iter().all(LaunchedOp::has_call);
                ((run.process, device(&ops[0])), (Packed::from_iter(ops.iter().copied()), has_calls))
            }))
        });
        let mut lanes = BTreeMap::<_, (Vec<_>, Vec<bool>)>::new();
        runs.collect::<Vec<_>>().into_iter().for_each(|(lane, run)| lanes.entry(lane).or_default().extend([run]));
        let lanes = lanes.into_par_iter().map(|((process, device), (runs, have_calls))| {
            let mut ops = Packed::merged(runs, |op| (op.called, op.start));
            if have_calls.contains(&false) {
                ops = Packed::sorted(ops.iter(), |op| op.start);
                estimate_missing_call_times(&mut ops, &kinds);
                ops = Packed::sorted(ops.iter(), |op| op.called);
            }
            GpuLane { process, device, ops }
        });
        let mut work = Self { lanes: lanes.collect(), kinds, graphs_without_kernels: 0 };
        work.graphs_without_kernels = missing_graphs::restore(view, &mut work)?;
        super::graphics::add(view, &mut work)?;
        Ok(work)
    }

    pub fn kind(&self, op: &LaunchedOp) -> &OpKind<'v, GpuWorkDetail> {
        &self.kinds[op.kind as usize]
    }
}

/// Gives each op of a run the first of its calls.
fn with_calls(run: &OpRun, calls: &[Packed<Call>], kinds: &[OpKind<GpuWorkDetail>]) -> Vec<LaunchedOp> {
    let mut ops = Vec::from_iter(run.ops.iter().map(|op| {
        let kind = run.kinds[op.kind as usize];
        let detail = &kinds[kind as usize].detail;
        LaunchedOp {
            start: op.start,
            end: op.end,
            called: op.start,
            returned: op.start,
            thread: ThreadId::default(),
            kind,
            is_in_graph: detail.graph_node.is_some() || matches!(detail.class, GpuWorkKind::Graph),
        }
    }));
    let mut call_starts = vec![i64::MAX; ops.len()];
    calls.iter().flatten().for_each(|call| {
        let (op, earliest) = (&mut ops[call.op as usize], &mut call_starts[call.op as usize]);
        if call.start < *earliest {
            *earliest = call.start;
            (op.called, op.returned, op.thread) = (call.start.min(op.start), call.start + call.duration, call.thread);
            // Some producers give the kernels of a graph no node ids.
            op.is_in_graph |= call.launches_graph;
        }
    });
    ops
}

/// Estimates when the ops without a recorded call were launched. A stream runs its work in the order of the calls, and
/// work that comes before every known call was launched before the recording began. `ops` are sorted by start.
fn estimate_missing_call_times(ops: &mut Packed<LaunchedOp>, kinds: &[OpKind<GpuWorkDetail>]) {
    let stream = |op: &LaunchedOp| kinds[op.kind as usize].detail.stream;
    let mut first_with_call = FxHashMap::default();
    for (at, op) in ops.iter().enumerate().filter(|(_, op)| op.has_call()) {
        first_with_call.entry(stream(&op)).or_insert(at);
    }
    let mut next_call = FxHashMap::default();
    ops.change_backwards(|at, op| {
        if op.has_call() {
            next_call.insert(stream(op), op.called);
        } else if let Some(next) = next_call.get(&stream(op)) {
            op.called = if at < first_with_call[&stream(op)] { i64::MIN } else { op.start.min(*next) };
        }
    });
}
