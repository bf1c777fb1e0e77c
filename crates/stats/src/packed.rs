//! A list that stores its values in as few bits as they need, and still reads any one of them directly.
//!
//! The list is cut into blocks. A block stores each field as its distance from the least value of that field in the
//! block (frame-of-reference coding). Times and ids of neighbouring events are close, so they shrink to a fifth.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use crate::summary::CHUNK;

const BLOCK_VALUES: usize = 256;
const MAX_FIELDS: usize = 6;
/// A field is read with one load of 8 bytes, and can begin at any bit of the first.
const MAX_FIELD_BITS: u32 = 57;

/// A value that is made of at most six integers.
pub trait Packable: Copy {
    /// An array of `i64`.
    type Fields: AsRef<[i64]> + AsMut<[i64]> + Copy + Send + Sync;

    fn to_fields(&self) -> Self::Fields;

    fn from_fields(fields: Self::Fields) -> Self;
}

impl Packable for i64 {
    type Fields = [i64; 1];

    fn to_fields(&self) -> [i64; 1] {
        [*self]
    }

    fn from_fields([value]: [i64; 1]) -> Self {
        value
    }
}

impl Packable for u32 {
    type Fields = [i64; 1];

    fn to_fields(&self) -> [i64; 1] {
        [i64::from(*self)]
    }

    fn from_fields([value]: [i64; 1]) -> Self {
        value as u32
    }
}

enum Block<T: Packable> {
    Bits {
        least: T::Fields,
        widths: [u8; MAX_FIELDS],
        row_bits: u16,
        bytes: Box<[u8]>,
    },
    /// The values are too far apart to be packed.
    Plain(Box<[T]>),
}

impl<T: Packable> Block<T> {
    fn new(values: &[T]) -> Self {
        let (mut least, mut greatest) = (values[0].to_fields(), values[0].to_fields());
        for fields in values.iter().map(T::to_fields) {
            for (at, field) in fields.as_ref().iter().enumerate() {
                least.as_mut()[at] = least.as_ref()[at].min(*field);
                greatest.as_mut()[at] = greatest.as_ref()[at].max(*field);
            }
        }
        let mut widths = [0; MAX_FIELDS];
        for (at, (least, greatest)) in least.as_ref().iter().zip(greatest.as_ref()).enumerate() {
            widths[at] = (u64::BITS - greatest.abs_diff(*least).leading_zeros()) as u8;
        }
        if widths.iter().any(|width| u32::from(*width) > MAX_FIELD_BITS) {
            return Self::Plain(values.into());
        }
        let row_bits: u16 = widths.iter().copied().map(u16::from).sum();
        let length = (values.len() * usize::from(row_bits)).div_ceil(8) + size_of::<u64>();
        let mut bytes = Vec::with_capacity(length);
        let (mut word, mut filled) = (0_u64, 0);
        for fields in values.iter().map(T::to_fields) {
            for ((field, least), width) in fields.as_ref().iter().zip(least.as_ref()).zip(widths) {
                let distance = field.wrapping_sub(*least) as u64;
                word |= distance << filled;
                filled += u32::from(width);
                if filled >= u64::BITS {
                    bytes.extend_from_slice(&word.to_le_bytes());
                    filled -= u64::BITS;
                    word = distance >> (u32::from(width) - filled);
                }
            }
        }
        bytes.extend_from_slice(&word.to_le_bytes());
        bytes.resize(length, 0);
        Self::Bits { least, widths, row_bits, bytes: bytes.into() }
    }

    // Once this is inlined, the fields that the caller does not use are never read.
    #[inline(always)]
    fn at(&self, row: usize) -> T {
        match self {
            Self::Plain(values) => values[row],
            Self::Bits { least, widths, row_bits, bytes } => {
                unpack(*least, *widths, bytes, row * usize::from(*row_bits))
            }
        }
    }
}

/// Reads the value that begins at a bit of a block.
#[inline(always)]
fn unpack<T: Packable>(mut fields: T::Fields, widths: [u8; MAX_FIELDS], bytes: &[u8], mut bit: usize) -> T {
    for (field, width) in fields.as_mut().iter_mut().zip(widths) {
        let word = bytes.get(bit / 8..bit / 8 + 8).and_then(|word| word.try_into().ok());
        let distance = word.map_or(0, u64::from_le_bytes) >> (bit % 8) & ((1 << width) - 1);
        *field = field.wrapping_add(distance as i64);
        bit += usize::from(width);
    }
    T::from_fields(fields)
}

