//! Compares two timelines by operator and by module. Neither depends on the names of kernels.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use gpuscope_stats::cuda::GpuLanes;
use gpuscope_stats::nvtx::NvtxRanges;
use gpuscope_stats::operators::{Attribution, MODEL, Pass, layer_pattern, without_number};
use gpuscope_stats::steps::Loop;
use gpuscope_stats::{Result, View};
use rustc_hash::FxHashMap;

use super::{Difference, Durations};

/// What is compared: an operator in one module and pass, or all of a module's own operators.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ModelItem {
    /// The operator, or `None` for a module. Its shapes are no part of it, as a fix may change them.
    pub operator: Option<(String, Pass)>,
    /// The module's path, with a `*` for the numbers of repeated layers.
    pub module: Option<String>,
}

/// An item's work in one report.
#[derive(Clone, Debug, Default)]
pub struct ModelWork {
    /// Its GPU time in each steady step, or in the whole run.
    pub times: Durations,
    /// The shapes and the name of its longest kernel.
    pub shapes: Option<String>,
    pub kernel: String,
}

/// An operator or module that is in both reports, or in only one.
#[derive(Clone, Debug)]
pub struct ModelChange {
    pub item: ModelItem,
    /// Its work in the earlier report and in the later one.
    pub sides: [Option<ModelWork>; 2],
}

impl ModelChange {
    pub fn difference(&self) -> Option<Difference> {
        let [Some(before), Some(after)] = &self.sides else { return None };
        Some(before.times.difference_to(&after.times))
    }

    /// The growth of its GPU time, in nanoseconds.
    pub fn added_time(&self) -> f64 {
        let [before, after] = self.sides.each_ref().map(|side| side.as_ref().map_or(0.0, |work| work.times.mean()));
        after - before
    }
}

/// The operators of one timeline, and the ops to compare.
pub(super) struct ModelSide<'l> {
    lanes: &'l GpuLanes<'l>,
    attribution: Attribution,
    /// The lanes and ops of each steady step. Without a loop, the whole run is one step.
    steps: Vec<Vec<(usize, Range<usize>)>>,
    /// The pattern of each call's module.
    modules: Vec<Option<String>>,
}

impl<'l> ModelSide<'l> {
    pub fn load(view: &View, lanes: &'l GpuLanes<'l>, main: Option<&Loop>) -> Result<Self> {
        let attribution = Attribution::load(view, lanes, &NvtxRanges::load(view)?)?;
        let steps = match main {
            Some(main) => main.steady_steps().map(|step| vec![(step.lane, step.ops.clone())]).collect(),
            None => vec![lanes.lanes.iter().map(|lane| 0..lane.ops.len()).enumerate().collect()],
        };
        let paths = BTreeSet::from_iter(attribution.calls.iter().filter_map(|call| call.module.as_deref()));
        let patterns: FxHashMap<&str, String> = FxHashMap::from_iter(paths.iter().map(|path| {
            let inside = format!("{path}.");
            let has_children = paths.range(inside.as_str()..).next().is_some_and(|next| next.starts_with(&inside));
            (*path, if path.is_empty() { MODEL.to_owned() } else { layer_pattern(path, has_children) })
        }));
        let modules = attribution.calls.iter().map(|call| Some(patterns[call.module.as_deref()?].clone())).collect();
        Ok(Self { lanes, attribution, steps, modules })
    }

    /// The work of each item. `item` gives that of a call, by its index.
    fn sum(&self, item: impl Fn(&Self, usize) -> Option<ModelItem>) -> BTreeMap<ModelItem, ModelWork> {
        let mut numbers = BTreeMap::new();
        let of_calls = Vec::from_iter((0..self.attribution.calls.len()).map(|call| {
            let next = numbers.len();
            Some(*numbers.entry(item(self, call)?).or_insert(next))
        }));
        // For each item, its times, and the duration, call and kind of its longest op.
        let mut sums = vec![(Durations::default(), (0, 0, 0)); numbers.len()];
        for step in &self.steps {
            let mut times = FxHashMap::<usize, f64>::default();
            for (lane, at) in step.iter().flat_map(|(lane, ops)| ops.clone().map(move |at| (*lane, at))) {
                let Some(call) = self.attribution.of(lane, at) else { continue };
                let (Some(number), op) = (of_calls[call as usize], self.lanes.lanes[lane].ops.at(at)) else { continue };
                *times.entry(number).or_default() += op.duration() as f64;
                sums[number].1 = sums[number].1.max((op.duration(), call, op.kind));
            }
            times.into_iter().for_each(|(number, time)| sums[number].0.add(Durations::of(time)));
        }
        let work = numbers.into_iter().filter(|(_, number)| sums[*number].0.count > 0).map(|(item, number)| {
            let (mut times, (_, call, kind)) = sums[number];
            // A step without the item has no time for it.
            times.count = self.steps.len() as u64;
            let shapes = self.attribution.signature(&self.attribution.calls[call as usize]).brief_shapes();
            let kernel = self.lanes.kinds[kind as usize].name.to_string();
            (item, ModelWork { times, shapes: Some(shapes).filter(|shapes| !shapes.is_empty()), kernel })
        });
        work.collect()
    }
}

/// The changes of operators and then of modules, each with the largest change in time first. There are none unless both
/// sides have operators.
pub(super) fn compare(sides: &[ModelSide; 2]) -> Vec<ModelChange> {
    // Modules cannot be compared if one trace has none, or if one names them by class and the other by attribute.
    let [earlier, later] = sides.each_ref().map(|side| BTreeSet::from_iter(side.modules.iter().flatten()));
    let share_modules = !earlier.is_disjoint(&later);
    let module = |side: &ModelSide, call: usize| side.modules[call].clone().filter(|_| share_modules);
    let of_operator = |side: &ModelSide, at: usize| {
        let call = &side.attribution.calls[at];
        let name = without_number(&side.attribution.signature(call).name).to_owned();
        Some(ModelItem { operator: Some((name, call.pass)), module: module(side, at) })
    };
    let of_module = |side: &ModelSide, at: usize| Some(ModelItem { operator: None, module: Some(module(side, at)?) });
    let operators = sides.each_ref().map(|side| side.sum(of_operator));
    if operators.iter().any(BTreeMap::is_empty) {
        return Vec::new();
    }
    [operators, sides.each_ref().map(|side| side.sum(of_module))].into_iter().flat_map(pair).collect()
}

fn pair([before, mut after]: [BTreeMap<ModelItem, ModelWork>; 2]) -> Vec<ModelChange> {
    let earlier = before.into_iter().map(|(item, work)| ModelChange { sides: [Some(work), after.remove(&item)], item });
    let mut changes = Vec::from_iter(earlier);
    changes.extend(after.into_iter().map(|(item, work)| ModelChange { item, sides: [None, Some(work)] }));
    changes.sort_by(|a, b| b.added_time().abs().total_cmp(&a.added_time().abs()));
    changes
}
