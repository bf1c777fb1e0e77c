//! The spans in which the GPU ran the traced work of a process. They lag behind the switches of tracing by the GPU's backlog.

use std::collections::VecDeque;
use std::ops::Range;

const MAX_SPANS: usize = 1 << 12;

struct TracedSpan {
    /// The correlation id of the last call before tracing was switched on.
    after: u32,
    /// `None` until any work has come.
    time: Option<Range<u64>>,
}

/// The latest spans of one process.
#[derive(Default)]
pub struct TracedSpans {
    spans: VecDeque<TracedSpan>,
    is_on: bool,
}

impl TracedSpans {
    /// `last_correlation` is that of the latest call, or `None` if the process has made none.
    pub fn switch(&mut self, is_on: bool, last_correlation: Option<u32>) {
        if is_on && !self.is_on {
            (self.spans.len() == MAX_SPANS).then(|| self.spans.pop_front());
            let time = last_correlation.is_none().then_some(0..0);
            self.spans.push_back(TracedSpan { after: last_correlation.unwrap_or(0), time });
        }
        self.is_on = is_on;
    }

    pub fn add_work(&mut self, correlation: u32, work: Range<u64>) {
        // The ids wrap around, so the work of the last span may seem to come before all.
        let at = self
            .spans
            .iter()
            .rev()
            .take(4)
            .position(|span| correlation.wrapping_sub(span.after) as i32 > 0)
            .unwrap_or(0);
        if let Some(span) = self.spans.iter_mut().nth_back(at) {
            let time = span.time.get_or_insert(work.clone());
            *time = time.start.min(work.start)..time.end.max(work.end);
        }
    }

    /// The spans in order. The last one has no end while tracing is on.
    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        let is_open = |at: usize| self.is_on && at + 1 == self.spans.len();
        let spans = self.spans.iter().enumerate().filter_map(|(at, span)| Some((at, span.time.clone()?)));
        spans.map(move |(at, time)| time.start..if is_open(at) { u64::MAX } else { time.end })
    }
}

/// The times that none of the spans covers.
pub fn gaps(spans: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut spans = Vec::from_iter(spans.chain(Some(u64::MAX..u64::MAX)));
    spans.sort_by_key(|span| span.start);
    let mut covered = 0;
    let gaps = spans.into_iter().map(|span| {
        let gap = covered..span.start;
        covered = covered.max(span.end);
        gap
    });
    gaps.filter(|gap| !gap.is_empty()).collect()
}