/// A list of packed values, which are read by value.
pub struct Packed<T: Packable> {
    blocks: Vec<Block<T>>,
    /// The last values, which fill at most one block.
    tail: Vec<T>,
}

impl<T: Packable> Default for Packed<T> {
    fn default() -> Self {
        Self { blocks: Vec::new(), tail: Vec::new() }
    }
}

impl<T: Packable> Packed<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.blocks.len() * BLOCK_VALUES + self.tail.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tail.is_empty()
    }

    #[inline]
    pub fn push(&mut self, value: T) {
        if self.tail.len() == BLOCK_VALUES {
            self.pack_tail();
        }
        self.tail.push(value);
    }

    #[inline(never)]
    fn pack_tail(&mut self) {
        self.blocks.push(Block::new(&self.tail));
        self.tail.clear();
    }

    pub fn pop(&mut self) -> Option<T> {
        let last = self.tail.pop();
        if let Some(block) = self.blocks.pop_if(|_| self.tail.is_empty()) {
            self.tail.extend((0..BLOCK_VALUES).map(|row| block.at(row)));
        }
        last
    }

    /// # Panics
    /// If the index is beyond the end.
    #[inline(always)]
    pub fn at(&self, index: usize) -> T {
        match self.blocks.get(index / BLOCK_VALUES) {
            Some(block) => block.at(index % BLOCK_VALUES),
            None => self.tail[index - self.blocks.len() * BLOCK_VALUES],
        }
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<T> {
        if index < self.len() { Some(self.at(index)) } else { None }
    }

    /// The value just before an index.
    pub fn before(&self, index: usize) -> Option<T> {
        self.get(index.checked_sub(1)?)
    }

    #[inline]
    pub fn last(&self) -> Option<T> {
        self.tail.last().copied()
    }

    pub fn iter(&self) -> Values<'_, T> {
        self.range(0..self.len())
    }

    pub fn range(&self, indices: Range<usize>) -> Values<'_, T> {
        Values { list: self, indices }
    }

    /// The index of the first value for which `is_before` is false. It must be false for all later ones too.
    pub fn partition_point(&self, is_before: impl Fn(T) -> bool) -> usize {
        partition_point(0..self.len(), |index| is_before(self.at(index)))
    }

    /// The indices of each run of values that belong together, as `slice::chunk_by` gives them.
    pub fn chunk_by(&self, are_together: impl Fn(&T, &T) -> bool) -> impl Iterator<Item = Range<usize>> {
        let (mut beyond, mut next) = (0, self.get(0));
        std::iter::from_fn(move || {
            let first = beyond;
            loop {
                let last = next?;
                beyond += 1;
                next = self.get(beyond);
                if !next.is_some_and(|next| are_together(&last, &next)) {
                    return Some(first..beyond);
                }
            }
        })
    }

    /// Changes each value, from the last to the first. `change` also gets its index.
    pub fn change_backwards(&mut self, mut change: impl FnMut(usize, &mut T)) {
        let mut change_block = |block: usize, values: &mut [T]| {
            values.iter_mut().enumerate().rev().for_each(|(row, value)| change(block * BLOCK_VALUES + row, value));
        };
        change_block(self.blocks.len(), &mut self.tail);
        for (number, block) in self.blocks.iter_mut().enumerate().rev() {
            let mut values = Vec::from_iter((0..BLOCK_VALUES).map(|row| block.at(row)));
            change_block(number, &mut values);
            *block = Block::new(&values);
        }
    }

    /// Sorts values without ever holding many of them unpacked. Equal ones keep their order.
    pub fn sorted<K: Ord>(mut values: impl Iterator<Item = T>, key: impl Fn(&T) -> K) -> Self {
        let runs = std::iter::from_fn(|| {
            let mut run = Vec::from_iter(values.by_ref().take(CHUNK));
            run.sort_by_key(&key);
            (!run.is_empty()).then(|| Self::from_iter(run))
        });
        Self::merged(runs.collect(), &key)
    }

    /// Merges sorted lists, and frees each once it is used up. Of equal values, that of the earlier list comes first.
    pub fn merged<K: Ord>(mut runs: Vec<Self>, key: impl Fn(&T) -> K) -> Self {
        let heads = runs.iter().enumerate().filter_map(|(run, values)| Some(Reverse((key(&values.get(0)?), run, 0))));
        let mut heads = BinaryHeap::from_iter(heads);
        let mut merged = Self::default();
        while let Some(Reverse((_, run, mut index))) = heads.pop() {
            let mut next = runs[run].get(index);
            while let Some(value) = next {
                let head = (key(&value), run, index);
                if heads.peek().is_some_and(|Reverse(other)| *other < head) {
                    heads.push(Reverse(head));
                    break;
                }
                merged.push(value);
                index += 1;
                next = runs[run].get(index);
            }
            if next.is_none() {
                runs[run] = Self::default();
            }
        }
        merged
    }
}

