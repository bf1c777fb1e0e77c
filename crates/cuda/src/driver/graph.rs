//! Graphs, and their nodes as work that can run by itself.

use std::collections::{BTreeSet, HashMap};
use std::marker::PhantomData;

use super::{Context, Driver, Launch, Stream, fetch, shape_of};
use crate::library::call;
use crate::{Error, Result, sys};

/// A `CUgraph`.
#[derive(Clone, Copy, Debug)]
pub struct Graph(pub(crate) usize);

/// A `CUgraphExec`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GraphExec(pub(crate) usize);

/// A copy of a graph, which stays as it is whatever the program does to its own.
#[derive(Debug)]
pub struct GraphCopy {
    driver: &'static Driver,
    handle: usize,
    /// The copy of each child graph that an edit has given to one of the nodes.
    children: HashMap<usize, GraphCopy>,
}

/// The kinds of node whose edits a [`GraphCopy`] can follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKind {
    Kernel,
    Copy,
    Memset,
    ChildGraph,
}

/// A change that a call of the program has made to one node of an executable graph.
#[derive(Clone, Copy, Debug)]
pub struct NodeEdit<'a> {
    pub(crate) kind: NodeKind,
    /// The node, in the graph that the executable one was made from.
    pub(crate) node: usize,
    /// The address of the node's new parameters, which last as long as the call, or its new child graph.
    pub(crate) change: usize,
    pub(crate) call: PhantomData<&'a ()>,
}

/// The work of one graph node.
#[derive(Debug)]
pub enum NodeWork<'a> {
    /// A kernel launch, with the context that it is bound to, if any.
    Kernel(Launch<'a>, Option<Context>),
    Transfer(Transfer),
    /// The node records or waits for an event outside the graph.
    Event,
    /// The node calls the host, or does something else that cannot be undone.
    Other,
}

/// The arguments of a copy node or a memset node.
#[derive(Debug)]
pub enum Transfer {
    Copy(sys::CopyNode),
    Memset(sys::MemsetNode),
}

impl Driver {
    /// The number of nodes of a graph. A child graph counts as one.
    pub fn node_count(&self, graph: Graph) -> Result<usize> {
        let mut count = 0;
        // SAFETY: the driver checks the handle, and a null array asks for the count.
        unsafe { call!(self, cuGraphGetNodes(graph.0, std::ptr::null_mut(), &mut count)) }.map(|()| count)
    }
}

impl GraphCopy {
    /// Clones a graph. The driver refuses graphs with allocation nodes or conditional nodes.
    pub fn new(driver: &'static Driver, graph: Graph) -> Result<Self> {
        // SAFETY: the driver checks the handle.
        Ok(Self { driver, handle: unsafe { fetch!(driver, cuGraphClone(graph.0)) }?, children: HashMap::new() })
    }

    /// Makes the same change to the copy. It fails for a node inside a child graph.
    pub fn apply(&mut self, NodeEdit { kind, node, change, .. }: NodeEdit) -> Result<()> {
        let driver = self.driver;
        // SAFETY: the driver has just accepted the node and the change for a node of this kind.
        unsafe {
            let own = fetch!(driver, cuGraphNodeFindInClone(node, self.handle))?;
            match kind {
                NodeKind::Kernel => call!(driver, cuGraphKernelNodeSetParams_v2(own, change)),
                NodeKind::Copy => call!(driver, cuGraphMemcpyNodeSetParams(own, change)),
                NodeKind::Memset => call!(driver, cuGraphMemsetNodeSetParams(own, change)),
                // The driver has no call that replaces the child of a graph which is not executable.
                NodeKind::ChildGraph => {
                    Self::new(driver, Graph(change)).map(|child| _ = self.children.insert(own, child))
                }
            }
        }
    }

