//! The spans that belong to no phase: the pauses in which counters were collected, and the steps that a filter hides.

use gpuscope_model::tables::pause;
use gpuscope_stats::{Result, View};

use crate::spans::{length, union};

/// The pauses of a run, in order and without overlap.
pub struct Pauses {
    spans: Vec<(i64, i64)>,
    /// The time in which counters were collected.
    pub counters_ns: i64,
}

impl Pauses {
    pub fn load(view: &View) -> Result<Self> {
        let rows = view.trace().rows::<pause::Row>()?.into_iter().filter(|row| row.duration > 0);
        let mut spans = Vec::from_iter(rows.map(|row| (row.start, row.start.saturating_add(row.duration))));
        spans.sort_unstable();
        let counters_ns = length(union(spans.clone()).into_iter());
        spans.extend(view.filter().steps.iter().flat_map(|steps| steps.gaps()));
        spans.sort_unstable();
        Ok(Self { spans: union(spans), counters_ns })
    }

    fn within(&self, start: i64, end: i64) -> &[(i64, i64)] {
        let later = &self.spans[self.spans.partition_point(|pause| pause.1 <= start)..];
        &later[..later.partition_point(|pause| pause.0 < end)]
    }

    /// Whether any pause overlaps a span.
    pub fn overlap(&self, start: i64, end: i64) -> bool {
        !self.within(start, end).is_empty()
    }

    /// Returns the parts of a span that are outside the pauses.
    pub fn remove_from(&self, start: i64, end: i64) -> impl Iterator<Item = (i64, i64)> {
        let pauses = self.within(start, end);
        let starts = [start].into_iter().chain(pauses.iter().map(|pause| pause.1));
        starts.zip(pauses.iter().map(|pause| pause.0).chain([end])).filter(|(start, end)| start <= end)
    }
}
