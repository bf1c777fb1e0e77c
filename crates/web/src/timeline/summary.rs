//! The summary of a run of slices, which draws them and counts them exactly while they are not in memory.

use rustc_hash::FxHashMap;

use super::stacking::SliceRun;

/// A group has between this many slices and twice as many, if they are spread evenly.
const GROUP_SLICES: u64 = 128;

/// The short slices that start in one interval of the summary's grain, or else one slice that is longer than that.
#[derive(Clone, Copy)]
pub struct SliceGroup {
    /// The start of the first slice.
    pub start: i64,
    /// The durations, added up.
    pub busy: i64,
    pub count: u32,
    /// The label of the slice in the middle.
    pub label: u32,
}

/// A run of slices as groups.
pub struct RunSummary {
    /// The nanoseconds of an interval, which is a power of two. Intervals begin at its multiples.
    pub grain: i64,
    pub groups: Box<[SliceGroup]>,
    /// The labels that occur, each with the number of its slices.
    labels: Box<[(u32, u32)]>,
    /// For each 64 of `labels`, a word for each group, whose bits say which of them it has.
    label_bits: Box<[Vec<u64>]>,
}

impl RunSummary {
    pub fn new(run: &SliceRun) -> Self {
        let span = run.slice(run.len() - 1).start.abs_diff(run.slice(0).start);
        let grain = (span / run.len() as u64).saturating_mul(GROUP_SLICES).clamp(1, 1 << 62).next_power_of_two() as i64;
        let (mut groups, mut labels, mut label_bits) = (Vec::new(), Vec::new(), Vec::<Vec<u64>>::new());
        let (mut numbers, mut recent) = (FxHashMap::default(), [(u32::MAX, 0); 256]);
        let mut first = 0;
        while first < run.len() {
            let start = run.slice(first).start;
            let beyond = run.first_from(first, (start | (grain - 1)).saturating_add(1)).max(first + 1);
            // Slices do not overlap, so only the last can be long.
            let beyond = beyond - usize::from(beyond - first > 1 && run.busy(beyond - 1..beyond) >= grain);
            label_bits.iter_mut().for_each(|words| words.push(0));
            let mut first_word = 0;
            for label in run.labels(first..beyond) {
                let known = &mut recent[label as usize % 256];
                if known.0 != label {
                    *known = (label, *numbers.entry(label).or_insert(labels.len()));
                    labels.extend((known.1 == labels.len()).then_some((label, 0)));
                    label_bits.resize_with(labels.len().div_ceil(64), || vec![0; groups.len() + 1]);
                }
                labels[known.1].1 += 1;
                match known.1 / 64 {
                    0 => first_word |= 1 << known.1,
                    word => label_bits[word][groups.len()] |= 1 << (known.1 % 64),
                }
            }
            label_bits[0][groups.len()] = first_word;
            let (busy, label) = (run.busy(first..beyond), run.slice(first.midpoint(beyond)).label);
            groups.push(SliceGroup { start, busy, count: (beyond - first) as u32, label });
            first = beyond;
        }
        label_bits.iter_mut().for_each(Vec::shrink_to_fit);
        Self { grain, groups: groups.into(), labels: labels.into(), label_bits: label_bits.into() }
    }

    /// The number of slices whose label is among the `matches`.
    pub fn count(&self, matches: &[bool]) -> usize {
        self.labels.iter().filter(|(label, _)| matches[*label as usize]).map(|(_, count)| *count as usize).sum()
    }

    /// Returns a function that gives a label of a group that is among the `matches`, if it has one.
    pub fn matcher(&self, matches: &[bool]) -> impl Fn(usize) -> Option<u32> {
        let bit = |(at, (label, _)): (usize, &(u32, u32))| u64::from(matches[*label as usize]) << at;
        let wanted = Vec::from_iter(self.labels.chunks(64).map(|some| some.iter().enumerate().map(bit).sum::<u64>()));
        move |group| {
            let found = wanted.iter().zip(&self.label_bits).map(|(wanted, words)| wanted & words[group]);
            let (word, bits) = found.enumerate().find(|(_, bits)| *bits != 0)?;
            Some(self.labels[64 * word + bits.trailing_zeros() as usize].0)
        }
    }
}
