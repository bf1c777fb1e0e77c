//! A histogram of durations that can be merged. Only integers are added, so the order of merging changes nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The ratio between the bounds of one bucket and the next. A bucket's middle is within 1% of all that it holds.
const BUCKET_GROWTH: f64 = 1.02;

/// The distribution of the durations of one kernel, call or range, over some files of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DurationHistogram {
    pub count: u64,
    total: u128,
    squares: u128,
    pub min: i64,
    pub max: i64,
    buckets: BTreeMap<u16, u64>,
    pub files: u64,
    /// The highest total of one file, and that file.
    pub slowest: (u128, String),
}

impl DurationHistogram {
    /// Counts the durations of one file, which must not be negative. It returns `None` if there are none.
    pub fn of(mut durations: Vec<i64>, file: &str) -> Option<Self> {
        durations.sort_unstable();
        let bucket = |duration: i64| if duration < 1 { 0 } else { 1 + (duration as f64).log(BUCKET_GROWTH) as u16 };
        let mut buckets = BTreeMap::new();
        let mut rest = durations.as_slice();
        while let Some(first) = rest.first().copied().map(bucket) {
            let count = rest.partition_point(|duration| bucket(*duration) <= first);
            *buckets.entry(first).or_default() += count as u64;
            rest = &rest[count..];
        }
        let powers = |power| durations.iter().map(move |duration| u128::from(duration.unsigned_abs()).pow(power));
        let [total, squares] = [1, 2].map(|power| powers(power).fold(0, u128::saturating_add));
        let (min, max) = (*durations.first()?, *durations.last()?);
        let count = durations.len() as u64;
        Some(Self { count, total, squares, min, max, buckets, files: 1, slowest: (total, file.to_owned()) })
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.files += other.files;
        (self.total, self.squares) =
            (self.total.saturating_add(other.total), self.squares.saturating_add(other.squares));
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        other.buckets.into_iter().for_each(|(bucket, count)| *self.buckets.entry(bucket).or_default() += count);
        self.slowest = other.slowest.max(std::mem::take(&mut self.slowest));
    }

    pub fn total(&self) -> i64 {
        self.total.try_into().unwrap_or(i64::MAX)
    }

    pub fn median(&self) -> f64 {
        let nth = |index: u64| {
            let mut running = self.buckets.iter().scan(0, |seen, (bucket, count)| {
                *seen += count;
                Some((*bucket, *seen))
            });
            let bucket = running.find(|(_, seen)| *seen > index).map_or(0, |(bucket, _)| bucket);
            let middle =
                if bucket == 0 { 0.0 } else { BUCKET_GROWTH.powi(bucket.into()) * 2.0 / (1.0 + BUCKET_GROWTH) };
            middle.max(self.min as f64).min(self.max as f64)
        };
        (nth(self.count.saturating_sub(1) / 2) + nth(self.count / 2)) / 2.0
    }

    /// Returns the sample standard deviation.
    pub fn stddev(&self) -> f64 {
        let count = u128::from(self.count.max(1));
        let (mean, rest) = (self.total / count, self.total % count);
        // The large terms cancel among integers, where that loses nothing.
        let around_mean = self.squares.saturating_sub(mean.saturating_mul(self.total.saturating_add(rest)));
        ((around_mean as f64 - (rest * rest) as f64 / count as f64).max(0.0) / (count - 1).max(1) as f64).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use gpuscope_stats::summary::Summary;

    use super::*;

    #[test]
    fn merged_parts_give_what_the_whole_gives() {
        for scale in [1, 977, 1_000_000_007] {
            let mut all = Vec::from_iter((0..1000_i64).map(|n| scale * (n * n % 613) + n % 3));
            let mut parts = all.chunks(77).map(|part| DurationHistogram::of(part.to_vec(), "").unwrap());
            let mut merged = parts.next().unwrap();
            parts.for_each(|part| merged.merge(part));
            let exact = Summary::of(&mut all).unwrap();
            assert_eq!(
                (merged.count, merged.total(), merged.min, merged.max),
                (1000, exact.total, exact.min, exact.max)
            );
            assert!((merged.stddev() / exact.stddev - 1.0).abs() < 1e-12);
            assert!((merged.median() / exact.median - 1.0).abs() < 0.01);
        }
    }
}
