//! The modules of a process's models, and the search for the one that a piece of compiled code came from.
//!
//! Compiled code runs no module, and Inductor's cache keeps only the model's stack for each kernel. Its `forward` frames
//! give classes, its lines name attributes, and equal layers are told apart by the order of their kernels.

use gpuscope_wire::operators::ModuleText;
use rustc_hash::FxHashMap;

use super::compiled::{CompiledSource, TracedFrame};

/// Parts of the names of operators, each with a part of the class names of PyTorch's modules that call it.
const LEAF_CLASSES: [(&str, &str); 5] =
    [("conv", "Conv"), ("norm", "Norm"), ("embedding", "Embedding"), ("addmm", "Linear"), ("mm", "Linear")];

/// The modules of each model, in the order in which they were registered.
#[derive(Default)]
pub struct ModuleTrees {
    trees: FxHashMap<u64, Vec<ModuleText>>,
    /// The tree of each id, and its index there.
    places: FxHashMap<u32, (u64, usize)>,
}

/// The path of a module below another, which is empty for that module itself.
fn below<'p>(path: &'p str, outer: &str) -> Option<&'p str> {
    let rest = path.strip_prefix(outer)?;
    if outer.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('.') }
}

fn is_index(name: &str) -> bool {
    name.parse::<usize>().is_ok()
}

/// Whether a line of code has the attribute that a relative path starts with.
fn mentions(line: &str, path: &str) -> bool {
    let name = path.split('.').next().unwrap_or_default();
    let mut attributes =
        line.split('.').skip(1).map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next());
    attributes.any(|attribute| attribute == Some(name))
}

fn is_pytorchs(module: &ModuleText) -> bool {
    module.forward.as_ref().is_none_or(|(file, _)| file.contains("/torch/nn/"))
}

/// The path with `*` for each index.
fn pattern(path: &str) -> String {
    Vec::from_iter(path.split('.').map(|name| if is_index(name) { "*" } else { name })).join(".")
}

impl ModuleTrees {
    pub fn add(&mut self, id: u32, tree: u64, text: ModuleText) {
        let modules = self.trees.entry(tree).or_default();
        self.places.insert(id, (tree, modules.len()));
        modules.push(text);
    }

    pub fn get(&self, id: u32) -> Option<(u64, &ModuleText)> {
        let (tree, index) = *self.places.get(&id)?;
        Some((tree, &self.trees[&tree][index]))
    }

    /// The modules that contain the one with this path.
    pub fn around(&self, tree: u64, path: &str) -> impl Iterator<Item = &ModuleText> {
        let modules = self.trees.get(&tree).into_iter().flatten();
        modules.filter(move |outer| below(path, &outer.path).is_some_and(|rest| !rest.is_empty()))
    }

    /// The part of a compiled module that a line of its generated code came from. Where the layer cannot be told, the path
    /// has `*` in place of its index.
    pub fn compiled_part(
        &self,
        tree: u64,
        compiled: &ModuleText,
        source: &CompiledSource,
        is_backward: bool,
    ) -> ModuleText {
        let modules = self.trees.get(&tree).map_or(&[][..], Vec::as_slice);
        let (mut candidates, mut line) = (vec![compiled], "");
        for frame in source.frames {
            let runners = runners_of(modules, frame);
            if let Some(parts) = narrow(&candidates, runners, line) {
                candidates = parts;
            }
            line = &frame.text;
        }
        let operators =
            if source.operator.is_empty() { source.fused.last().map_or("", String::as_str) } else { source.operator };
        if let Some((_, class)) = LEAF_CLASSES.iter().find(|(operator, _)| operators.contains(operator)) {
            let owners = FxHashMap::from_iter(modules.iter().map(|module| (module.path.as_str(), module)));
            let is_leaf = |leaf: &&ModuleText| leaf.class.contains(class) && is_pytorchs(leaf);
            // A module with code of its own between the two would have had a frame.
            let is_called = |leaf: &&ModuleText| {
                let mut outer = leaf.path.rmatch_indices('.').map(|(at, _)| &leaf.path[..at]).chain([""]);
                let caller = outer
                    .find(|path| *path == compiled.path || owners.get(path).is_some_and(|owner| !is_pytorchs(owner)));
                let caller = candidates.iter().find(|candidate| Some(candidate.path.as_str()) == caller);
                caller
                    .and_then(|caller| below(&leaf.path, &caller.path))
                    .is_some_and(|path| line.is_empty() || mentions(line, path))
            };
            let leaves = Vec::from_iter(modules.iter().filter(is_leaf).filter(is_called));
            if leaves.first().is_some_and(|first| leaves.iter().all(|leaf| pattern(&leaf.path) == pattern(&first.path)))
            {
                candidates = leaves;
            }
        }
        choose(&candidates, source.occurrence, is_backward).unwrap_or_else(|| compiled.clone())
    }
}

/// The modules whose `forward` a frame is in.
fn runners_of<'m>(modules: &'m [ModuleText], frame: &TracedFrame) -> Vec<&'m ModuleText> {
    let first_line = |module: &ModuleText| {
        let (file, line) = module.forward.as_ref()?;
        (frame.function == "forward" && *file == frame.file && *line <= frame.line).then_some(*line)
    };
    let nearest = modules.iter().filter_map(first_line).max();
    modules.iter().filter(|module| nearest.is_some() && first_line(module) == nearest).collect()
}

/// Those of `modules` that lie in one of `callers`. If `line` names some of them, they are the ones.
fn narrow<'m>(callers: &[&ModuleText], modules: Vec<&'m ModuleText>, line: &str) -> Option<Vec<&'m ModuleText>> {
    let relative =
        |module: &'m ModuleText| Some((module, callers.iter().find_map(|caller| below(&module.path, &caller.path))?));
    let mut parts = Vec::from_iter(modules.into_iter().filter_map(relative));
    if parts.iter().any(|(_, path)| mentions(line, path)) {
        parts.retain(|(_, path)| mentions(line, path));
    }
    (!parts.is_empty()).then(|| parts.into_iter().map(|(module, _)| module).collect())
}

/// Picks the module of one of several equal calls. Layers run in the order of their indices, and backwards in reverse.
fn choose(candidates: &[&ModuleText], (index, count): (usize, usize), is_backward: bool) -> Option<ModuleText> {
    let (first, layers) = (*candidates.first()?, candidates.len());
    let is_repeated = candidates.iter().all(|other| pattern(&other.path) == pattern(&first.path));
    if layers == 1 || (is_repeated && count > 0 && count.is_multiple_of(layers)) {
        let layer = index * layers / count.max(1);
        return Some(candidates[if is_backward { layers - 1 - layer } else { layer }].clone());
    }
    let names = first.path.split('.').enumerate().map_while(|(at, name)| {
        let mut others = candidates.iter().map(|other| other.path.split('.').nth(at));
        let is_same = others.clone().all(|other| other == Some(name));
        is_same.then_some(name).or_else(|| others.all(|other| other.is_some_and(is_index)).then_some("*"))
    });
    let class = if is_repeated { first.class.clone() } else { String::new() };
    Some(ModuleText { path: Vec::from_iter(names).join("."), class, forward: None })
}
