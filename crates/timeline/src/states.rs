//! Decides what a GPU did for a process at each moment, or why it was idle. `docs/analyze.md` describes the states.

use std::ops::{Index, IndexMut};

use gpuscope_model::ThreadId;
use gpuscope_stats::cuda::LaunchedOp;
use gpuscope_stats::packed::{Packable, Packed, Values};
use rayon::prelude::*;

use crate::blocking_calls::{BlockingCall, BlockingCalls, BlockingCause};
use crate::ops::{GpuState, OpKind};
use crate::spans::length;

/// A framework takes up to this long to get from one launch to the next. A longer gap is the program's own work.
pub const MAX_DISPATCH_NS: i64 = 250_000;
/// An op starts within this time of its call, unless it waits for another stream, GPU or process.
pub const MAX_LAUNCH_LATENCY_NS: i64 = 50_000;
/// A blocking copy starts within this time of its call, unless it waits for other work.
const MAX_STAGING_NS: i64 = 5_000_000;

/// The times of this many changes of state are added up once, so that a long span need not look at each.
const SUMMED_CHANGES: usize = 512;

/// The nanoseconds spent in each [`GpuState`].
#[derive(Clone, Copy, Debug, Default)]
pub struct StateTimes([f64; GpuState::ALL.len()]);

impl StateTimes {
    pub fn of(&self, states: &[GpuState]) -> f64 {
        states.iter().map(|state| self[*state]).sum()
    }

    pub fn total(&self) -> f64 {
        self.0.iter().sum()
    }

    pub fn compute(&self) -> f64 {
        self.of(&[GpuState::Compute, GpuState::ComputeBesideTransfer])
    }

    pub fn launch(&self) -> f64 {
        self.of(&[GpuState::Launch, GpuState::QueuedWhileLaunching])
    }

    pub fn waiting(&self) -> f64 {
        self.of(&[GpuState::Waiting, GpuState::Queued])
    }

    pub fn host(&self) -> f64 {
        self.of(&[GpuState::Host, GpuState::Allocating])
    }

    pub fn idle(&self) -> f64 {
        self.launch() + self.waiting() + self.host()
    }
}

impl Index<GpuState> for StateTimes {
    type Output = f64;

    fn index(&self, state: GpuState) -> &f64 {
        &self.0[state as usize]
    }
}

impl IndexMut<GpuState> for StateTimes {
    fn index_mut(&mut self, state: GpuState) -> &mut f64 {
        &mut self.0[state as usize]
    }
}

/// The moment at which a lane enters a state.
#[derive(Clone, Copy)]
struct Change {
    start: i64,
    state: GpuState,
}

impl Packable for Change {
    type Fields = [i64; 2];

    #[inline]
    fn to_fields(&self) -> [i64; 2] {
        [self.start, self.state as i64]
    }

    #[inline]
    fn from_fields([start, state]: [i64; 2]) -> Self {
        Self { start, state: GpuState::ALL[state as usize] }
    }
}

/// The state of one lane at every moment.
#[derive(Default)]
pub struct StateTimeline {
    /// Each state lasts from its start to the next. The first starts at the beginning of time.
    changes: Packed<Change>,
    /// The time in each state within each run of [`SUMMED_CHANGES`] changes, with the span of that run.
    sums: Vec<((i64, i64), StateTimes)>,
    /// The spans in which two or more compute kernels ran.
    concurrent: Vec<(i64, i64)>,
}

