//! A suffix array over a sequence of numbers.

/// A sequence with its suffixes in order, which finds where any other sequence occurs in it.
pub(super) struct SuffixArray {
    pub text: Vec<u32>,
    /// The starts of the suffixes, in the order of the suffixes.
    pub order: Vec<u32>,
    /// The place of each suffix in `order`.
    pub ranks: Vec<u32>,
}

impl SuffixArray {
    /// Sorts the suffixes by prefix doubling.
    pub fn new(text: Vec<u32>) -> Self {
        let mut ranks = text.clone();
        let mut keyed = Vec::from_iter((0..text.len() as u32).map(|at| (0, at)));
        let mut width = 1;
        loop {
            for (key, at) in &mut keyed {
                let next = ranks.get(*at as usize + width).map_or(0, |rank| u64::from(*rank) + 1);
                *key = u64::from(ranks[*at as usize]) << 32 | next.min(u32::MAX.into());
            }
            keyed.sort_unstable();
            let mut distinct = 0;
            for equal in keyed.chunk_by(|a, b| a.0 == b.0) {
                equal.iter().for_each(|(_, at)| ranks[*at as usize] = distinct);
                distinct += 1;
            }
            if distinct as usize == text.len() {
                return Self { text, order: keyed.into_iter().map(|(_, at)| at).collect(), ranks };
            }
            width *= 2;
        }
    }

    /// The length of the longest prefix of `query` that occurs in the text, and the starts of its occurrences.
    pub fn longest_prefix(&self, query: &[u32]) -> (usize, &[u32]) {
        let mut starts = &self.order[..];
        for (length, token) in query.iter().enumerate() {
            let next = |start: &u32| self.text.get(*start as usize + length);
            let from = &starts[starts.partition_point(|start| next(start) < Some(token))..];
            match from.partition_point(|start| next(start) == Some(token)) {
                0 => return (length, starts),
                count => starts = &from[..count],
            }
        }
        (query.len(), starts)
    }

    /// How many numbers are equal from two different positions on.
    pub fn common_length(&self, a: usize, b: usize) -> usize {
        self.text[a..].iter().zip(&self.text[b..]).take_while(|(a, b)| a == b).count()
    }
}
