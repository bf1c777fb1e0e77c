//! Links GPU work to the calls that the trace records for it.

use gpuscope_model::tables::work_operator;
use rustc_hash::FxHashMap;

use super::call_tree::CallTree;
use super::recorded::RecordedCall;
use crate::cuda::{GpuLanes, GpuWorkKind, LaunchedOp, graph_node_origins};
use crate::{Result, View};

/// The operator of one kernel, copy or memset.
#[derive(Clone, Copy, Debug)]
pub(super) struct Link {
    pub call: u32,
    /// It is the first work of one execution of the call.
    pub is_first: bool,
    pub is_inherited: bool,
}

/// Links each op to the call that the trace names for it, or that captured it in a graph, or that launched it.
pub(super) fn direct_links(
    view: &View,
    lanes: &GpuLanes,
    recorded: &[RecordedCall],
    tree: &CallTree,
) -> Result<Vec<Vec<Option<Link>>>> {
    let stated = view.trace().rows::<work_operator::Row>()?;
    let ids = (0..).zip(recorded).filter(|_| !stated.is_empty());
    let ids: FxHashMap<i64, u32> = ids.filter_map(|(at, call)| Some((call.id?, at))).collect();
    let stated = stated.iter().filter_map(|row| Some(((row.start, row.device, row.stream), *ids.get(&row.operator)?)));
    let stated: FxHashMap<_, _> = stated.collect();
    let origins = graph_node_origins(view)?;
    let captured = Vec::from_iter(lanes.kinds.iter().map(|kind| {
        let (thread, time) = origins.get(&(kind.process, kind.detail.graph_node?))?;
        tree.at(*thread, *time)
    }));

    // For each call, the graph launch that last executed it. A call outside graphs executes once.
    let mut last_execution = vec![None; recorded.len()];
    let mut link = |op: LaunchedOp| {
        let detail = lanes.kind(&op).detail;
        let launched = || tree.at(op.thread, launch_time(&op));
        let named = || stated.get(&(op.start, detail.device, detail.stream)).copied();
        let call = captured[op.kind as usize].or_else(named).or_else(launched)?;
        let is_replayed = op.is_in_graph && detail.class != GpuWorkKind::Graph;
        let execution = Some(if is_replayed && op.has_call() { op.returned } else { 0 });
        let is_first = std::mem::replace(&mut last_execution[call as usize], execution) != execution;
        Some(Link { call, is_first, is_inherited: false })
    };
    Ok(lanes.lanes.iter().map(|lane| lane.ops.iter().map(&mut link).collect()).collect())
}

/// A moment well inside the call that launched an op, as the clocks of calls and operators may differ a little.
fn launch_time(op: &LaunchedOp) -> i64 {
    // Where the GPU's clock is early, `called` is the op's start and not the call's.
    if op.called < op.start { op.called.midpoint(op.returned) } else { op.returned.saturating_sub(1) }
}
