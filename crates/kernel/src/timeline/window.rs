//! The part of a lane's time and work that belongs to a range.

use super::work::{Lane, Op};

/// A lane keeps the span of each run of this many ops, so that a long window need not look at every op.
pub const BLOCK_OPS: usize = 256;

#[derive(Clone, Copy)]
pub struct Window<'l> {
    pub start: i64,
    pub end: i64,
    /// Those that the process launched meanwhile, on any thread.
    pub ops: &'l [Op],
}

impl Lane {
    pub fn whole(&self) -> Window<'_> {
        let (start, end) = self.span();
        Window { start, end, ops: &self.ops }
    }

    /// The host can run far ahead of the GPU. So the window opens once the GPU is done with earlier work or starts on
    /// this, and closes when this is done.
    pub fn window(&self, start: i64, end: i64) -> Window<'_> {
        let [first, beyond] = [start, end].map(|time| self.ops.partition_point(|op| op.called < time));
        let ops = &self.ops[first..beyond];
        let earlier = first.checked_sub(1).map_or(i64::MIN, |last| self.drained[last]);
        let (head, rest) = ops.split_at((first.next_multiple_of(BLOCK_OPS) - first).min(ops.len()));
        let blocks = self.block_spans[first.div_ceil(BLOCK_OPS)..].iter().take(rest.len() / BLOCK_OPS);
        let others = head.iter().chain(rest.chunks_exact(BLOCK_OPS).remainder());
        match hull(others.map(|op| (op.start, op.end)).chain(blocks.copied())) {
            Some((begun, done)) => Window { start: start.max(earlier.min(begun)), end: end.max(done), ops },
            None => Window { start, end, ops },
        }
    }

    /// For spans in the order of their starts. No moment and no op is in two windows.
    pub fn windows(&self, spans: impl IntoIterator<Item = (i64, i64)>) -> Vec<Window<'_>> {
        let mut covered = i64::MIN;
        let windows = union(spans).into_iter().map(|(start, end)| {
            let window = self.window(start, end);
            let start = window.start.max(covered);
            covered = window.end.max(start);
            Window { start, end: covered, ..window }
        });
        windows.collect()
    }
}

/// The span from the earliest start to the latest end.
pub fn hull(spans: impl Iterator<Item = (i64, i64)>) -> Option<(i64, i64)> {
    spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// Of spans in the order of their starts.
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

/// Of spans that do not overlap.
pub fn length(spans: impl Iterator<Item = (i64, i64)>) -> i64 {
    spans.map(|(start, end)| end.saturating_sub(start)).fold(0, i64::saturating_add)
}
