//! The launches of one kernel on one thread, and the summary of those inside some ranges.
//!
//! No pair of a launch and a range is ever stored. A launch inside several of the ranges gets a weight instead.

use std::cell::OnceCell;

use super::NvtxRange;
use crate::slice_summaries::SliceSummaries;
use crate::summary::Summary;

/// An index over the durations takes about as long to build as this many passes over them.
const PASSES_BEFORE_INDEX: usize = 8;
/// The index takes about as long for one range as a pass over this many durations.
const CALLS_FOR_A_LOOKUP: usize = 32;

/// A run of consecutive calls, by their indices.
type CallRun = std::ops::Range<usize>;

/// A call, and the kernel that it launched.
#[derive(Clone, Copy)]
pub struct KernelCall {
    pub start: i64,
    pub end: i64,
    /// The kernel's index among the ops.
    pub op: u32,
    /// The kernel's duration.
    pub duration: i64,
}

/// The calls of one thread that launched one kernel.
pub struct KernelCalls {
    /// Sorted by start.
    calls: Vec<KernelCall>,
    durations: Vec<i64>,
    /// How many durations have been summarized without the index.
    summarized: usize,
    index: OnceCell<Option<SliceSummaries>>,
    /// For each call, the latest end of it and those before it.
    latest_ends: Vec<i64>,
    /// Whether some kernel has several calls, as when a runtime call wraps a driver call.
    has_repeated_ops: bool,
    /// For each call, how many more ranges contain it than the call before it. All are zero between two summaries.
    weight_changes: Vec<i64>,
}

impl KernelCalls {
    /// Indexes the calls. Those of one op must be consecutive.
    pub fn new(mut calls: Vec<KernelCall>) -> Self {
        let has_repeated_ops = calls.windows(2).any(|pair| pair[0].op == pair[1].op);
        calls.sort_by_key(|call| call.start);
        let latest_ends = calls.iter().scan(i64::MIN, |latest, call| {
            *latest = call.end.max(*latest);
            Some(*latest)
        });
        Self {
            durations: calls.iter().map(|call| call.duration).collect(),
            summarized: 0,
            index: OnceCell::new(),
            latest_ends: latest_ends.collect(),
            has_repeated_ops,
            weight_changes: vec![0; calls.len() + 1],
            calls,
        }
    }

    /// The start and end of each call, sorted by start.
    pub fn spans(&self) -> impl DoubleEndedIterator<Item = (i64, i64)> {
        self.calls.iter().map(|call| (call.start, call.end))
    }

    /// The durations of the kernels inside the ranges, once for each range around them, and the number of those
    /// kernels. The ranges must be sorted by start.
    pub fn inside<'r>(&mut self, ranges: impl Iterator<Item = &'r NvtxRange> + Clone) -> Option<(Summary, usize)> {
        if let Some(found) = self.slices(ranges.clone()).and_then(|slices| self.summarize_slices(&slices)) {
            return Some(found);
        }
        let weights = self.weights(ranges);
        self.summarize(&weights)
    }

    /// Like [`inside`](Self::inside), for the kernels whose calls are in none of the ranges.
    pub fn outside<'r>(&mut self, ranges: impl Iterator<Item = &'r NvtxRange>) -> Option<(Summary, usize)> {
        let mut inside = self.weights(ranges).into_iter().peekable();
        let outside = (0..self.calls.len()).filter(|call| inside.next_if(|(next, _)| next == call).is_none());
        self.summarize(&Vec::from_iter(outside.map(|call| (call, 1))))
    }

    /// The range contains all calls from the first index to the second, and may contain those from there to the third.
    fn bounds(&self, range: &NvtxRange) -> [usize; 3] {
        let first = self.calls.partition_point(|call| call.start < range.start);
        let beyond = self.calls.partition_point(|call| call.start <= range.end);
        [first, first + self.latest_ends[first..beyond].partition_point(|end| *end <= range.end), beyond]
    }

    /// The index of each call that is inside a range, with the number of ranges around it.
    fn weights<'r>(&mut self, ranges: impl Iterator<Item = &'r NvtxRange>) -> Vec<(usize, usize)> {
        let mut touched = Vec::new();
        for range in ranges {
            let [first, certain, beyond] = self.bounds(range);
            let others = (certain..beyond).filter(|call| self.calls[*call].end <= range.end);
            for (from, to) in others.map(|call| (call, call + 1)).chain([(first, certain)]) {
                self.weight_changes[from] += 1;
                self.weight_changes[to] -= 1;
            }
            touched.push((first, beyond));
        }
        let mut weights = Vec::new();
        let mut weight = 0;
        let mut next = 0;
        for (first, beyond) in touched {
            for call in first.max(next)..=beyond {
                weight += std::mem::take(&mut self.weight_changes[call]);
                weights.extend((weight > 0).then_some((call, weight as usize)));
            }
            next = next.max(beyond + 1);
        }
        weights
    }

    /// The calls of each range. It is `None` unless they are consecutive, and each launched a different kernel.
    fn slices<'r>(&self, ranges: impl Iterator<Item = &'r NvtxRange>) -> Option<Vec<CallRun>> {
        let slice = |range: &NvtxRange| {
            let [first, certain, beyond] = self.bounds(range);
            let is_whole = self.calls[certain..beyond].iter().all(|call| call.end > range.end);
            (is_whole && !self.has_repeated_ops).then_some(first..certain)
        };
        ranges.map(slice).collect()
    }

    /// Summarizes runs of calls, or returns `None` where weights are needed. Ranges of many names can cover the same
    /// calls, and then an index is quicker.
    fn summarize_slices(&mut self, slices: &[CallRun]) -> Option<(Summary, usize)> {
        let mut kernels = 0;
        let mut covered = 0;
        for slice in slices {
            kernels += (slice.start.max(covered)..slice.end).len();
            covered = covered.max(slice.end);
        }
        if kernels > CALLS_FOR_A_LOOKUP * slices.len() && self.summarized > PASSES_BEFORE_INDEX * self.calls.len() {
            return Some((
                self.index.get_or_init(|| SliceSummaries::new(&self.durations)).as_ref()?.of(slices)?,
                kernels,
            ));
        }
        self.summarized += kernels;
        if kernels < slices.iter().map(CallRun::len).sum() {
            return None;
        }
        let mut durations = Vec::from_iter(slices.iter().map(|slice| &self.durations[slice.clone()])).concat();
        Some((Summary::of(&mut durations)?, kernels))
    }

    fn summarize(&self, weights: &[(usize, usize)]) -> Option<(Summary, usize)> {
        let mut kernels = weights.len();
        if self.has_repeated_ops {
            let mut ops = Vec::from_iter(weights.iter().map(|(call, _)| self.calls[*call].op));
            ops.sort();
            ops.dedup();
            kernels = ops.len();
        }
        let durations = weights.iter().map(|(call, weight)| (self.durations[*call], *weight));
        Some((Summary::of_repeated(&mut Vec::from_iter(durations))?, kernels))
    }
}