impl StateTimeline {
    pub fn new(ops: &Packed<LaunchedOp>, kinds: &[OpKind], waits: &BlockingCalls) -> Self {
        let is_sorted = ops.iter().is_sorted_by_key(|op| op.start);
        let sorted = (!is_sorted).then(|| Packed::sorted(ops.iter(), |op| op.start));
        let ops = sorted.as_ref().unwrap_or(ops);
        let state_of = Vec::from_iter(kinds.iter().map(OpKind::state));
        let mut states = Self::default();
        let mut now = i64::MIN;
        let mut thread = ThreadId::default();
        let mut later_waits = waits.after(thread, now);
        // This holds the end of the running work for each of the first four states.
        let mut ends = [i64::MIN; 4];
        for at in 0..=ops.len() {
            let next = ops.get(at);
            let until = next.map_or(i64::MAX, |op| op.start);
            if let Some(op) = next.filter(|op| op.has_call() && op.thread != thread) {
                (thread, later_waits) = (op.thread, waits.after(op.thread, now));
            }
            while now < until {
                let state = match [ends[0] > now, ends[1] > now, ends[2] > now, ends[3] > now] {
                    [true, _, true, _] => GpuState::ComputeBesideTransfer,
                    [true, ..] => GpuState::Compute,
                    [_, true, ..] => GpuState::Communication,
                    [_, _, true, _] => GpuState::Transfer,
                    [.., true] => GpuState::LocalCopy,
                    _ => {
                        later_waits = &later_waits[later_waits.iter().take_while(|wait| wait.end <= now).count()..];
                        let meanwhile = later_waits.iter().take_while(|wait| wait.start < until).count();
                        states.idle(now, until, next, ops.range(at..ops.len()), &later_waits[..meanwhile]);
                        break;
                    }
                };
                states.enter(now, state);
                now = ends.into_iter().filter(|end| *end > now).fold(until, i64::min);
            }
            now = until;
            if let Some(op) = next {
                let state = state_of[op.kind as usize];
                let end = &mut ends[state as usize];
                if state == GpuState::Compute && *end > op.start {
                    match states.concurrent.last_mut() {
                        Some(last) if op.start < last.1 => last.1 = last.1.max(op.end.min(*end)),
                        _ => states.concurrent.push((op.start, op.end.min(*end))),
                    }
                }
                *end = op.end.max(*end);
            }
        }
        // The first state has no start, so it is in no run.
        let bounds = (1..states.changes.len()).step_by(SUMMED_CHANGES).map(|at| states.changes.at(at).start);
        let sums = Vec::from_iter(bounds)
            .par_windows(2)
            .map(|span| {
                let mut times = StateTimes::default();
                states.add_each(&mut times, span[0], span[1]);
                ((span[0], span[1]), times)
            })
            .collect();
        Self { sums, ..states }
    }

    fn add_each(&self, times: &mut StateTimes, start: i64, end: i64) {
        let first = self.changes.partition_point(|change| change.start <= start).saturating_sub(1);
        let beyond = self.changes.partition_point(|change| change.start < end);
        let Some(first_change) = self.changes.get(first).filter(|_| first < beyond) else { return };
        let last = self.changes.range(first + 1..beyond).fold(Change { start, ..first_change }, |own, next| {
            times[own.state] += next.start.saturating_sub(own.start) as f64;
            next
        });
        times[last.state] += end.saturating_sub(last.start) as f64;
    }

    fn sums_within(&self, start: i64, end: i64) -> &[((i64, i64), StateTimes)] {
        let later = &self.sums[self.sums.partition_point(|(span, _)| span.0 < start)..];
        &later[..later.partition_point(|(span, _)| span.1 <= end)]
    }

    /// Adds the time that a span has in each state.
    pub fn add_times(&self, times: &mut StateTimes, start: i64, end: i64) {
        let whole = self.sums_within(start, end);
        let Some(((first, _), (last, _))) = whole.first().zip(whole.last()) else {
            return self.add_each(times, start, end);
        };
        self.add_each(times, start, first.0);
        for (_, own) in whole {
            times.0.iter_mut().zip(own.0).for_each(|(sum, time)| *sum += time);
        }
        self.add_each(times, last.1, end);
    }

    #[inline]
    fn enter(&mut self, start: i64, state: GpuState) {
        if self.changes.last().is_some_and(|last| last.start == start) {
            self.changes.pop();
        }
        if self.changes.last().is_none_or(|last| last.state != state) {
            self.changes.push(Change { start, state });
        }
    }

