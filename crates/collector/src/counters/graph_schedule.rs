//! The nodes of a CUDA graph, as work that can run outside the graph.

use gpuscope_cubin::is_collective;
use gpuscope_cuda::{GraphCopy, NodeWork, Stream, Transfer};
use gpuscope_wire::counters::SkipReason;

use super::SharedState;
use super::target::LaunchTarget;
use super::work::LoadedKernel;

/// A graph node that can run outside its graph.
pub enum Node<'a> {
    Kernel(LoadedKernel<'a>),
    Transfer(Transfer),
}

impl<'a> Node<'a> {
    pub fn kernel(&self) -> Option<&LoadedKernel<'a>> {
        if let Self::Kernel(loaded) = self { Some(loaded) } else { None }
    }
}

/// The nodes of a graph, in topological order.
pub struct GraphSchedule<'a> {
    pub nodes: Vec<Node<'a>>,
    /// Whether the graph has event nodes, which `nodes` leaves out.
    pub has_events: bool,
    /// The reason why the nodes cannot run one by one, if there is one.
    pub skip_reason: Option<SkipReason>,
}

impl<'a> GraphSchedule<'a> {
    pub fn new(
        shared: &SharedState,
        target: LaunchTarget,
        graph: &'a GraphCopy,
        stream: Stream,
    ) -> gpuscope_cuda::Result<Self> {
        let mut nodes = Vec::new();
        let mut skip_reasons = Vec::new();
        let mut has_events = false;
        for step in graph.nodes(stream)? {
            match step {
                NodeWork::Kernel(launch, context) if context.is_none_or(|context| context == target.context) => {
                    let loaded = LoadedKernel::new(shared, launch, None)?;
                    skip_reasons.extend(is_collective(&loaded.name).then_some(SkipReason::Collective));
                    nodes.push(Node::Kernel(loaded));
                }
                NodeWork::Transfer(transfer) => nodes.push(Node::Transfer(transfer)),
                NodeWork::Event => has_events = true,
                NodeWork::Kernel(..) | NodeWork::Other => skip_reasons.push(SkipReason::GraphHasSideEffects),
            }
        }
        Ok(Self { nodes, has_events, skip_reason: skip_reasons.into_iter().min() })
    }

    pub fn kernels(&self) -> Vec<&LoadedKernel<'a>> {
        self.nodes.iter().filter_map(Node::kernel).collect()
    }

    pub fn transfers(&self) -> Vec<&Transfer> {
        self.nodes
            .iter()
            .filter_map(|node| if let Node::Transfer(transfer) = node { Some(transfer) } else { None })
            .collect()
    }
}
