//! Times, which are nanoseconds on the clock of the records.

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;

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
