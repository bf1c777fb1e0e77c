//! Gives each distinct Python stack one id, and its rows in `call_frame`.

use gpuscope_memory::Budget;
use gpuscope_model::MemoryTrace;
use gpuscope_model::tables::call_frame;
use rustc_hash::FxHashMap;

use super::python::Function;
use crate::Result;
use crate::builder::PendingRows;

/// A stack keeps this many of its innermost frames, which is Python's own default limit.
const MAX_FRAMES: usize = 1000;

/// A tree of calls, in which a node stands for the stack from the root down to it.
#[derive(Debug, Default)]
pub(super) struct StackTree {
    children: FxHashMap<(Option<u32>, u32), u32>,
    nodes: Vec<Node>,
}

#[derive(Debug)]
struct Node {
    caller: Option<u32>,
    function: u32,
    is_used: bool,
}

impl StackTree {
    /// The stack in which `caller` has called `function`.
    pub fn call(&mut self, caller: Option<u32>, function: u32) -> u32 {
        *self.children.entry((caller, function)).or_insert_with(|| {
            self.nodes.push(Node { caller, function, is_used: false });
            self.nodes.len() as u32 - 1
        })
    }

    /// Notes that an operator has this stack, and returns its id in `call_frame`.
    pub fn id(&mut self, stack: u32) -> i64 {
        self.nodes[stack as usize].is_used = true;
        i64::from(stack) + 1
    }

    pub fn finish(self, trace: &mut MemoryTrace, functions: &[Function], budget: &Budget) -> Result<()> {
        let mut rows = PendingRows::default();
        for (stack, innermost) in (1..).zip(&self.nodes).filter(|(_, node)| node.is_used) {
            let nodes = std::iter::successors(Some(innermost), |node| Some(&self.nodes[node.caller? as usize]));
            for (depth, node) in (0..).zip(nodes.take(MAX_FRAMES)) {
                let function = &functions[node.function as usize];
                let Some((module, line)) = function.source else { continue };
                budget.charge(size_of::<call_frame::Row>())?;
                let line = Some(line);
                rows.push(call_frame::Row { stack, symbol: function.name, module, depth, line, ..Default::default() });
            }
        }
        rows.finish_untimed(trace);
        Ok(())
    }
}
