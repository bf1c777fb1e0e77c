//! Follows how far the GPU has come in each stream of a process, from progress markers, waits and CUPTI's records.

use std::collections::VecDeque;
use std::sync::Arc;

use gpuscope_model::CallKind;
use gpuscope_model::tables::last_work;
use gpuscope_wire::monitor::marker;
use gpuscope_wire::records::MarkerReached;
use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::{Call, WorkName};

/// The most launches that are kept for a stream without being known to have finished. CUDA queues about a thousand.
const MAX_UNFINISHED: usize = 1 << 13;
/// The number of CUPTI's latest records that are remembered, and the limit of markers that came before their calls.
const MAX_REMEMBERED: usize = 1 << 14;
/// With more streams than this, those without pending markers are forgotten.
const MAX_STREAMS: usize = 256;

/// The launches of one stream since the marker before, up to a marker that the GPU has reached.
pub struct ReachedSegment {
    /// The last launch.
    pub call: Call,
    /// When the GPU reached the marker, on the host's clock and on its own.
    pub time: u64,
    pub gpu_clock: u64,
    /// The number of launches, unless some were not recorded.
    pub launches: Option<usize>,
    /// How long the GPU took once it had been given the last launch, and had finished the segment before.
    pub gpu_time: u64,
}

struct Stream {
    number: u32,
    /// The launches that are not known to have finished.
    launches: VecDeque<Call>,
    last_finished: Option<Arc<WorkName>>,
    /// When the GPU reached the last marker.
    reached: u64,
    /// When the last launch ended that is known to have finished.
    finished_until: u64,
}

/// The streams of one process.
#[derive(Default)]
pub struct Streams {
    streams: FxHashMap<u64, Stream>,
    created: u32,
    /// The stream of each marker that the GPU has not reached, by correlation id and side.
    pending: FxHashMap<(u32, u8), u64>,
    /// The markers that were reported before the records of their calls.
    early: FxHashMap<(u32, u8), MarkerReached>,
    traced: VecDeque<u32>,
    /// The last time at which launches may have gone unrecorded.
    pub unrecorded_until: u64,
}

impl Stream {
    fn finish_first(&mut self, count: usize) -> Option<Call> {
        let last = self.launches.drain(..count).next_back()?;
        (self.last_finished, self.finished_until) = (last.target.work.clone(), last.end);
        Some(last)
    }
}

impl Streams {
    /// Adds a call. If its marker has been reported already, this returns the segment that it ends.
    pub fn add(&mut self, call: &Call) -> Option<ReachedSegment> {
        if call.target.kind == CallKind::DeviceSync || (call.target.kind.is_sync() && self.streams.len() == 1) {
            self.finish_unmarked_before(call.start);
        }
        if !call.is_launch() {
            return None;
        }
        if self.streams.len() > MAX_STREAMS {
            let busy = FxHashSet::from_iter(self.pending.values());
            self.streams.retain(|id, _| busy.contains(id));
        }
        let stream = self.streams.entry(call.stream).or_insert_with(|| {
            self.created += 1;
            Stream {
                number: self.created,
                launches: VecDeque::new(),
                last_finished: None,
                reached: 0,
                finished_until: 0,
            }
        });
        if stream.launches.len() == MAX_UNFINISHED && stream.launches[0].markers == 0 {
            stream.finish_first(1);
        }
        stream.launches.push_back(call.clone());
        let mut segment = None;
        for side in [marker::BEFORE, marker::AFTER].into_iter().filter(|side| call.markers & side != 0) {
            self.pending.insert((call.correlation, side), call.stream);
            if let Some(reached) = self.early.remove(&(call.correlation, side)) {
                segment = self.reach(reached);
            }
        }
        segment
    }

    /// Notes that a wait has returned. A launch with a pending marker stays, and so do those after it, until that is reported.
    fn finish_unmarked_before(&mut self, time: u64) {
        for stream in self.streams.values_mut() {
            let count = stream.launches.iter().take_while(|call| call.markers == 0 && call.end <= time).count();
            stream.finish_first(count);
        }
    }

