//! Gives paths to the modules of a trace, which PyTorch names only by class and a number, as in `Linear_3`.
//!
//! That number counts through the whole process, so it changes when a layer is added elsewhere. A path numbers a module
//! only among the children of its parent that have its class, and not at all if it is the only one:
//! `Gpt.Sequential.Block_3.Mlp.Linear_1`.

use std::collections::hash_map::Entry;

use gpuscope_memory::Budget;
use gpuscope_model::tables::model_module;
use gpuscope_model::{MemoryTrace, ProcessId};
use rustc_hash::FxHashMap;

use super::python::Function;
use crate::Result;
use crate::builder::PendingRows;

/// A module: its process, and its index among the trace's functions.
type Instance = (ProcessId, u32);

/// A module under one chain of callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Node {
    parent: Option<u32>,
    instance: Instance,
}

/// A tree of modules in which a parent comes before its children.
#[derive(Debug, Default)]
pub(super) struct ModuleTree {
    indices: FxHashMap<Node, u32>,
    nodes: Vec<Node>,
}

impl ModuleTree {
    /// The node of a module that `parent` has called.
    pub fn call(&mut self, parent: Option<u32>, instance: Instance) -> u32 {
        let node = Node { parent, instance };
        match self.indices.entry(node) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                self.nodes.push(node);
                *new.insert(self.nodes.len() as u32 - 1)
            }
        }
    }

    /// Writes the `model_module` table, and returns the `id` of each node.
    pub fn finish(self, trace: &mut MemoryTrace, functions: &[Function], budget: &Budget) -> Result<Vec<i64>> {
        let (tree, ids) = self.graft();
        let class = |node: &Node| functions[node.instance.1 as usize].module.as_ref().map_or("", |(class, _)| class);
        let number = |node: &Node| functions[node.instance.1 as usize].module.as_ref().map(|(_, number)| *number);
        let mut siblings = FxHashMap::<_, Vec<usize>>::default();
        for (index, node) in tree.nodes.iter().enumerate() {
            siblings.entry((node.parent, node.instance.0, class(node))).or_default().push(index);
        }
        let mut ordinals = vec![None; tree.nodes.len()];
        for group in siblings.values_mut().filter(|group| group.len() > 1) {
            group.sort_by_key(|index| number(&tree.nodes[*index]));
            group.iter().enumerate().for_each(|(ordinal, index)| ordinals[*index] = Some(ordinal));
        }
        let mut rows = Vec::<model_module::Row>::new();
        for ((id, node), ordinal) in (0..).zip(&tree.nodes).zip(ordinals) {
            let mut path = node.parent.map(|parent| format!("{}.", rows[parent as usize].path)).unwrap_or_default();
            path.push_str(class(node));
            path.extend(ordinal.map(|ordinal| format!("_{ordinal}")));
            budget.charge(path.len())?;
            rows.push(model_module::Row { id, process: node.instance.0, path, class: Some(class(node).to_owned()) });
        }
        let mut parts = PendingRows::default();
        rows.into_iter().for_each(|row| parts.push_with_text(row.path.len(), row));
        parts.finish_untimed(trace);
        Ok(ids)
    }

    /// Moves each root under the parent that its module has elsewhere. Activation checkpointing calls layers again from
    /// the backward pass, where no parent runs. Returns the new tree, and the new index of each node.
    fn graft(self) -> (Self, Vec<i64>) {
        const MAX_DEPTH: usize = 256;
        let mut parents = FxHashMap::default();
        for node in &self.nodes {
            let parent = node.parent.map(|parent| self.nodes[parent as usize].instance);
            if let Some(parent) = parent.filter(|parent| *parent != node.instance) {
                parents.entry(node.instance).or_insert(parent);
            }
        }
        let mut tree = Self::default();
        let mut moved = Vec::<u32>::new();
        for node in &self.nodes {
            let parent = node.parent.map(|parent| moved[parent as usize]).or_else(|| {
                let ancestors = std::iter::successors(parents.get(&node.instance), |child| parents.get(child));
                let ancestors = Vec::from_iter(ancestors.take(MAX_DEPTH));
                // Modules that call each other have no end of ancestors.
                let ancestors = if ancestors.len() == MAX_DEPTH { &[] } else { ancestors.as_slice() };
                ancestors.iter().rev().fold(None, |parent, instance| Some(tree.call(parent, **instance)))
            });
            // A module that calls itself, as through a hook or a checkpoint, stays one module.
            let itself = parent.filter(|parent| tree.nodes[*parent as usize].instance == node.instance);
            moved.push(itself.unwrap_or_else(|| tree.call(parent, node.instance)));
        }
        (tree, moved.into_iter().map(i64::from).collect())
    }
}
