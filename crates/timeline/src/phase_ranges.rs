//! Finds the outermost of a program's own NVTX ranges, which are the phases, and those directly inside them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use gpuscope_model::ProcessId;
use gpuscope_stats::nvtx::{NvtxRange, NvtxRanges, without_numbers};
use gpuscope_stats::steps::{PROFILER_STEP, ServingBatch};
use rustc_hash::{FxHashMap, FxHashSet};

/// With more names of outermost ranges than this, the ranges are steps or functions and not the phases of a program.
pub const MAX_PHASES: usize = 8;
/// More outermost ranges than this, open at once in one process, are requests or tasks and not phases. A phase for each
/// would go over the same GPU work once for every open range.
const MAX_OPEN_PHASES: usize = 32;
/// The name of the one phase for such ranges, if their names differ in more than their numbers.
const CONCURRENT: &str = "concurrent ranges";

/// The outermost ranges of one name, and their direct children. Both lists are sorted by process and then by start.
#[derive(Default)]
pub struct PhaseRanges<'r> {
    pub name: String,
    pub ranges: Vec<&'r NvtxRange>,
    pub children: Vec<&'r NvtxRange>,
}

/// Returns the ranges of each phase, in the order in which the phases first begin.
pub fn find(ranges: &NvtxRanges) -> Vec<PhaseRanges<'_>> {
    let mut phases = join_numbered(by_name(ranges), ranges);
    for list in phases.iter_mut().flat_map(|phase| [&mut phase.ranges, &mut phase.children]) {
        list.sort_by_key(|range| (range.thread.process(), range.start));
    }
    let first_start = |phase: &PhaseRanges| phase.ranges.iter().map(|range| range.start).min();
    phases.sort_by_cached_key(|phase| (first_start(phase), phase.name.clone()));
    phases
}

/// The name of the phase that an outermost range belongs to.
fn phase_name(text: &str) -> &str {
    match ServingBatch::parse(text) {
        Some(batch) => batch.kind.label(),
        None if text.starts_with(PROFILER_STEP) => PROFILER_STEP,
        None => text,
    }
}

fn by_name(ranges: &NvtxRanges) -> Vec<PhaseRanges<'_>> {
    // Autograd's threads work for the thread that called `backward`, so nothing that runs in its nodes is a phase.
    let is_autograd = |range: &NvtxRange| ranges.text(range).starts_with("autograd::");
    let mut sorted =
        Vec::from_iter(ranges.all.iter().filter(|range| ranges.is_annotation(range) || is_autograd(range)));
    sorted.sort_by_key(|range| (range.thread, range.start, Reverse(range.end)));
    let mut profiler_steps =
        Vec::from_iter(sorted.iter().filter(|range| ranges.text(range).starts_with(PROFILER_STEP)));
    let order = |range: &NvtxRange| -> (ProcessId, i64) { (range.thread.process(), range.start) };
    profiler_steps.sort_by_key(|step| order(step));
    let is_in_step_of_other_thread = |range: &NvtxRange| {
        let step = profiler_steps[..profiler_steps.partition_point(|step| order(step) <= order(range))].last();
        step.is_some_and(|step| {
            order(step).0 == order(range).0 && step.thread != range.thread && range.start < step.end
        })
    };

    let mut phases = FxHashMap::<&str, PhaseRanges>::default();
    for of_thread in sorted.chunk_by(|a, b| a.thread == b.thread) {
        let mut name = None;
        let mut outer_end = None;
        let mut child_end = None;
        for range in of_thread {
            if Some(range.end) > outer_end {
                let is_phase = !is_autograd(range) && !is_in_step_of_other_thread(range);
                (name, outer_end, child_end) =
                    (is_phase.then(|| phase_name(ranges.text(range))), Some(range.end), None);
                let Some(name) = name else { continue };
                let new = || PhaseRanges { name: name.to_owned(), ..PhaseRanges::default() };
                phases.entry(name).or_insert_with(new).ranges.push(range);
            } else if Some(range.end) > child_end {
                child_end = Some(range.end);
                let phase = name.and_then(|name| phases.get_mut(name)).filter(|_| !is_autograd(range));
                phase.into_iter().for_each(|phase| phase.children.push(range));
            }
        }
    }
    phases.into_values().collect()
}

/// Returns the names of the ranges that are open while more than [`MAX_OPEN_PHASES`] are.
fn concurrent_names<'r>(phases: &[PhaseRanges], ranges: &'r NvtxRanges) -> FxHashSet<&'r str> {
    let mut outermost = Vec::from_iter(phases.iter().flat_map(|phase| &phase.ranges));
    outermost.sort_by_key(|range| (range.thread.process(), range.start, range.id));
    let mut names = FxHashSet::default();
    for of_process in outermost.chunk_by(|a, b| a.thread.process() == b.thread.process()) {
        let mut open_ends = BinaryHeap::new();
        let mut crowded_times = Vec::new();
        for range in of_process {
            while open_ends.peek().is_some_and(|Reverse(end)| *end <= range.start) {
                open_ends.pop();
            }
            open_ends.push(Reverse(range.end));
            crowded_times.extend((open_ends.len() > MAX_OPEN_PHASES).then_some(range.start));
        }
        let is_crowded = |range: &NvtxRange| {
            let next = crowded_times.get(crowded_times.partition_point(|time| *time < range.start));
            next.is_some_and(|time| *time < range.end)
        };
        names.extend(of_process.iter().filter(|range| is_crowded(range)).map(|range| ranges.text(range)));
    }
    names
}

/// Makes one phase of the ranges whose names differ only in their numbers, if they are concurrent or too many to be
/// phases. Concurrent ranges with too many other differences become one phase too.
fn join_numbered<'r>(phases: Vec<PhaseRanges<'r>>, ranges: &NvtxRanges) -> Vec<PhaseRanges<'r>> {
    let patterns = FxHashSet::from_iter(concurrent_names(&phases, ranges).into_iter().map(without_numbers));
    let mut counts = FxHashMap::<String, usize>::default();
    phases.iter().for_each(|phase| *counts.entry(without_numbers(&phase.name)).or_default() += 1);
    let mut kept = Vec::new();
    let mut joined = FxHashMap::<String, PhaseRanges>::default();
    for phase in phases {
        let pattern = without_numbers(&phase.name);
        let is_concurrent = patterns.contains(&pattern);
        if !is_concurrent && counts[&pattern] <= MAX_PHASES {
            kept.push(phase);
            continue;
        }
        let name = if is_concurrent && patterns.len() > MAX_PHASES { CONCURRENT.to_owned() } else { pattern };
        let group = joined.entry(name.clone()).or_default();
        group.name = if group.ranges.is_empty() { phase.name } else { name };
        group.ranges.extend(phase.ranges);
        group.children.extend(phase.children);
    }
    kept.into_iter().chain(joined.into_values()).collect()
}
