//! Finds the originals of the nodes that come from child graphs, which is how XLA puts cuBLAS's kernels into a graph.
//!
//! Instantiating a graph clones each child graph, and then moves its nodes into the executable graph under new ids, of
//! which CUPTI does not tell. An id is a graph's number and an index. The moved nodes get the indices after the graph's
//! own, in the order in which they were cloned.

use std::collections::BTreeMap;

use gpuscope_wire::records::GraphNode;

const INDEX_BITS: u32 = 32;
const MAX_GRAPHS: usize = 1 << 18;

/// A graph that was made by cloning another.
struct ClonedGraph {
    tid: u32,
    nodes: u64,
    /// When its first and last nodes were cloned.
    times: [u64; 2],
    has_moved_nodes: bool,
}

/// The cloned graphs of one process, by their numbers.
#[derive(Default)]
pub struct ChildGraphs(BTreeMap<u64, ClonedGraph>);

impl ChildGraphs {
    pub fn observe(&mut self, GraphNode { time, tid, node, original }: GraphNode) {
        if original != 0 {
            if self.0.len() == MAX_GRAPHS {
                self.0.pop_first();
            }
            let new = ClonedGraph { tid, nodes: 0, times: [time; 2], has_moved_nodes: false };
            let graph = self.0.entry(node >> INDEX_BITS).or_insert(new);
            (graph.nodes, graph.times[1]) = (graph.nodes + 1, time);
        }
    }

    /// If this is the first moved node of its graph that runs, returns the records that CUPTI left out for all of them.
    pub fn moved_nodes(&mut self, node: u64) -> Vec<GraphNode> {
        let number = node >> INDEX_BITS;
        let Some(parent) = self.0.get_mut(&number) else { return Vec::new() };
        let (first, tid, time) = ((number << INDEX_BITS) + parent.nodes, parent.tid, parent.times[1]);
        if node < first || std::mem::replace(&mut parent.has_moved_nodes, true) {
            return Vec::new();
        }
        let later = self.0.range(number + 1..).filter(|(_, graph)| graph.tid == tid);
        let children = Vec::from_iter(later.take_while(|(_, graph)| graph.times[1] <= time));
        // Where children have children of their own, the order of the moved nodes is not known.
        if children.windows(2).any(|pair| pair[1].1.times[0] < pair[0].1.times[1]) {
            return Vec::new();
        }
        let originals =
            children.iter().flat_map(|(child, graph)| (0..graph.nodes).map(|index| (**child << INDEX_BITS) + index));
        (first..).zip(originals).map(|(node, original)| GraphNode { time, tid, node, original }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The order of the clones and the ids of the kernels are those that CUPTI 13.0 gave for a program of JAX.
    #[test]
    fn moved_nodes_follow_the_graphs_own() {
        let id = |(graph, index): (u64, u64)| graph << INDEX_BITS | index;
        let mut graphs = ChildGraphs::default();
        let clones = [(167, 0), (168, 0), (168, 1), (167, 1), (169, 0), (167, 2), (170, 0)];
        for (time, node) in (0..).zip(clones) {
            graphs.observe(GraphNode { time, tid: 1, node: id(node), original: 1 });
        }
        assert!(graphs.moved_nodes(id((167, 2))).is_empty());
        let moved = Vec::from_iter(graphs.moved_nodes(id((167, 4))).iter().map(|moved| [moved.node, moved.original]));
        assert_eq!(moved, [[(167, 3), (168, 0)], [(167, 4), (168, 1)], [(167, 5), (169, 0)]].map(|pair| pair.map(id)));
        assert!(graphs.moved_nodes(id((167, 5))).is_empty());
    }
}
