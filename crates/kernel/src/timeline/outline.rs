//! The outermost NVTX ranges, which are the phases, and those right inside them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use gpuscope_stats::nvtx::{Range, Ranges};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Analysis;

/// More outermost ranges than this, open at once in one process, are requests or tasks and not phases. A phase for each
/// would go over the same GPU work once for every open range.
const MAX_OPEN_PHASES: usize = 32;
/// The phase of such ranges, where their names differ in more than their numbers.
const CONCURRENT: &str = "concurrent ranges";

/// The ranges of one name. Both lists are by process, then by start.
#[derive(Default)]
pub struct Outline<'r> {
    pub name: String,
    pub ranges: Vec<&'r Range>,
    pub children: Vec<&'r Range>,
}

/// In the order in which they first begin.
pub fn outlines(ranges: &Ranges) -> Vec<Outline<'_>> {
    let mut outlines = join_concurrent(by_name(ranges), ranges);
    for list in outlines.iter_mut().flat_map(|outline| [&mut outline.ranges, &mut outline.children]) {
        list.sort_by_key(|range| (range.thread.process(), range.start));
    }
    let first_start = |outline: &Outline| outline.ranges.iter().map(|range| range.start).min();
    outlines.sort_by_cached_key(|outline| (first_start(outline), outline.name.clone()));
    outlines
}

/// A name with `#` for each number.
pub fn without_numbers(name: &str) -> String {
    let mut pattern = String::new();
    for c in name.chars().map(|c| if c.is_ascii_digit() { '#' } else { c }) {
        if c != '#' || !pattern.ends_with('#') {
            pattern.push(c);
        }
    }
    pattern
}

fn by_name(ranges: &Ranges) -> Vec<Outline<'_>> {
    let mut sorted = Vec::from_iter(&ranges.all);
    sorted.sort_by_key(|range| (range.thread, range.start, Reverse(range.end)));
    let mut outlines = FxHashMap::<&str, Outline>::default();
    for of_thread in sorted.chunk_by(|a, b| a.thread == b.thread) {
        let (mut name, mut outer_end, mut child_end) = ("", None, None);
        for range in of_thread {
            if Some(range.end) > outer_end {
                (name, outer_end, child_end) = (ranges.text(range), Some(range.end), None);
                let new = || Outline { name: name.to_owned(), ..Outline::default() };
                outlines.entry(name).or_insert_with(new).ranges.push(range);
            } else if Some(range.end) > child_end {
                child_end = Some(range.end);
                outlines.entry(name).and_modify(|outline| outline.children.push(range));
            }
        }
    }
    outlines.into_values().collect()
}

/// The names of the ranges that are open while more than [`MAX_OPEN_PHASES`] are.
fn concurrent_names<'r>(outlines: &[Outline], ranges: &'r Ranges) -> FxHashSet<&'r str> {
    let mut outermost = Vec::from_iter(outlines.iter().flat_map(|outline| &outline.ranges));
    outermost.sort_by_key(|range| (range.thread.process(), range.start, range.id));
    let mut names = FxHashSet::default();
    for of_process in outermost.chunk_by(|a, b| a.thread.process() == b.thread.process()) {
        let (mut open_ends, mut crowded_times) = (BinaryHeap::new(), Vec::new());
        for range in of_process {
            while open_ends.peek().is_some_and(|Reverse(end)| *end <= range.start) {
                open_ends.pop();
            }
            open_ends.push(Reverse(range.end));
            crowded_times.extend((open_ends.len() > MAX_OPEN_PHASES).then_some(range.start));
        }
        let is_crowded = |range: &Range| {
            let next = crowded_times.get(crowded_times.partition_point(|time| *time < range.start));
            next.is_some_and(|time| *time < range.end)
        };
        names.extend(of_process.iter().filter(|range| is_crowded(range)).map(|range| ranges.text(range)));
    }
    names
}

/// Makes one phase of the concurrent ranges whose names differ only in their numbers, or else of all of them.
fn join_concurrent<'r>(outlines: Vec<Outline<'r>>, ranges: &Ranges) -> Vec<Outline<'r>> {
    let patterns = FxHashSet::from_iter(concurrent_names(&outlines, ranges).into_iter().map(without_numbers));
    if patterns.is_empty() {
        return outlines;
    }
    let (mut kept, mut joined) = (Vec::new(), FxHashMap::<String, Outline>::default());
    for outline in outlines {
        let pattern = without_numbers(&outline.name);
        if !patterns.contains(&pattern) {
            kept.push(outline);
            continue;
        }
        let name = if patterns.len() > Analysis::MOST_PHASES { CONCURRENT.to_owned() } else { pattern };
        let group = joined.entry(name.clone()).or_default();
        group.name = if group.ranges.is_empty() { outline.name } else { name };
        group.ranges.extend(outline.ranges);
        group.children.extend(outline.children);
    }
    kept.into_iter().chain(joined.into_values()).collect()
}