    /// Divides an idle gap among its causes. `later` are the ops after it, of which `next` is the first, and `waits` are
    /// the blocking calls of the thread that launches that one.
    fn idle(
        &mut self,
        from: i64,
        to: i64,
        next: Option<LaunchedOp>,
        later: Values<LaunchedOp>,
        waits: &[BlockingCall],
    ) {
        // An op without a recorded call is taken to be launched just as it starts.
        let next = next.filter(|op| op.has_call());
        let called = next.map_or(to, |op| op.called.clamp(from, to));
        let returned = next.map_or(to, |op| op.returned.clamp(called, to));
        let is_ever_blocked = !waits.is_empty();
        let waits = &waits[..waits.partition_point(|wait| wait.start < returned && from < returned)];
        let clipped = |wait: &BlockingCall, end: i64| (wait.start.clamp(from, end), wait.end.min(end));
        let waited = waits.iter().map(|wait| clipped(wait, called)).map(|(start, end)| end.saturating_sub(start));
        let working = waited.fold(called.saturating_sub(from), i64::saturating_sub);
        let own = if working <= MAX_DISPATCH_NS { GpuState::Launch } else { GpuState::Host };

        let mut now = from;
        for wait in waits {
            let (start, end) = clipped(wait, returned);
            self.enter(now, own);
            let state = match wait.cause {
                // The next op is this call's own copy, and something holds it up.
                BlockingCause::Copy { .. } if wait.end >= to && to.saturating_sub(start) > MAX_STAGING_NS => {
                    GpuState::Queued
                }
                BlockingCause::Sync | BlockingCause::Copy { .. } => GpuState::Waiting,
                BlockingCause::Allocation => GpuState::Allocating,
                BlockingCause::Communication => GpuState::Communication,
            };
            self.enter(start, state);
            now = end;
        }
        self.enter(now, own);
        // A launch call takes long when it loads or compiles its kernel.
        let calling = called.max(now);
        self.enter(calling, GpuState::Launch);
        if returned.saturating_sub(calling) > MAX_DISPATCH_NS {
            self.enter(calling + MAX_DISPATCH_NS, GpuState::Host);
        }
        self.enter(returned, GpuState::Launch);
        if to.saturating_sub(returned) > MAX_LAUNCH_LATENCY_NS {
            let sets_pace = !is_ever_blocked && catches_up(later);
            let queued = if sets_pace { GpuState::QueuedWhileLaunching } else { GpuState::Queued };
            self.enter(returned + MAX_LAUNCH_LATENCY_NS, queued);
        }
    }

    /// Returns each state within a span, with its start and end.
    pub fn between(&self, start: i64, end: i64) -> impl Iterator<Item = (GpuState, i64, i64)> {
        let first = self.changes.partition_point(|change| change.start <= start).saturating_sub(1);
        let mut changes = self.changes.range(first..self.changes.len());
        let mut next = changes.next();
        std::iter::from_fn(move || {
            let own = next.filter(|own| own.start < end)?;
            next = changes.next();
            Some((own.state, own.start.max(start), next.map_or(end, |next| end.min(next.start))))
        })
    }

    /// Returns the parts of a span that are in one state.
    pub fn spans_in(&self, wanted: GpuState, start: i64, end: i64) -> impl Iterator<Item = (i64, i64)> {
        let without = self.sums_within(start, end).iter().filter(move |(_, times)| times[wanted] == 0.0);
        let starts = [start].into_iter().chain(without.clone().map(|(span, _)| span.1));
        let others = starts.zip(without.map(|(span, _)| span.0).chain([end])).filter(|(start, end)| start < end);
        let states = others.flat_map(|(start, end)| self.between(start, end));
        states.filter(move |(state, ..)| *state == wanted).map(|(_, start, end)| (start, end))
    }

    /// Whether launched work was waiting for another process or GPU at this time, with a host that did not set the pace.
    pub fn is_queued(&self, time: i64) -> bool {
        self.between(time, time.saturating_add(1)).any(|(state, ..)| state == GpuState::Queued)
    }

    /// Returns the time within a span in which two or more compute kernels ran.
    pub fn concurrent_time(&self, start: i64, end: i64) -> i64 {
        let later = &self.concurrent[self.concurrent.partition_point(|span| span.1 <= start)..];
        length(later.iter().take_while(|span| span.0 < end).map(|span| (span.0.max(start), span.1.min(end))))
    }
}

/// Whether the burst of ops that begins with a queued one ends with an op that was launched shortly before it ran. The
/// GPU has then caught up with a host that kept launching.
fn catches_up(mut ops: Values<LaunchedOp>) -> bool {
    let queue_time = |op: LaunchedOp| op.start.saturating_sub(op.returned);
    let Some(first) = ops.next() else { return false };
    let mut last = first;
    while let Some(next) = ops.next().filter(|next| next.start.saturating_sub(last.end) <= MAX_LAUNCH_LATENCY_NS) {
        last = next;
    }
    queue_time(last) < queue_time(first) / 4
}
