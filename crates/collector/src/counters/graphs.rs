//! Our copies of the program's graphs, and their nodes as work that can run by itself.

use std::sync::{Arc, Mutex};

use gpuscope_cubin::is_collective;
use gpuscope_cuda::{Driver, Graph, GraphCopy, GraphExec, NodeWork, Stream, Transfer};
use gpuscope_wire::counters::SkipReason;
use rustc_hash::FxHashMap;

use super::Profiler;
use super::bench::Site;
use super::work::Subject;
use crate::link::lock;

/// With whether the program has changed the executable graph since the copy was made.
#[derive(Default)]
pub struct Graphs(Mutex<FxHashMap<GraphExec, (Arc<GraphCopy>, bool)>>);

impl Graphs {
    pub fn define(&self, driver: &'static Driver, exec: GraphExec, graph: Graph) {
        self.forget(exec);
        if let Ok(copy) = GraphCopy::new(driver, graph) {
            lock(&self.0).insert(exec, (Arc::new(copy), false));
        }
    }

    pub fn note_edit(&self, exec: GraphExec) {
        lock(&self.0).entry(exec).and_modify(|(_, is_edited)| *is_edited = true);
    }

    pub fn forget(&self, exec: GraphExec) {
        // Dropping it calls the driver, so the lock goes first.
        let known = lock(&self.0).remove(&exec);
        drop(known);
    }

    pub fn find(&self, exec: GraphExec) -> Option<(Arc<GraphCopy>, bool)> {
        lock(&self.0).get(&exec).cloned()
    }
}

pub enum Node<'a> {
    Kernel(Subject<'a>),
    Transfer(Transfer),
}

impl<'a> Node<'a> {
    pub fn kernel(&self) -> Option<&Subject<'a>> {
        if let Self::Kernel(subject) = self { Some(subject) } else { None }
    }
}

/// A graph's work, in an order in which it can run.
pub struct Script<'a> {
    pub nodes: Vec<Node<'a>>,
    /// Its nodes leave these out.
    pub has_events: bool,
    /// Why its nodes cannot run one by one.
    pub obstacle: Option<SkipReason>,
}

impl<'a> Script<'a> {
    pub fn new(profiler: &Profiler, site: Site, graph: &'a GraphCopy, stream: Stream) -> gpuscope_cuda::Result<Self> {
        let (mut nodes, mut obstacles, mut has_events) = (Vec::new(), Vec::new(), false);
        for step in graph.nodes(stream)? {
            match step {
                NodeWork::Kernel(launch, context) if context.is_none_or(|context| context == site.context) => {
                    let subject = Subject::new(profiler, launch, None)?;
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
