//! Finds the ranges around a span of a thread's time. They need not nest properly.

use std::cmp::Reverse;

use gpuscope_model::ThreadId;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::NvtxRange;
use crate::{Error, Result};

/// The deepest nesting that is read. The work for each call, and the length of a `RangeStack`, grow with the depth.
pub const MAX_DEPTH: usize = 10_000;

#[derive(Clone, Copy)]
struct NestingEntry {
    start: i64,
    end: i64,
    range: u32,
    /// How many entries are left after skipping back over those that end before this one.
    skip_to: u32,
}

/// An index of each thread's ranges, which finds those that contain a span.
pub struct RangeNesting<'r> {
    ranges: &'r [NvtxRange],
    /// The ranges of each thread, sorted so that a range comes before all that it contains.
    threads: FxHashMap<ThreadId, Vec<NestingEntry>>,
}

impl<'r> RangeNesting<'r> {
    pub fn new(ranges: &'r [NvtxRange]) -> Result<Self> {
        let mut threads: FxHashMap<ThreadId, Vec<NestingEntry>> = FxHashMap::default();
        for (range, &NvtxRange { start, end, thread, .. }) in (0..).zip(ranges) {
            threads.entry(thread).or_default().push(NestingEntry { start, end, range, skip_to: 0 });
        }
        threads.par_iter_mut().try_for_each(|(_, entries)| link(entries))?;
        Ok(Self { ranges, threads })
    }

    /// The indices of the ranges that contain the span, ends included, from the inside out.
    pub fn around(&self, thread: ThreadId, start: i64, end: i64) -> impl Iterator<Item = usize> {
        let entries = self.threads.get(&thread).map_or(&[][..], Vec::as_slice);
        containing(&entries[..entries.partition_point(|entry| entry.start <= start)], end)
    }

    /// The indices of the ranges that contain at least one of the spans, by start. The spans must be sorted by start.
    pub fn around_any(&self, thread: ThreadId, spans: impl DoubleEndedIterator<Item = (i64, i64)>) -> Vec<usize> {
        let mut entries = self.threads.get(&thread).map_or(&[][..], Vec::as_slice);
        let mut spans = spans.rev().peekable();
        let mut found = Vec::new();
        let mut earliest_end = i64::MAX;
        while let Some((start, end)) = spans.next() {
            earliest_end = earliest_end.min(end);
            if entries.last().is_some_and(|last| last.start > start) {
                entries = &entries[..entries.partition_point(|entry| entry.start <= start)];
            }
            // Each range is looked at for the first span that starts in or after it.
            let previous_start = spans.peek().map(|(start, _)| *start);
            let mut rest = entries;
            while let Some((last, earlier)) = rest.split_last().filter(|(last, _)| Some(last.start) > previous_start) {
                let contains = last.end >= earliest_end;
                found.extend(contains.then_some(last.range as usize));
                rest = if contains { earlier } else { &earlier[..last.skip_to as usize] };
            }
        }
        found.reverse();
        found
    }

    /// Each range with the shortest that contains it, if any. A parent comes before its children.
    pub fn parents(&self) -> impl ParallelIterator<Item = (usize, Option<usize>)> {
        self.threads.par_iter().flat_map(move |(_, entries)| {
            entries.par_iter().enumerate().map(move |(position, entry)| {
                let mut parent: Option<usize> = None;
                for index in containing(&entries[..position], entry.end) {
                    let range = &self.ranges[index];
                    let best = parent.map(|parent| &self.ranges[parent]);
                    // The rest start earlier still, so they are longer too.
                    if best.is_some_and(|best| entry.end - range.start > best.duration()) {
                        break;
                    }
                    if best.is_none_or(|best| (range.duration(), range.start) < (best.duration(), best.start)) {
                        parent = Some(index);
                    }
                }
                (entry.range as usize, parent)
            })
        })
    }
}

fn link(entries: &mut [NestingEntry]) -> Result<()> {
    entries.sort_by_key(|entry| (entry.start, Reverse(entry.end)));
    let mut open: Vec<usize> = Vec::new();
    for position in 0..entries.len() {
        while open.pop_if(|earlier| entries[*earlier].end < entries[position].end).is_some() {}
        entries[position].skip_to = open.last().map_or(0, |earlier| *earlier as u32 + 1);
        open.push(position);
        if open.len() > MAX_DEPTH {
            return Err(Error::NestedTooDeeply { limit: MAX_DEPTH });
        }
    }
    Ok(())
}

/// Walks back through `entries`, and gives the ranges that last until `end`.
fn containing(mut entries: &[NestingEntry], end: i64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        loop {
            let (last, earlier) = entries.split_last()?;
            if last.end >= end {
                entries = earlier;
                return Some(last.range as usize);
            }
            entries = &earlier[..last.skip_to as usize];
        }
    })
}
