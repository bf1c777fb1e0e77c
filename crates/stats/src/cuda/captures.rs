//! The NVTX ranges under which the nodes of CUDA graphs were captured.

use gpuscope_model::tables::graph_node;
use gpuscope_model::{ProcessId, ThreadId};
use rustc_hash::FxHashMap;

use crate::nvtx::{NvtxRanges, RangeNesting};
use crate::{Result, View};

/// A path names at most this many ranges, the innermost. A server may have a range open for each of its requests.
const MAX_PATH_RANGES: usize = 64;

/// For each graph node, the path of NVTX ranges that were open when it was captured.
#[derive(Default)]
pub struct GraphCaptures {
    /// For each node, an index into `paths`.
    nodes: FxHashMap<(ProcessId, i64), usize>,
    paths: Vec<String>,
}

impl GraphCaptures {
    /// Loads the captures of the whole trace. The view's filter does not apply, as a capture may be long before its
    /// window.
    pub fn load(view: &View) -> Result<Self> {
        let made = graph_node_origins(view)?;
        if made.is_empty() {
            return Ok(Self::default());
        }
        let ranges = NvtxRanges::load_within_threads(&view.unfiltered())?;
        let nesting = RangeNesting::new(&ranges.all)?;
        let mut captures = Self::default();
        let mut by_innermost = FxHashMap::default();
        for (node, (thread, time)) in made {
            // Operators and libraries' ranges have reports of their own.
            let around = nesting.around(thread, time, time).take(MAX_PATH_RANGES);
            let mut around = around.filter(|at| ranges.is_annotation(&ranges.all[*at])).peekable();
            let Some(innermost) = around.peek().copied() else { continue };
            let path = *by_innermost.entry(innermost).or_insert_with(|| {
                let mut texts = Vec::from_iter(around.map(|at| ranges.text(&ranges.all[at])));
                texts.reverse();
                captures.paths.push(texts.join("/"));
                captures.paths.len() - 1
            });
            captures.nodes.insert(node, path);
        }
        Ok(captures)
    }

    /// The ranges around a node's capture, from the outermost, as in `capture/layer/attention`.
    pub fn path(&self, process: ProcessId, node: i64) -> Option<&str> {
        self.nodes.get(&(process, node)).map(|path| self.paths[*path].as_str())
    }
}

/// For each graph node of a process, the thread and time at which it was captured or added.
pub fn graph_node_origins(view: &View) -> Result<FxHashMap<(ProcessId, i64), (ThreadId, i64)>> {
    let mut events = view.trace().rows::<graph_node::Row>()?;
    // A node gets a new id when its graph is cloned or instantiated, and keeps the thread and time of the original.
    events.sort_by_key(|event| event.start);
    let mut made = FxHashMap::default();
    for event in events {
        let process = event.thread.process();
        match event.original_node.and_then(|original| made.get(&(process, original))).copied() {
            Some(origin) => drop(made.insert((process, event.node), origin)),
            None => drop(made.entry((process, event.node)).or_insert((event.thread, event.start))),
        }
    }
    Ok(made)
}