    /// The work of all nodes, in topological order and with child graphs expanded. Kernels go into `stream`.
    pub fn nodes(&self, stream: Stream) -> Result<Vec<NodeWork<'_>>> {
        let mut work = Vec::new();
        let mut left = self.ordered_nodes(self.handle)?;
        left.reverse();
        while let Some(node) = left.pop() {
            let driver = self.driver;
            let mut kind = 0;
            // SAFETY: the node is of our copy, and each call gets the struct for its kind to fill.
            unsafe {
                call!(driver, cuGraphNodeGetType(node, &mut kind))?;
                match kind {
                    sys::CU_GRAPH_NODE_TYPE_KERNEL => work.push(self.kernel(node, stream)?),
                    sys::CU_GRAPH_NODE_TYPE_MEMCPY => {
                        let mut copy = Default::default();
                        call!(driver, cuGraphMemcpyNodeGetParams(node, &mut copy))?;
                        work.push(NodeWork::Transfer(Transfer::Copy(copy)));
                    }
                    sys::CU_GRAPH_NODE_TYPE_MEMSET => {
                        let mut memset = Default::default();
                        call!(driver, cuGraphMemsetNodeGetParams(node, &mut memset))?;
                        work.push(NodeWork::Transfer(Transfer::Memset(memset)));
                    }
                    sys::CU_GRAPH_NODE_TYPE_GRAPH => {
                        let mut child = 0;
                        call!(driver, cuGraphChildGraphNodeGetGraph(node, &mut child))?;
                        let child = self.children.get(&node).map_or(child, |edited| edited.handle);
                        left.extend(self.ordered_nodes(child)?.into_iter().rev());
                    }
                    sys::CU_GRAPH_NODE_TYPE_WAIT_EVENT | sys::CU_GRAPH_NODE_TYPE_EVENT_RECORD => {
                        work.push(NodeWork::Event)
                    }
                    sys::CU_GRAPH_NODE_TYPE_EMPTY => {}
                    _ => work.push(NodeWork::Other),
                }
            }
        }
        Ok(work)
    }

    fn ordered_nodes(&self, graph: usize) -> Result<Vec<usize>> {
        let driver = self.driver;
        let none = std::ptr::null_mut();
        let (mut node_count, mut edge_count) = (0, 0);
        // SAFETY: null arrays ask for the counts, and the arrays then have that length. An edge's data is 8 bytes.
        unsafe {
            let get_edges = |from, to, data, count: &mut usize| {
                match call!(driver, cuGraphGetEdges_v2(graph, from, to, data, count)) {
                    // Before CUDA 12.3, edges have no data.
                    Err(Error::Missing(_)) => call!(driver, cuGraphGetEdges(graph, from, to, count)),
                    result => result,
                }
            };
            call!(driver, cuGraphGetNodes(graph, none, &mut node_count))?;
            get_edges(none, none, none.cast(), &mut edge_count)?;
            let mut nodes = vec![0; node_count];
            let (mut from, mut to, mut data) = (vec![0; edge_count], vec![0; edge_count], vec![0; edge_count]);
            if node_count > 0 {
                call!(driver, cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut node_count))?;
            }
            if edge_count > 0 {
                get_edges(from.as_mut_ptr(), to.as_mut_ptr(), data.as_mut_ptr(), &mut edge_count)?;
            }
            Ok(in_order(&nodes, from.into_iter().zip(to)))
        }
    }

    fn kernel(&self, node: usize, stream: Stream) -> Result<NodeWork<'_>> {
        const SHAPE_ATTRIBUTES: [u32; 4] = [
            sys::CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
            sys::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
            sys::CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
            sys::CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION,
        ];
        let attribute = |id| {
            let mut value = [0; 8];
            // SAFETY: the value has the size of the driver's union.
            unsafe { call!(self.driver, cuGraphKernelNodeGetAttribute(node, id, &mut value)) }.ok()?;
            (value[0] as u32 != 0).then_some(sys::LaunchAttribute { id, value })
        };
        let mut found = sys::KernelNode::default();
        // SAFETY: the node keeps its arguments as long as our copy of the graph lasts.
        unsafe {
            call!(self.driver, cuGraphKernelNodeGetParams_v2(node, &mut found))?;
            let handle = if found.func == 0 { found.kern } else { found.func };
            let attributes = SHAPE_ATTRIBUTES.into_iter().filter_map(attribute).collect();
            let launch = Launch::new(handle, shape_of!(found), stream, attributes, [found.kernelParams, found.extra]);
            Ok(NodeWork::Kernel(launch, (found.ctx != 0).then_some(Context(found.ctx))))
        }
    }
}

