//! Tells from their durations whether launches of one kernel and shape do the same work.

/// Durations are compared at this many quantiles.
const QUANTILES: usize = 20;

/// Whether two durations, in nanoseconds, are too far apart for noise.
pub fn durations_differ(one: i64, other: i64) -> bool {
    let (low, high) = (one.min(other), one.max(other));
    high as f64 > 1.5 * low as f64 && high.saturating_sub(low) > 2_000
}

/// Splits launches, which must be sorted by duration, wherever the duration jumps. Each group has about a tenth of the
/// launches or more.
pub fn split_by_duration<T>(launches: &[T], duration: impl Fn(&T) -> i64) -> Vec<&[T]> {
    let at = |quantile: usize| duration(&launches[launches.len() * quantile / QUANTILES]);
    let mut groups = Vec::new();
    let mut rest = launches;
    let mut since = 0;
    for quantile in (1..QUANTILES - 2).filter(|_| !launches.is_empty()) {
        let (low, high) = (at(quantile), at(quantile + 1));
        if quantile + 1 >= since + 2 && durations_differ(low, high) {
            let (group, later) = rest.split_at(rest.partition_point(|launch| duration(launch) < low.midpoint(high)));
            groups.push(group);
            (rest, since) = (later, quantile + 1);
        }
    }
    groups.push(rest);
    groups
}
