//! A table's rows in memory, sorted so that a join finds its partners by binary search.
//!
//! A search may return too many rows, but never too few: values that SQLite might convert to equal ones get the same
//! key.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use rayon::prelude::*;
use rusqlite::types::ValueRef;
use rustc_hash::FxHasher;

use crate::part::LoadedPart;
use crate::plan::ScanPlan;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct IndexEntry {
    hash: u64,
    order: i64,
    part: u32,
    row: u32,
}

/// An index over all rows of a table. Entries are sorted by the hash of the columns that must be equal, then by the
/// column with the lower bound.
pub(super) struct JoinIndex {
    parts: Vec<LoadedPart>,
    entries: Vec<IndexEntry>,
    /// If the upper bound is on another column, as in a join of intervals: that column's value for each entry, then
    /// the least of every [`FAN_OUT`] of those, and so on. A search steps over whole blocks that are above the bound.
    minima: Vec<Vec<i64>>,
}

const FAN_OUT: usize = 16;

/// The entries that a search has yet to return.
pub(super) struct SearchRange {
    entries: Range<usize>,
    to: i64,
}

impl JoinIndex {
    pub fn new(plan: &ScanPlan, parts: Vec<LoadedPart>) -> Self {
        let sorted_by = plan.from.or(plan.to);
        let mut entries = Vec::with_capacity(parts.iter().map(|part| part.len).sum());
        for (number, part) in (0..).zip(&parts) {
            entries.par_extend((0..part.len).into_par_iter().map(|row| {
                let value = |column: usize| part.value(plan, column, row);
                let order = sorted_by.map_or(0, |column| order(value(column)));
                IndexEntry { hash: hash(plan.equal.iter().copied().map(value)), order, part: number, row: row as u32 }
            }));
        }
        entries.par_sort_unstable();

        let values = plan.to.filter(|column| Some(*column) != sorted_by).map(|column| {
            let value = |entry: &IndexEntry| order(parts[entry.part as usize].value(plan, column, entry.row as usize));
            entries.par_iter().map(value).collect()
        });
        let coarser = |level: &Vec<i64>| {
            (level.len() > FAN_OUT)
                .then(|| level.chunks(FAN_OUT).flat_map(|block| block.iter().min()).copied().collect())
        };
        Self { minima: std::iter::successors(values, coarser).collect(), parts, entries }
    }

    /// The entries that may meet the plan's conditions.
    pub fn search<'v>(&self, plan: &ScanPlan, mut arguments: impl Iterator<Item = ValueRef<'v>>) -> SearchRange {
        const NEAR: usize = 4;
        let hash = hash(arguments.by_ref().take(plan.equal.len()));
        let from = plan.from.and_then(|_| arguments.next()).map_or(i64::MIN, order);
        let to = arguments.next().map_or(i64::MAX, order);
        let last = (hash, if self.minima.is_empty() { to } else { i64::MAX });
        let is_found = |entry: &IndexEntry| (entry.hash, entry.order) <= last;
        let first = self.entries.partition_point(|entry| (entry.hash, entry.order) < (hash, from));
        // Most searches find a row or two, and those lie in the cache line that was just read.
        let rest = &self.entries[first..];
        let near = rest.iter().take(NEAR).take_while(|entry| is_found(entry)).count();
        let mut found =
            SearchRange { entries: first..first + if near < NEAR { near } else { rest.partition_point(is_found) }, to };
        self.skip_misses(&mut found);
        found
    }

    pub fn advance(&self, found: &mut SearchRange) {
        found.entries.start += 1;
        self.skip_misses(found);
    }

    fn skip_misses(&self, SearchRange { entries, to }: &mut SearchRange) {
        while entries.start < entries.end {
            let blocks = (0..self.minima.len() as u32).map(|level| FAN_OUT.pow(level)).zip(&self.minima);
            let Some((size, _)) = blocks.take_while(|(size, minima)| minima[entries.start / size] > *to).last() else {
                return;
            };
            entries.start = (entries.start / size + 1) * size;
        }
    }

    pub fn current(&self, found: &SearchRange) -> Option<(&LoadedPart, usize)> {
        let IndexEntry { part, row, .. } = self.entries[found.entries.clone().next()?];
        Some((&self.parts[part as usize], row as usize))
    }
}

/// Converts text that holds a number to that number, and leaves any other value as it is.
fn as_number(value: ValueRef) -> ValueRef {
    let ValueRef::Text(bytes) = value else { return value };
    let text = str::from_utf8(bytes).unwrap_or_default().trim();
    let real = || text.parse().ok().filter(|_| text.contains(|c: char| c.is_ascii_digit())).map(ValueRef::Real);
    text.parse().ok().map(ValueRef::Integer).or_else(real).unwrap_or(value)
}

fn hash<'v>(values: impl Iterator<Item = ValueRef<'v>>) -> u64 {
    let mut hasher = FxHasher::default();
    for value in values {
        match as_number(value) {
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => bytes.hash(&mut hasher),
            ValueRef::Real(real) if real.fract() != 0.0 => real.to_bits().hash(&mut hasher),
            number => order(number).hash(&mut hasher),
        }
    }
    hasher.finish()
}

/// A sort key that never decreases as the value rises in SQLite's order: null, numbers, text, blobs.
fn order(value: ValueRef) -> i64 {
    match as_number(value) {
        ValueRef::Null => i64::MIN,
        ValueRef::Integer(integer) => integer,
        ValueRef::Real(real) => real.floor() as i64,
        ValueRef::Text(_) | ValueRef::Blob(_) => i64::MAX,
    }
}
