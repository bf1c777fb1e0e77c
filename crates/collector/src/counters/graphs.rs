//! The nodes of a CUDA graph, as work that can run outside the graph.

use gpuscope_cubin::is_collective;
use gpuscope_cuda::{GraphCopy, NodeWork, Stream, Transfer};
use gpuscope_wire::counters::SkipReason;

use super::SharedState;
use super::target::Site;
use super::work::Subject;

/// A graph node that can run outside its graph.
pub enum Node<'a> {
    Kernel(Subject<'a>),
    Transfer(Transfer),
}

impl<'a> Node<'a> {
    pub fn kernel(&self) -> Option<&Subject<'a>> {
        if let Self::Kernel(subject) = self { Some(subject) } else { None }
    }
}

/// The nodes of a graph, in topological order.
pub struct Script<'a> {
    pub nodes: Vec<Node<'a>>,
    /// Whether the graph has event nodes, which `nodes` leaves out.
    pub has_events: bool,
    /// The reason why the nodes cannot run one by one, if there is one.
    pub obstacle: Option<SkipReason>,
}

impl<'a> Script<'a> {
    pub fn new(shared: &SharedState, site: Site, graph: &'a GraphCopy, stream: Stream) -> gpuscope_cuda::Result<Self> {
        let (mut nodes, mut obstacles, mut has_events) = (Vec::new(), Vec::new(), false);
        for step in graph.nodes(stream)? {
            match step {
                NodeWork::Kernel(launch, context) if context.is_none_or(|context| context == site.context) => {
                    let subject = Subject::new(shared, launch, None)?;
                    obstacles.extend(is_collective(&subject.name).then_some(SkipReason::Collective));
                    nodes.push(Node::Kernel(subject));
                }
                NodeWork::Transfer(transfer) => nodes.push(Node::Transfer(transfer)),
                NodeWork::Event => has_events = true,
                NodeWork::Kernel(..) | NodeWork::Other => obstacles.push(SkipReason::GraphHasSideEffects),
            }
        }
        Ok(Self { nodes, has_events, obstacle: obstacles.into_iter().min() })
    }

    pub fn kernels(&self) -> Vec<&Subject<'a>> {
        self.nodes.iter().filter_map(Node::kernel).collect()
    }

    pub fn transfers(&self) -> Vec<&Transfer> {
        self.nodes
            .iter()
            .filter_map(|node| if let Node::Transfer(transfer) = node { Some(transfer) } else { None })
            .collect()
    }
}