    /// Notes a marker that the GPU has reached. One after a launch ends a segment.
    pub fn reach(&mut self, reached: MarkerReached) -> Option<ReachedSegment> {
        let MarkerReached { correlation, side, time, gpu_time: gpu_clock } = reached;
        let Some(id) = self.pending.remove(&(correlation, side)) else {
            if self.early.len() == MAX_REMEMBERED {
                self.early.clear();
            }
            self.early.insert((correlation, side), reached);
            return None;
        };
        let stream = self.streams.get_mut(&id)?;
        let before = stream.launches.iter().position(|call| call.correlation == correlation)?;
        let is_whole = stream.finished_until >= self.unrecorded_until;
        let previous = std::mem::replace(&mut stream.reached, time);
        let call =
            stream.finish_first(before + usize::from(side == marker::AFTER)).filter(|_| side == marker::AFTER)?;
        let gpu_time = time.saturating_sub(previous.max(call.end));
        let launches = (is_whole && call.detail.has_every_launch()).then_some(before + 1);
        Some(ReachedSegment { call, time, gpu_clock, launches, gpu_time })
    }

    /// Notes that CUPTI has timed the work of a call, which has therefore finished.
    pub fn note_traced(&mut self, correlation: u32) {
        if self.traced.back() != Some(&correlation) {
            if self.traced.len() == MAX_REMEMBERED {
                self.traced.pop_front();
            }
            self.traced.push_back(correlation);
        }
    }

    /// Whether the marker after a launch is still pending.
    pub fn is_unfinished(&self, correlation: u32) -> bool {
        self.pending.contains_key(&(correlation, marker::AFTER))
    }

    /// The launch that the earliest pending marker of each stream belongs to.
    pub fn first_unfinished(&self) -> impl Iterator<Item = &Call> {
        self.streams
            .values()
            .filter_map(|stream| stream.launches.iter().find(|call| self.is_unfinished(call.correlation)))
    }

    /// Says how far each stream has come. With `is_flushed`, CUPTI has delivered the records of all finished work. With
    /// `is_waiting`, the process is known to wait for the GPU.
    pub fn last_work(&self, is_flushed: bool, is_waiting: bool) -> Vec<last_work::Row> {
        let traced = FxHashSet::from_iter(&self.traced);
        let latest = self.streams.values().filter_map(|stream| Some(stream.launches.back()?.end)).max();
        let row = |stream: &Stream| {
            // CUPTI times the first kernels of a graph that has not finished.
            let has_finished =
                |call: &Call| traced.contains(&call.correlation) && !self.is_unfinished(call.correlation);
            let first = stream.launches.iter().rposition(has_finished).map_or(0, |last| last + 1);
            let finished = first.checked_sub(1).map(|last| &stream.launches[last]);
            let is_whole = finished.map_or(stream.finished_until, |call| call.end) >= self.unrecorded_until;
            let is_pending = |call: &Call| self.is_unfinished(call.correlation);
            let marked = stream.launches.range(first..).position(is_pending);
            let next = stream.launches.get(first);
            let is_exact = next.is_some_and(|call| {
                let has_started = call.markers & marker::BEFORE != 0
                    && !self.pending.contains_key(&(call.correlation, marker::BEFORE));
                (is_flushed && call.detail.has_kernels()) || (has_started && is_pending(call))
            });
            let is_awaited =
                is_waiting && self.pending.is_empty() && stream.launches.back().map(|call| call.end) == latest;
            let unfinished = next.filter(|_| is_exact || marked.is_some() || is_awaited);
            let count = marked.map_or(stream.launches.len() - first, |offset| offset + 1);
            let name = |work: Option<&Arc<WorkName>>| work.map(|work| work.readable());
            last_work::Row {
                stream_number: stream.number,
                finished: name(finished.map_or(stream.last_finished.as_ref(), |call| call.target.work.as_ref())),
                unfinished: name(unfinished.and_then(|call| call.target.work.as_ref())),
                candidates: unfinished.and(if is_exact { Some(1) } else { is_whole.then_some(count as i64) }),
                ..last_work::Row::default()
            }
        };
        let mut rows = Vec::from_iter(self.streams.values().map(row));
        rows.sort_by_key(|row| row.stream_number);
        rows
    }
}
