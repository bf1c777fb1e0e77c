//! Uses the ranges that a program repeats to name its loops, and to say where their steps begin.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use gpuscope_model::ProcessId;
use rustc_hash::FxHashMap;

use super::content::Role;
use super::period::MAX_LAYERS;
use super::search::LaneLoop;
use super::sequence::Sequence;
use super::serving::ServingBatch;
use super::step::median;
use crate::numbering::Numbering;
use crate::nvtx::{NvtxRange, NvtxRanges, without_numbers};

/// The name of the steps of PyTorch's profiler, without their numbers.
pub const PROFILER_STEP: &str = "ProfilerStep#";
/// The name of the loop of an inference server.
const SERVING: &str = "serving";

/// The name that a range shares with its repetitions: its text with `#` for each number.
fn repeated_name(text: &str) -> String {
    match ServingBatch::parse(text) {
        Some(_) => SERVING.to_owned(),
        None if text.starts_with("ProfilerStep") => PROFILER_STEP.to_owned(),
        None => without_numbers(text),
    }
}

/// The annotations of each process, by their repeated name. Those of one name are in order and do not overlap.
pub(super) struct Annotations<'r> {
    ranges: &'r NvtxRanges,
    groups: FxHashMap<ProcessId, BTreeMap<String, Vec<&'r NvtxRange>>>,
}

/// The ranges of one name in which a lane's work was launched, each with those launches.
struct Group<'r> {
    name: &'r str,
    members: Vec<(Range<usize>, &'r NvtxRange)>,
}

impl<'r> Annotations<'r> {
    pub fn new(ranges: &'r NvtxRanges) -> Self {
        let mut by_label = Numbering::default();
        let mut lists = Vec::<Vec<&NvtxRange>>::new();
        for range in ranges.all.iter().filter(|range| ranges.is_annotation(range)) {
            let number = by_label.number((range.thread.process(), range.label)) as usize;
            lists.resize_with(lists.len().max(number + 1), Vec::new);
            lists[number].push(range);
        }
        let mut groups = FxHashMap::<_, BTreeMap<_, Vec<&NvtxRange>>>::default();
        for list in lists {
            let of_process = groups.entry(list[0].thread.process()).or_default();
            of_process.entry(repeated_name(ranges.text(list[0]))).or_default().extend(list);
        }
        for list in groups.values_mut().flat_map(BTreeMap::values_mut) {
            list.sort_by_key(|range| (range.start, Reverse(range.end)));
            list.dedup_by(|next, kept| next.start < kept.end);
        }
        Self { ranges, groups }
    }

    /// Finds the loops of a lane. `search` finds them without annotations.
    pub fn loops(&self, sequence: &Sequence, search: impl FnOnce() -> Vec<LaneLoop>) -> Vec<LaneLoop> {
        let groups = self.groups.get(&sequence.lane.process).into_iter().flatten().map(|(name, ranges)| {
            let launches = |range: &NvtxRange| sequence.position_at(range.start)..sequence.position_at(range.end);
            let members = ranges.iter().map(|range| (launches(range), *range)).filter(|(span, _)| !span.is_empty());
            Group { name, members: members.collect() }
        });
        let mut groups = Vec::from_iter(groups.filter(|group| !group.members.is_empty()));
        let stated = |name: &str| {
            groups
                .iter()
                .find(|group| group.name == name && group.weight(sequence) >= if name == SERVING { 0.2 } else { 0.5 })
        };
        let stated = stated(SERVING).or_else(|| stated(PROFILER_STEP));
        if let Some(group) = stated.filter(|group| group.members.len() > 1) {
            let mut found = group.to_loop(sequence);
            found.batches =
                group.members.iter().filter_map(|(_, range)| ServingBatch::parse(self.ranges.text(range))).collect();
            return vec![if found.batches.is_empty() { join_accumulation(sequence, found) } else { found }];
        }
        let mut loops = search();
        if let Some(group) = stated {
            // The recording is said to hold one step. Only whole passes of a model, as in `generate`, are steps inside it.
            let has_update = sequence.content(&group.members[0].0).has(Role::Optimizer);
            let is_step =
                |found: &LaneLoop| found.content.is_model() && found.content.has(Role::Optimizer) == has_update;
            loops.retain(|found| group.name != SERVING && is_step(found));
            return loops;
        }
        groups.retain(|group| group.members.len() > 1);
        if loops.is_empty() {
            groups
                .retain(|group| group.members.len() > 2 && !names_layers(group.name) && group.weight(sequence) >= 0.5);
            let outermost = groups.iter().min_by_key(|group| (!names_steps(group.name), group.members.len()));
            let found = outermost.map(|group| group.to_loop(sequence));
            return Vec::from_iter(
                found.filter(|found| found.name.as_deref().is_some_and(names_steps) || !found.is_layers(sequence)),
            );
        }
        loops.into_iter().map(|found| refine(sequence, found, &groups)).collect()
    }
}

