//! Arithmetic on spans of time, each a start and an end in nanoseconds.

/// Returns the span from the earliest start to the latest end.
pub fn bounding_span(spans: impl Iterator<Item = (i64, i64)>) -> Option<(i64, i64)> {
    spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// Merges the spans that overlap. They must be in the order of their starts.
pub fn union(spans: impl IntoIterator<Item = (i64, i64)>) -> Vec<(i64, i64)> {
    let mut joined: Vec<(i64, i64)> = Vec::new();
    for (start, end) in spans {
        match joined.last_mut() {
            Some(last) if start < last.1 => last.1 = last.1.max(end),
            _ => joined.push((start, end)),
        }
    }
    joined
}

/// Returns the total length of spans that do not overlap.
pub fn length(spans: impl Iterator<Item = (i64, i64)>) -> i64 {
    spans.map(|(start, end)| end.saturating_sub(start)).fold(0, i64::saturating_add)
}
