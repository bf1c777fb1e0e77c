//! Exact summaries of slices of a list, in a time that does not grow with the lengths of the slices.
//!
//! Sums come from prefix sums, and the median and extremes from a wavelet matrix.

use std::ops::Range;

use crate::summary::Summary;

const WORD_BITS: usize = u64::BITS as usize;

/// An index over a list of values.
pub struct SliceSummaries {
    /// The distinct values in order. The levels hold indices into this list.
    distinct: Vec<i64>,
    /// One level for each bit of those indices, from the highest.
    levels: Vec<Level>,
    /// For each position, the sum of the values before it and the sum of their squares.
    sums: Vec<(i128, i128)>,
}

/// One bit of every value. The next level has the values whose bit is zero first, and otherwise the same order.
struct Level {
    /// The bits in words, each with the number of ones before it.
    words: Vec<(u64, usize)>,
    zeros: usize,
}

impl Level {
    fn new(indices: &[u32], bit: u32) -> Self {
        let mut words = Vec::new();
        let mut ones = 0;
        for chunk in indices.chunks(WORD_BITS).chain([&[][..]]) {
            let word = chunk.iter().rev().fold(0_u64, |word, index| word << 1 | u64::from(index >> bit & 1));
            words.push((word, ones));
            ones += word.count_ones() as usize;
        }
        Self { words, zeros: indices.len() - ones }
    }

    fn ones_before(&self, position: usize) -> usize {
        let (word, earlier) = self.words[position / WORD_BITS];
        earlier + (word & ((1 << (position % WORD_BITS)) - 1)).count_ones() as usize
    }
}

impl SliceSummaries {
    /// Builds the index. It returns `None` if the values are so large that their squares would overflow.
    pub fn new(values: &[i64]) -> Option<Self> {
        let mut sums = vec![(0, 0)];
        let mut sum = 0;
        let mut squares = 0_i128;
        for value in values.iter().map(|value| i128::from(*value)) {
            (sum, squares) = (sum + value, squares.checked_add(value * value)?);
            sums.push((sum, squares));
        }

        let mut distinct = values.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        let mut indices =
            Vec::from_iter(values.iter().map(|value| distinct.partition_point(|less| less < value) as u32));
        let levels = (0..distinct.len().next_power_of_two().ilog2()).rev().map(|bit| {
            let level = Level::new(&indices, bit);
            let (zeros, ones): (Vec<u32>, Vec<u32>) = indices.iter().partition(|index| *index >> bit & 1 == 0);
            indices = [zeros, ones].concat();
            level
        });
        Some(Self { levels: levels.collect(), distinct, sums })
    }

    /// Summarizes the values of the slices, where a value counts once for each slice that it is in. It returns `None`
    /// if there are no values, or if their sums overflow.
    pub fn of(&self, slices: &[Range<usize>]) -> Option<Summary> {
        let mut count = 0;
        let mut total = 0_i128;
        let mut squares = 0_i128;
        for slice in slices {
            let (before, after) = (self.sums[slice.start], self.sums[slice.end]);
            count += slice.len();
            (total, squares) = (total.checked_add(after.0 - before.0)?, squares.checked_add(after.1 - before.1)?);
        }
        let last = count.checked_sub(1)?;
        let deviations = (squares.checked_mul(count as i128)? - total * total) as f64 / count as f64;
        let ranked = [0, last / 2, count / 2, last].map(|rank| self.select(slices.to_vec(), rank));
        Some(Summary::from_parts(count, total, ranked, deviations))
    }

    /// The value that would be at `rank`, from zero, if the values of all the slices were sorted.
    fn select(&self, mut slices: Vec<Range<usize>>, mut rank: usize) -> i64 {
        let mut index = 0;
        for level in &self.levels {
            let ones_of = |slice: &Range<usize>| level.ones_before(slice.start)..level.ones_before(slice.end);
            let zeros: usize = slices.iter().map(|slice| slice.len() - ones_of(slice).len()).sum();
            let is_one = rank >= zeros;
            for slice in &mut slices {
                let ones = ones_of(slice);
                *slice = match is_one {
                    true => level.zeros + ones.start..level.zeros + ones.end,
                    false => slice.start - ones.start..slice.end - ones.end,
                };
            }
            rank -= if is_one { zeros } else { 0 };
            index = index << 1 | usize::from(is_one);
        }
        self.distinct[index]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_have_the_summary_of_their_values() {
        for modulus in [1, 2, 37, 1009] {
            let values = Vec::from_iter((0..128_i64).map(|at| 1_000_000_000 + at.pow(3) % modulus));
            let index = SliceSummaries::new(&values).unwrap();
            for slice in (0..128).flat_map(|start| (start..=128).map(move |end| start..end)) {
                let slices = [slice.start / 2..slice.end / 2, slice];
                let mut both = slices.clone().map(|slice| &values[slice]).concat();
                let [found, expected] = [index.of(&slices), Summary::of(&mut both)];
                let exact = |summary: Summary| Summary { stddev: 0.0, ..summary };
                assert_eq!(found.map(exact), expected.map(exact));
                assert!(found.zip(expected).is_none_or(|(a, b)| (a.stddev - b.stddev).abs() < 1e-6));
            }
        }
        assert!(SliceSummaries::new(&[i64::MAX; 3]).is_none());
    }
}
