//! Pairs the events that open a range or packet with those that close it.

use rayon::prelude::*;

/// The times of the closing events, sorted by key and time.
pub(crate) struct EndTimes<K>(Vec<(K, i64)>);

impl<K: Ord + Copy + Send> EndTimes<K> {
    pub fn new(end_times: impl IntoIterator<Item = (K, i64)>) -> Self {
        let mut end_times = Vec::from_iter(end_times);
        end_times.par_sort_unstable();
        Self(end_times)
    }

    /// The first time, at or after `from`, that `key` was closed. A key may be used again once it is closed.
    pub fn first(&self, key: K, from: i64) -> Option<i64> {
        let next = self.0.get(self.0.partition_point(|closing| *closing < (key, from)))?;
        (next.0 == key).then_some(next.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_is_used_again_is_closed_by_its_next_closing() {
        let end_times = EndTimes::new([('a', 130), ('b', 500), ('a', 10)]);
        assert_eq!([0, 10, 100, 131].map(|from| end_times.first('a', from)), [Some(10), Some(10), Some(130), None]);
    }
}
