//! Lanes of slices that do not overlap, in a form that answers any zoom by binary search.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use rayon::prelude::*;

/// This many lanes are tried in order, which gives nested events their depth. Beyond them any free one will do.
const ORDERED_LANES: usize = 32;

/// One event on the timeline.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub start: i64,
    pub end: i64,
    /// The index of the slice's label in the timeline.
    pub label: u32,
    /// The event's row in the table that it came from.
    pub row: u32,
}

/// Slices that do not overlap, sorted by start. In place of its end, each holds the sum of the durations up to and
/// including its own.
pub struct Lane(Vec<Slice>);

impl Lane {
    fn new(mut slices: Vec<Slice>) -> Self {
        let mut busy = 0_i64;
        for slice in &mut slices {
            busy = busy.wrapping_add(slice.end.wrapping_sub(slice.start));
            slice.end = busy;
        }
        slices.shrink_to_fit();
        Self(slices)
    }

    /// Stacks slices into lanes. Each goes to the first lane that is free.
    pub fn stack(mut slices: Vec<Slice>) -> Vec<Self> {
        let order = |slice: &Slice| (slice.start, Reverse(slice.end));
        if !slices.is_sorted_by_key(order) {
            slices.par_sort_by_key(order);
        }
        let mut ends = Vec::new();
        let mut beyond = BinaryHeap::new();
        let mut others = Vec::<Vec<Slice>>::new();
        slices.retain(|slice| {
            let free = ends.iter().take(ORDERED_LANES).position(|end| *end <= slice.start).or_else(|| {
                beyond.peek().filter(|Reverse((end, _))| *end <= slice.start)?;
                beyond.pop().map(|Reverse((_, lane))| lane)
            });
            let lane = free.unwrap_or(ends.len());
            ends.resize(ends.len().max(lane + 1), 0);
            ends[lane] = slice.end;
            beyond.extend((lane >= ORDERED_LANES).then_some(Reverse((slice.end, lane))));
            if lane > 0 {
                others.resize_with(others.len().max(lane), Vec::new);
                others[lane - 1].push(*slice);
            }
            lane == 0
        });
        [slices].into_iter().chain(others).map(Self::new).collect()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn slice(&self, index: usize) -> Slice {
        let slice = self.0[index];
        Slice { end: slice.start.wrapping_add(self.busy(index..index + 1)), ..slice }
    }

    pub fn slices(&self, indices: Range<usize>) -> impl Iterator<Item = (usize, Slice)> {
        indices.map(|index| (index, self.slice(index)))
    }

    /// The durations of some slices, added up.
    pub fn busy(&self, indices: Range<usize>) -> i64 {
        let until = |index: usize| index.checked_sub(1).map_or(0, |last| self.0[last].end);
        until(indices.end).wrapping_sub(until(indices.start))
    }

    /// The first slice, from `first` on, that starts at `time` or later.
    pub fn first_from(&self, first: usize, time: i64) -> usize {
        // The answer is mostly near, and a search of the whole lane would miss the cache at every step.
        let mut reach = 1;
        while self.0.get(first + reach).is_some_and(|slice| slice.start < time) {
            reach *= 2;
        }
        first + self.0[first..self.len().min(first + reach)].partition_point(|slice| slice.start < time)
    }

    pub fn overlapping(&self, start: i64, end: i64) -> Range<usize> {
        let later = self.first_from(0, start);
        let first = later.checked_sub(1).filter(|last| self.slice(*last).end > start).unwrap_or(later);
        first..self.first_from(later, end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stack(spans: impl IntoIterator<Item = (i64, i64)>) -> Vec<Vec<(i64, i64)>> {
        let lanes = Lane::stack(spans.into_iter().map(|(start, end)| Slice { start, end, label: 0, row: 0 }).collect());
        lanes
            .iter()
            .map(|lane| lane.slices(0..lane.len()).map(|(_, slice)| (slice.start, slice.end)).collect())
            .collect()
    }

    #[test]
    fn nested_events_take_their_depth_and_overlapping_ones_both_show() {
        let lanes = stack([(2, 4), (0, 10), (8, 15), (3, 4), (10, 11)]);
        assert_eq!(lanes, [vec![(0, 10), (10, 11)], vec![(2, 4), (8, 15)], vec![(3, 4)]]);
    }

    #[test]
    fn many_events_at_once_take_no_more_lanes_than_they_must() {
        let lanes = stack((0..1000).map(|start| (start, start + 100)));
        assert_eq!((lanes.len(), lanes.concat().len()), (100, 1000));
        assert!(lanes.iter().all(|lane| lane.is_sorted_by(|a, b| a.1 <= b.0)));
    }
}
