//! Times, which are nanoseconds on the clock of the records.

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;

/// A duration that the user has chosen. It is capped at years, so that sums and multiples of it cannot overflow.
pub fn nanoseconds(duration: std::time::Duration) -> u64 {
    duration.as_nanos().min(1 << 58) as u64
}

/// Formats a duration for a sentence.
pub fn readable(nanoseconds: u64) -> String {
    gpuscope_stats::readable::time(nanoseconds as f64)
}

/// The lower median, or zero if there are no values.
pub fn median(values: impl IntoIterator<Item = u64>) -> u64 {
    let mut values = Vec::from_iter(values);
    let middle = values.len().saturating_sub(1) / 2;
    if values.is_empty() { 0 } else { *values.select_nth_unstable(middle).1 }
}
