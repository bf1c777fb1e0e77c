//! Decides what a GPU did for a process at each moment, or why it was idle. `docs/analyze.md` describes the states.

use std::ops::{Index, IndexMut};

use gpuscope_model::ThreadId;

use crate::blocking_calls::{BlockingCall, BlockingCalls, BlockingCause};
use crate::ops::{GpuOp, GpuState, OpKind};

/// A framework takes up to this long to get from one launch to the next. A longer gap is the program's own work.
const MAX_DISPATCH_NS: i64 = 250_000;
/// An op starts within this time of its call, unless it waits for another stream, GPU or process.
const MAX_LAUNCH_LATENCY_NS: i64 = 50_000;

/// The nanoseconds spent in each [`GpuState`].
#[derive(Clone, Copy, Debug, Default)]
pub struct StateTimes([f64; GpuState::Host as usize + 1]);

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

    pub fn host(&self) -> f64 {
        self.of(&[GpuState::Host, GpuState::Allocating])
    }

    /// Divides an idle gap among its causes. `waits` are the blocking calls of the thread that launches the next op.
    pub fn idle(&self) -> f64 {
        self.of(&[GpuState::Launch, GpuState::Waiting]) + self.host()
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

/// A phase may well end with a wait or two, so rules need this many drains.
pub const MIN_DRAINS: f64 = 3.0;

/// A blocking call during which the GPU finished all of its queued work.
#[derive(Clone, Copy, Debug)]
pub struct QueueDrain {
    /// The time at which the GPU became idle.
    pub time: i64,
    pub cause: BlockingCause,
    /// The idle time that the host could have filled with launches, had it not blocked.
    pub cost: i64,
}

/// The state of one lane at every moment.
#[derive(Default)]
pub struct StateTimeline {
    /// Each state lasts from its start to the next. The first starts at the beginning of time.
    starts: Vec<i64>,
    states: Vec<GpuState>,
    drains: Vec<QueueDrain>,
}

impl StateTimeline {
    /// Builds the timeline of ops that are in the order of their starts.
    pub fn new(ops: &[GpuOp], kinds: &[OpKind], waits: &BlockingCalls) -> Self {
        let mut states = Self::default();
        let mut now = i64::MIN;
        let mut thread = ThreadId::default();
        // This holds the end of the running work for each of the first four states.
        let mut ends = [i64::MIN; 4];
        for next in ops.iter().map(Some).chain([None]) {
            let until = next.map_or(i64::MAX, |op| op.start);
            thread = next.map(|op| op.thread).filter(|own| *own != ThreadId::default()).unwrap_or(thread);
            while now < until {
                let state = match ends.map(|end| end > now) {
                    [true, _, true, _] => GpuState::ComputeBesideTransfer,
                    [true, ..] => GpuState::Compute,
                    [_, true, ..] => GpuState::Communication,
                    [_, _, true, _] => GpuState::Transfer,
                    [.., true] => GpuState::LocalCopy,
                    _ => {
                        states.idle(now, until, next, waits.overlapping(thread, now, until));
                        break;
                    }
                };
                states.enter(now, state);
                now = ends.into_iter().filter(|end| *end > now).fold(until, i64::min);
            }
            now = until;
            if let Some(op) = next {
                let end = &mut ends[kinds[op.kind as usize].state() as usize];
                *end = op.end.max(*end);
            }
        }
        states
    }

    fn enter(&mut self, start: i64, state: GpuState) {
        if self.starts.last() == Some(&start) {
            self.starts.pop();
            self.states.pop();
        }
        if self.states.last() != Some(&state) {
            self.starts.push(start);
            self.states.push(state);
        }
    }

    /// `waits` are those of the thread that launches the next op.
    fn idle(&mut self, from: i64, to: i64, next: Option<&GpuOp>, waits: &[BlockingCall]) {
        let called = next.map_or(to, |op| op.called.clamp(from, to));
        let returned = next.map_or(to, |op| op.returned.clamp(called, to));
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
                BlockingCause::Sync | BlockingCause::Copy => GpuState::Waiting,
                BlockingCause::Allocation => GpuState::Allocating,
                BlockingCause::Mpi => GpuState::Communication,
            };
            self.enter(start, state);
            now = end;
            if wait.start < from && next.is_some() {
                let cost = from.saturating_sub(wait.start).min(to.saturating_sub(from));
                self.drains.push(QueueDrain { time: from, cause: wait.cause, cost });
            }
        }
        self.enter(now, own);
        // A launch call takes long when it loads or compiles its kernel.
        for (start, end, usual, otherwise) in [
            (called.max(now), returned, MAX_DISPATCH_NS, GpuState::Host),
            (returned, to, MAX_LAUNCH_LATENCY_NS, GpuState::Waiting),
        ] {
            self.enter(start, GpuState::Launch);
            if end.saturating_sub(start) > usual {
                self.enter(start + usual, otherwise);
            }
        }
    }

    /// Returns each state within a span, with its start and end.
    pub fn between(&self, start: i64, end: i64) -> impl Iterator<Item = (GpuState, i64, i64)> {
        let first = self.starts.partition_point(|time| *time <= start).saturating_sub(1);
        let within = (first..self.starts.len()).take_while(move |at| self.starts[*at] < end);
        within.map(move |at| {
            (self.states[at], self.starts[at].max(start), self.starts.get(at + 1).map_or(end, |next| end.min(*next)))
        })
    }

    pub fn drains_between(&self, start: i64, end: i64) -> &[QueueDrain] {
        let at = |time| self.drains.partition_point(|drain| drain.time < time);
        &self.drains[at(start)..at(end)]
    }
}
