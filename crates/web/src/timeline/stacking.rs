//! Stacks slices into runs that do not overlap, in a form that answers any zoom by binary search.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

/// This many lanes are tried in order, which gives nested events their depth. Beyond them any free one will do.
const ORDERED_LANES: usize = 32;

/// One event on the timeline.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub start: i64,
    pub end: i64,
    /// The index of the slice's label in the timeline.
    pub label: u32,
    /// The number of the event's row, by which it is read again.
    pub row: u32,
}

/// Slices are sorted by start, and those that start together from the outside in.
fn order(slice: &Slice) -> (i64, Reverse<i64>) {
    (slice.start, Reverse(slice.end))
}

/// Adds sorted slices to sorted ones. Of two that are equal, the added one comes last.
fn merge(slices: &mut Vec<Slice>, added: &[Slice]) {
    let mut unmoved = slices.len();
    slices.extend_from_slice(added);
    for (earlier_added, slice) in added.iter().enumerate().rev() {
        if unmoved == 0 {
            return slices[..=earlier_added].copy_from_slice(&added[..=earlier_added]);
        }
        // The place is mostly near.
        let mut reach = 1;
        while reach < unmoved && order(&slices[unmoved - reach]) > order(slice) {
            reach *= 2;
        }
        let first = unmoved.saturating_sub(reach);
        let place = first + slices[first..unmoved].partition_point(|other| order(other) <= order(slice));
        slices.copy_within(place..unmoved, place + earlier_added + 1);
        slices[place + earlier_added] = *slice;
        unmoved = place;
    }
}

/// Merges sorted lists of slices. Equal slices keep the order of their lists.
pub fn merge_all(mut first: Vec<Slice>, others: &[&[Slice]]) -> Vec<Slice> {
    // Each merge may move all slices so far.
    if others.len() <= 4 {
        others.iter().for_each(|added| merge(&mut first, added));
    } else {
        others.iter().for_each(|added| first.extend_from_slice(added));
        first.sort_by_key(order);
    }
    first
}

pub fn sort(slices: &mut [Slice]) {
    // A call is recorded after those inside it, so most slices are a few places off at most, which insertion mends fastest.
    let mut spare_moves = 4 * slices.len();
    for next in 1..slices.len() {
        if slices[next - 1].start < slices[next].start {
            continue;
        }
        let (slice, mut at) = (slices[next], next);
        while at > 0 && order(&slices[at - 1]) > order(&slice) {
            slices[at] = slices[at - 1];
            at -= 1;
        }
        slices[at] = slice;
        let Some(rest) = spare_moves.checked_sub(next - at) else { return slices.sort_by_key(order) };
        spare_moves = rest;
    }
}

/// Gives each slice of a track the first lane that is free.
#[derive(Clone, Default)]
pub struct Stacker {
    /// The end of each lane's last slice.
    ends: Vec<i64>,
    /// The lanes beyond [`ORDERED_LANES`], by their ends.
    beyond: BinaryHeap<Reverse<(i64, usize)>>,
}

impl Stacker {
    /// Stacks sorted slices that start after all that were stacked before. It returns a run for every lane, which can be empty.
    pub fn stack(&mut self, mut slices: Vec<Slice>) -> Vec<SliceRun> {
        let mut others = vec![Vec::new(); self.ends.len().saturating_sub(1)];
        let (mut in_first, mut first_end) = (0, self.ends.first().copied().unwrap_or(i64::MIN));
        self.ends.resize(self.ends.len().max(slices.len().min(1)), i64::MIN);
        for at in 0..slices.len() {
            let slice = slices[at];
            if first_end <= slice.start {
                (slices[in_first], first_end) = (slice, slice.end);
                in_first += 1;
            } else {
                let lane = self.take_later_lane(&slice);
                others.resize_with(others.len().max(lane), Vec::new);
                others[lane - 1].push(slice);
            }
        }
        slices.truncate(in_first);
        self.ends.iter_mut().take(1).for_each(|end| *end = first_end);
        [slices].into_iter().chain(others).take(self.ends.len()).map(SliceRun::new).collect()
    }

    /// Finds a lane for a slice that the first has no room for.
    fn take_later_lane(&mut self, slice: &Slice) -> usize {
        let free = (1..self.ends.len().min(ORDERED_LANES)).find(|lane| self.ends[*lane] <= slice.start).or_else(|| {
            self.beyond.peek().filter(|Reverse((end, _))| *end <= slice.start)?;
            self.beyond.pop().map(|Reverse((_, lane))| lane)
        });
        let lane = free.unwrap_or_else(|| {
            self.ends.push(0);
            self.ends.len() - 1
        });
        self.ends[lane] = slice.end;
        if lane >= ORDERED_LANES {
            self.beyond.push(Reverse((slice.end, lane)));
        }
        lane
    }
}

/// Slices that do not overlap, sorted by start. In place of its end, each holds the sum of the durations up to and
/// including its own.
pub struct SliceRun(Vec<Slice>);

impl SliceRun {
    fn new(mut slices: Vec<Slice>) -> Self {
        let mut busy = 0_i64;
        for slice in &mut slices {
            busy = busy.wrapping_add(slice.end.wrapping_sub(slice.start));
            slice.end = busy;
        }
        Self(slices)
    }

    pub fn shrink_to_fit(&mut self) {
        self.0.shrink_to_fit();
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn slice(&self, index: usize) -> Slice {
        let slice = self.0[index];
        Slice { end: slice.start.wrapping_add(self.busy(index..index + 1)), ..slice }
    }

    pub fn slices(&self, indices: Range<usize>) -> impl DoubleEndedIterator<Item = (usize, Slice)> {
        indices.map(|index| (index, self.slice(index)))
    }

    pub fn labels(&self, indices: Range<usize>) -> impl Iterator<Item = u32> {
        self.0[indices].iter().map(|slice| slice.label)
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
        let mut slices = Vec::from_iter(spans.into_iter().map(|(start, end)| Slice { start, end, label: 0, row: 0 }));
        sort(&mut slices);
        let lanes = Stacker::default().stack(slices);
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
