//! Keeps the nodes of CUDA graphs and the operators that captured them for the later files of a run, as a server captures
//! its graphs long before it is recorded.

use gpuscope_model::ThreadId;
use gpuscope_model::tables::{graph_node, operator};
use rustc_hash::FxHashMap;

use super::pending::PendingRows;

/// The most rows that are kept of each table.
const MAX_ROWS: usize = 1 << 20;

/// The rows of all captures so far.
#[derive(Default)]
pub struct CapturedRows {
    nodes: Vec<graph_node::Row>,
    operators: Vec<operator::Row>,
    /// When each thread last made a node.
    last_nodes: FxHashMap<ThreadId, i64>,
}

impl CapturedRows {
    pub fn add_node(&mut self, node: &graph_node::Row) {
        if self.nodes.len() < MAX_ROWS {
            self.last_nodes.insert(node.thread, node.start);
            self.nodes.push(node.clone());
        }
    }

    /// Keeps a call that has just ended, if a node was made in it.
    pub fn add_operator(&mut self, call: &operator::Row) {
        if self.operators.len() < MAX_ROWS && self.last_nodes.get(&call.thread).is_some_and(|node| *node >= call.start)
        {
            self.operators.push(call.clone());
        }
    }

    /// Copies the rows to a new file. They are older than its time zero, so they get its first nanoseconds, in their order.
    pub fn copy_to(&mut self, file: &mut PendingRows) {
        let spans = self.operators.iter().flat_map(|call| [call.start, call.start + call.duration]);
        let mut times = Vec::from_iter(spans.chain(self.nodes.iter().map(|node| node.start)));
        times.sort_unstable();
        let rank = |time: i64| times.partition_point(|earlier| *earlier < time) as i64 + 1;
        for call in &mut self.operators {
            (call.start, call.duration) = (rank(call.start), rank(call.start + call.duration) - rank(call.start));
        }
        self.nodes.iter_mut().for_each(|node| node.start = rank(node.start));
        self.last_nodes.clear();
        file.operator.extend_from_slice(&self.operators);
        file.graph_node.extend_from_slice(&self.nodes);
    }
}
