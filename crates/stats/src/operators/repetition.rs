//! Finds how described launches repeat, and follows other launches through them.

use std::ops::Range;

use super::suffix_array::SuffixArray;

/// Fewer equal launches than this may be chance, unless they are a whole step.
const MIN_MATCH: usize = 16;
/// Launches that fit more places than this are not matched.
const MAX_PLACES: usize = 64;
/// At most this many occurrences are examined for distinct places.
const MAX_OCCURRENCES: usize = 1024;
/// Where a match cannot go on, at most this many other steps are tried at the same place.
const MAX_DETOURS: usize = 8;

/// The token between two segments, which equals no launch.
pub(super) const SEPARATOR: u32 = u32::MAX - 1;

/// The structure of the described launches. They are segments of one sequence, with a [`SEPARATOR`] after each.
///
/// A *place* is a position in the step. The launches of several described steps share one.
pub(super) struct Repetition {
    /// For each position, the first position with the same place.
    pub places: Vec<u32>,
    /// For each position, the next position with the same place.
    next_at_place: Vec<Option<u32>>,
    /// For each position, the length of its segment, and that of a step if the segment repeats.
    lengths: Vec<(usize, Option<usize>)>,
}

/// A run of launches that follows the described ones.
pub(super) struct Match {
    pub launches: Range<usize>,
    /// For each way in which the run fits, the described position of its first launch.
    pub starts: Vec<u32>,
}

impl Repetition {
    /// `labels` are equal where launches have the same name, operator, module and line.
    pub fn find(labels: &[u32]) -> Self {
        let mut this = Self { places: Vec::new(), next_at_place: vec![None; labels.len()], lengths: Vec::new() };
        for segment in labels.split_inclusive(|label| *label == SEPARATOR) {
            let (places, period) = places_in(segment);
            let first = this.places.len() as u32;
            this.places.extend(places.into_iter().map(|place| first + place));
            this.lengths.extend(std::iter::repeat_n((segment.len() - 1, period), segment.len()));
        }
        let mut last = Vec::from_iter(0..labels.len());
        for (at, place) in this.places.iter().enumerate().filter(|(at, place)| *at != **place as usize) {
            this.next_at_place[std::mem::replace(&mut last[*place as usize], at)] = Some(at as u32);
        }
        this
    }

    /// The launches in one step of the segment at a position.
    pub fn period(&self, position: u32) -> Option<usize> {
        self.lengths[position as usize].1
    }

    /// Makes separators of the last few tokens of each repeating segment, if no earlier step has them. The end of a
    /// description may cut the calls around a launch, which then seems to differ from its like in other steps.
    pub fn trim_ends(&self, mut tokens: Vec<u32>) -> Vec<u32> {
        for end in Vec::from_iter((0..tokens.len()).filter(|at| tokens[*at] == SEPARATOR)) {
            let (length, Some(period)) = self.lengths[end] else { continue };
            let mut last_few = (end - length.min(MIN_MATCH)..end).rev();
            if let Some(last_repeated) = last_few.find(|at| self.places[*at] as usize + period <= *at) {
                tokens[last_repeated + 1..end].fill(SEPARATOR);
            }
        }
        tokens
    }

    /// Divides `launches` into runs that follow `described`, longest first from the left, and leaves out the rest.
    pub fn matches(&self, described: &SuffixArray, launches: &[u32]) -> Vec<Match> {
        let mut matches = Vec::new();
        let mut at = 0;
        while at < launches.len() {
            let (length, starts) = described.longest_prefix(&launches[at..]);
            let step = starts.first().map_or(1, |start| {
                let (segment, period) = self.lengths[*start as usize];
                period.unwrap_or(segment).max(1)
            });
            if length < step.min(MIN_MATCH) {
                at += 1;
                continue;
            }
            // Every place that fits for a whole step is a candidate, even if its description ends sooner than another.
            let (_, starts) = described.longest_prefix(&launches[at..at + length.min(step)]);
            let mut starts = Vec::from_iter(starts.iter().take(MAX_OCCURRENCES).copied());
            starts.sort_unstable_by_key(|start| (self.places[*start as usize], *start));
            starts.dedup_by_key(|start| self.places[*start as usize]);
            if starts.len() > MAX_PLACES {
                at += length;
                continue;
            }
            let lengths =
                Vec::from_iter(starts.iter().map(|start| self.follow(described, *start, &launches[at..]).count()));
            let longest = lengths.iter().copied().max().unwrap_or(1);
            let starts = starts.into_iter().zip(lengths).filter(|(_, length)| *length == longest);
            matches.push(Match { launches: at..at + longest, starts: starts.map(|(start, _)| start).collect() });
            at += longest.max(length.min(step));
        }
        matches
    }

    /// The positions that `launches` run through from `start`. At the end of a description, or where it differs, they go
    /// on from the same place in another of its steps.
    pub fn follow(&self, described: &SuffixArray, start: u32, launches: &[u32]) -> impl Iterator<Item = u32> {
        let mut later = launches.iter().skip(1);
        std::iter::successors(Some(start), move |at| {
            let launch = later.next()?;
            let others = std::iter::successors(Some(self.places[*at as usize]), |at| self.next_at_place[*at as usize]);
            let candidates = std::iter::once(*at).chain(others.take(MAX_DETOURS));
            candidates.map(|at| at + 1).find(|next| described.text[*next as usize] == *launch)
        })
    }
}

/// The place of each position of one segment, and the segment's period. Each stretch is aligned with its longest
/// repetition, which is that of the next step and not of the next layer.
fn places_in(segment: &[u32]) -> (Vec<u32>, Option<usize>) {
    let suffixes = SuffixArray::new(segment.to_vec());
    let mut places = Vec::from_iter(0..segment.len() as u32);
    let mut is_aligned = vec![false; segment.len()];
    let mut longest = (0, 0);
    for at in 0..segment.len() {
        if is_aligned[at] {
            continue;
        }
        let rank = suffixes.ranks[at] as usize;
        let neighbours = [rank.wrapping_sub(1), rank + 1].into_iter().filter_map(|rank| suffixes.order.get(rank));
        let repetitions = neighbours.map(|other| (suffixes.common_length(at, *other as usize), *other as usize));
        let Some((length, other)) = repetitions.max() else { continue };
        if length < MIN_MATCH.min(at.abs_diff(other)) {
            continue;
        }
        longest = longest.max((length, at.abs_diff(other)));
        for (a, b) in (at..at + length).zip(other..) {
            let (a_place, b_place) = (first_of(&mut places, a), first_of(&mut places, b));
            places[a_place.max(b_place)] = a_place.min(b_place) as u32;
            (is_aligned[a], is_aligned[b]) = (true, true);
        }
    }
    for at in 0..places.len() {
        places[at] = places[places[at] as usize];
    }
    let (length, period) = longest;
    // A short repetition in a long segment is a loop within one step.
    (places, (4 * length >= segment.len() - 1 && length > 0).then_some(period))
}

/// The first position with the same place, in a union-find forest with path halving.
fn first_of(places: &mut [u32], mut at: usize) -> usize {
    while places[at] as usize != at {
        places[at] = places[places[at] as usize];
        at = places[at] as usize;
    }
    at
}
