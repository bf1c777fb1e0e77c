//! Says how the diagnosis makes up for what a trace lacks.

use gpuscope_stats::cuda::{GpuLane, GpuLanes, GpuWorkKind, LaunchedOp};
use gpuscope_stats::readable::{count, time};

use crate::context::AnalysisContext;

/// Returns a sentence for each repair.
pub fn describe(work: &GpuLanes, context: &AnalysisContext) -> Vec<String> {
    let mut repairs = Vec::new();
    if work.graphs_without_kernels > 0 {
        repairs.push(format!(
            "{} graph launches have no kernels in this trace. The GPU is taken to have run them until later work started or a \
             wait ended.",
            count(work.graphs_without_kernels as f64)
        ));
    }
    let lacks_node = |op: &LaunchedOp| {
        let detail = &work.kind(op).detail;
        op.is_in_graph && detail.graph_node.is_none() && detail.class != GpuWorkKind::Graph
    };
    let count_in = |lane: &GpuLane| {
        let mut previous = None;
        lane.ops.iter().filter(|op| previous.replace(op.called) != Some(op.called) && lacks_node(op)).count()
    };
    let without_nodes: usize = work.lanes.iter().map(count_in).sum();
    if without_nodes > 0 {
        let launches = count(without_nodes as f64);
        repairs.push(format!(
            "The kernels of {launches} graph launches have no node ids, so they were told by their calls."
        ));
    }
    let queued = context.lanes.iter().filter(|lane| lane.follows_untraced_work()).map(|lane| lane.ops.at(0));
    if let Some(waited) = queued.map(|first| first.start.saturating_sub(first.returned)).max() {
        let waited = time(waited as f64);
        repairs.push(format!(
            "The first work waits {waited} behind work from before the recording. That time is left out."
        ));
    }
    repairs
}