impl Drop for GraphCopy {
    fn drop(&mut self) {
        // SAFETY: the graph is ours.
        let _ = unsafe { call!(self.driver, cuGraphDestroy(self.handle)) };
    }
}

/// Sorts the nodes topologically, and keeps the given order where the edges allow it.
fn in_order(nodes: &[usize], edges: impl Iterator<Item = (usize, usize)>) -> Vec<usize> {
    let indices: HashMap<usize, usize> = nodes.iter().copied().zip(0..).collect();
    let mut pending_inputs = vec![0_usize; nodes.len()];
    let mut followers = vec![Vec::new(); nodes.len()];
    for (from, to) in edges.filter_map(|(from, to)| Some((*indices.get(&from)?, *indices.get(&to)?))) {
        pending_inputs[to] += 1;
        followers[from].push(to);
    }
    let mut ready: BTreeSet<usize> = (0..nodes.len()).filter(|index| pending_inputs[*index] == 0).collect();
    let mut order = Vec::new();
    while let Some(index) = ready.pop_first() {
        order.push(nodes[index]);
        for follower in &followers[index] {
            pending_inputs[*follower] -= 1;
            ready.extend((pending_inputs[*follower] == 0).then_some(*follower));
        }
    }
    order
}

impl Transfer {
    /// The address that the transfer reads from, or `None` for a memset or a CUDA array.
    pub fn source(&self) -> Option<u64> {
        match self {
            Self::Copy(copy) => address_of(copy.srcMemoryType, copy.srcHost, copy.srcDevice),
            Self::Memset(_) => None,
        }
    }

    /// The address that the transfer writes to, or `None` for a CUDA array.
    pub fn destination(&self) -> Option<u64> {
        match self {
            Self::Copy(copy) => address_of(copy.dstMemoryType, copy.dstHost, copy.dstDevice),
            Self::Memset(memset) => Some(memset.dst),
        }
    }
}

fn address_of(memory_type: u32, host: usize, device: u64) -> Option<u64> {
    match memory_type {
        sys::CU_MEMORYTYPE_HOST => Some(host as u64),
        sys::CU_MEMORYTYPE_DEVICE | sys::CU_MEMORYTYPE_UNIFIED => Some(device),
        _ => None,
    }
}

impl Driver {
    /// Runs a copy or memset in the null stream.
    ///
    /// # Safety
    /// It writes what its owner meant it to write once.
    pub unsafe fn transfer(&self, transfer: &Transfer) -> Result<()> {
        // SAFETY: the driver gave us these arguments.
        unsafe {
            match transfer {
                Transfer::Copy(copy) => call!(self, cuMemcpy3D_v2(copy)),
                Transfer::Memset(set) => (0..set.height).try_for_each(|row| {
                    let start = set.dst + (row * set.pitch) as u64;
                    match set.elementSize {
                        1 => call!(self, cuMemsetD8_v2(start, set.value as u8, set.width)),
                        2 => call!(self, cuMemsetD16_v2(start, set.value as u16, set.width)),
                        _ => call!(self, cuMemsetD32_v2(start, set.value, set.width)),
                    }
                }),
            }
        }
    }

    /// # Safety
    /// The graph writes what its owner meant it to write once.
    pub unsafe fn launch_graph(&self, graph: GraphExec, stream: Stream) -> Result<()> {
        // SAFETY: the driver checks the handles.
        unsafe { call!(self, cuGraphLaunch(graph.0, stream.0)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_comes_after_all_that_it_depends_on() {
        let diamond = [(40, 20), (40, 30), (20, 10), (30, 10)];
        assert_eq!(in_order(&[10, 20, 30, 40, 50], diamond.into_iter()), [40, 20, 30, 10, 50]);
    }
}