impl<T: Packable> FromIterator<T> for Packed<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut list = Self::default();
        values.into_iter().for_each(|value| list.push(value));
        list.blocks.shrink_to_fit();
        list.tail.shrink_to_fit();
        list
    }
}

impl<'l, T: Packable> IntoIterator for &'l Packed<T> {
    type Item = T;
    type IntoIter = Values<'l, T>;

    fn into_iter(self) -> Values<'l, T> {
        self.iter()
    }
}

/// An iterator over consecutive values of a [`Packed`] list.
#[derive(Clone)]
pub struct Values<'l, T: Packable> {
    list: &'l Packed<T>,
    indices: Range<usize>,
}

impl<T: Packable> Iterator for Values<'_, T> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        Some(self.list.at(self.indices.next()?))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indices.size_hint()
    }

    /// This looks each block up once, so `for_each` and `sum` are faster than a `for` loop.
    #[inline]
    fn fold<B, F: FnMut(B, T) -> B>(self, mut result: B, mut add: F) -> B {
        let Range { start: mut next, end } = self.indices;
        while next < end {
            let Some(&Block::Bits { least, widths, row_bits, ref bytes }) = self.list.blocks.get(next / BLOCK_VALUES)
            else {
                result = add(result, self.list.at(next));
                next += 1;
                continue;
            };
            let (first, bytes) = (next - next % BLOCK_VALUES, &bytes[..]);
            let rows = next - first..BLOCK_VALUES.min(end - first);
            next = first + rows.end;
            for row in rows {
                result = add(result, unpack(least, widths, bytes, row * usize::from(row_bits)));
            }
        }
        result
    }
}

impl<T: Packable> DoubleEndedIterator for Values<'_, T> {
    #[inline]
    fn next_back(&mut self) -> Option<T> {
        Some(self.list.at(self.indices.next_back()?))
    }
}

impl<T: Packable> ExactSizeIterator for Values<'_, T> {}

/// The first of some indices for which `is_before` is false, or their end. It must be false for all later ones too.
pub fn partition_point(mut indices: Range<usize>, is_before: impl Fn(usize) -> bool) -> usize {
    while !indices.is_empty() {
        let middle = indices.start.midpoint(indices.end);
        indices = if is_before(middle) { middle + 1..indices.end } else { indices.start..middle };
    }
    indices.start
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Packable for (i64, i64) {
        type Fields = [i64; 2];

        fn to_fields(&self) -> [i64; 2] {
            [self.0, self.1]
        }

        fn from_fields([first, second]: [i64; 2]) -> Self {
            (first, second)
        }
    }

    /// Values that seem random, and that need all of `bits` bits.
    fn noise(bits: u32, count: u64) -> impl Iterator<Item = i64> + Clone {
        (0..count).map(move |at| at.wrapping_mul(0x9E37_79B9_7F4A_7C15).checked_shr(64 - bits).unwrap_or(0) as i64)
    }

    #[test]
    fn values_of_every_width_come_back() {
        for (first, second) in (0..=64).flat_map(|bits| [(bits, 0), (3, bits), (bits, 57)]) {
            let values = Vec::from_iter(noise(first, 700).zip(noise(second, 700).map(|value| value.wrapping_sub(9))));
            let mut list = Packed::from_iter(values.iter().copied());
            assert_eq!(Vec::from_iter(&list), values, "{first} and {second} bits");
            let mut folded = Vec::new();
            list.range(200..650).for_each(|value| folded.push(value));
            assert_eq!(folded, values[200..650]);
            assert!(std::iter::from_fn(|| list.pop()).eq(values.into_iter().rev()));
        }
    }

    #[test]
    fn sorting_keeps_the_order_of_equal_values() {
        let mut values = Vec::from_iter(noise(9, 2 * CHUNK as u64 + 5).zip(0..));
        let sorted = Packed::sorted(values.iter().copied(), |value| value.0);
        values.sort_by_key(|value| value.0);
        assert!(sorted.iter().eq(values.iter().copied()));
        let lengths = values.chunk_by(|a, b| a.0 == b.0).map(<[_]>::len);
        assert!(sorted.chunk_by(|a, b| a.0 == b.0).map(|run| run.len()).eq(lengths));
    }
}