fn has_word(name: &str, words: &[&str]) -> bool {
    let name = name.to_ascii_lowercase();
    words.iter().any(|word| name.contains(word))
}

fn names_steps(name: &str) -> bool {
    has_word(name, &["step", "iter", "batch", "frame"])
}

fn names_layers(name: &str) -> bool {
    has_word(name, &["layer", "block"])
}

impl Group<'_> {
    fn weight(&self, sequence: &Sequence) -> f64 {
        self.members.iter().map(|(span, _)| sequence.weight(span)).sum()
    }

    /// Makes a step of each range, with the work that follows it, unless that is much more than usual.
    fn to_loop(&self, sequence: &Sequence) -> LaneLoop {
        let spans = Vec::from_iter(self.members.iter().map(|(span, _)| span));
        let usual = median(spans.windows(2).map(|pair| (pair[1].start - pair[0].end) as i64)) as usize;
        let steps = spans.iter().enumerate().map(|(index, span)| match spans.get(index + 1) {
            Some(next) if next.start - span.end <= 2 * usual + (span.len() / 4).max(4) => span.start..next.start,
            _ => span.start..sequence.len().min(span.end + usual),
        });
        LaneLoop::of_steps(sequence, Some(self.name.to_owned()), steps.collect())
    }
}

/// Joins the steps of a profiler that was stepped for each micro-batch, so that each has one run of the optimizer.
fn join_accumulation(sequence: &Sequence, found: LaneLoop) -> LaneLoop {
    let updates = |step: &Range<usize>| step.clone().rev().any(|at| sequence.at(at).content.has(Role::Optimizer));
    let groups = Vec::from_iter(found.steps.split_inclusive(updates).filter(|group| group.last().is_some_and(updates)));
    let size = groups.last().map_or(0, |group| group.len());
    let whole = Vec::from_iter(groups.iter().filter(|group| group.len() == size));
    if size < 2 || whole.len() < 2 || whole.len() + 1 < groups.len() {
        return found;
    }
    let steps = whole.iter().map(|group| group[0].start..group[size - 1].end).collect();
    LaneLoop::of_steps(sequence, found.name, steps)
}

/// Takes a loop's steps from the ranges that hold nearly all of its work, one for each step. Where a step is only a few
/// kernels, the program knows better, and a range may hold several.
fn refine(sequence: &Sequence, found: LaneLoop, groups: &[Group]) -> LaneLoop {
    let is_in_step = |position: usize| {
        found
            .steps
            .get(found.steps.partition_point(|step| step.end <= position))
            .is_some_and(|step| step.start <= position)
    };
    let (count, weight) = (found.steps.len(), found.weight(sequence));
    let fitting = groups.iter().filter_map(|group| {
        let members = group.members.iter().filter(|(span, _)| is_in_step(span.start.midpoint(span.end)));
        let inside = Group { name: group.name, members: members.cloned().collect() };
        let (ranges, share) = (inside.members.len(), inside.weight(sequence) / weight);
        let is_one_each = ranges.abs_diff(count) <= 1 + count / 10 && 2 * ranges > count;
        let is_coarser = !found.content.is_model() && ranges > 2 && (ranges..=MAX_LAYERS * ranges).contains(&count);
        let is_finer = ranges > count && names_steps(group.name) && !found.content.is_model();
        let fits = ranges > 1 && share >= 0.8 && (is_one_each || is_coarser || is_finer);
        fits.then_some(((names_steps(group.name), is_one_each, (share * 100.0) as u32), inside))
    });
    fitting.max_by_key(|(rank, _)| *rank).map_or(found, |(_, group)| group.to_loop(sequence))
}
