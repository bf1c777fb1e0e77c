//! What a GPU was doing for a process at each moment, or why it did nothing. `docs/analyze.md` gives it in words.

use std::ops::{Index, IndexMut};

use gpuscope_model::ThreadId;

use super::waits::{Cause, Wait, Waits};
use super::work::{Kind, Op};

/// A framework takes up to this many nanoseconds to get from one launch to the next. Longer is the program's own work.
const LONGEST_DISPATCH: i64 = 250_000;
/// An op starts within this many nanoseconds of its call, unless it waits for another stream, GPU or process.
const LONGEST_LATENCY: i64 = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Compute,
    /// A collective kernel, or MPI while the GPU is idle.
    Communication,
    /// A copy to or from the host or a peer.
    Transfer,
    /// A copy or memset within the GPU's memory.
    LocalCopy,
    ComputeBesideTransfer,
    Launch,
    Waiting,
    Allocating,
    Host,
}

/// Nanoseconds in each state.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times([f64; State::Host as usize + 1]);

impl Times {
    pub fn of(&self, states: &[State]) -> f64 {
        states.iter().map(|state| self[*state]).sum()
    }

    pub fn total(&self) -> f64 {
        self.0.iter().sum()
    }

    pub fn compute(&self) -> f64 {
        self.of(&[State::Compute, State::ComputeBesideTransfer])
    }

    pub fn host(&self) -> f64 {
        self.of(&[State::Host, State::Allocating])
    }

    pub fn idle(&self) -> f64 {
        self.of(&[State::Launch, State::Waiting]) + self.host()
    }
}

impl Index<State> for Times {
    type Output = f64;

    fn index(&self, state: State) -> &f64 {
        &self.0[state as usize]
    }
}

impl IndexMut<State> for Times {
    fn index_mut(&mut self, state: State) -> &mut f64 {
        &mut self.0[state as usize]
    }
}

/// A wait of the host that let the GPU run dry.
#[derive(Clone, Copy, Debug)]
pub struct Drain {
    /// When the GPU fell idle.
    pub time: i64,
    pub cause: Cause,
    /// The idle time that the host could have filled, had it gone on instead.
    pub cost: i64,
}

#[derive(Default)]
pub struct Usage {
    /// Each state lasts from its start to the next. The first starts at the beginning of time.
    starts: Vec<i64>,
    states: Vec<State>,
    drains: Vec<Drain>,
}

impl Usage {
    /// The ops must be in the order of their starts.
    pub fn new(ops: &[Op], kinds: &[Kind], waits: &Waits) -> Self {
        let (mut usage, mut now, mut thread) = (Self::default(), i64::MIN, ThreadId::default());
        // When the work of each of the first four states ends.
        let mut ends = [i64::MIN; 4];
        for next in ops.iter().map(Some).chain([None]) {
            let until = next.map_or(i64::MAX, |op| op.start);
            thread = next.map(|op| op.thread).filter(|own| *own != ThreadId::default()).unwrap_or(thread);
            while now < until {
                let state = match ends.map(|end| end > now) {
                    [true, _, true, _] => State::ComputeBesideTransfer,
                    [true, ..] => State::Compute,
                    [_, true, ..] => State::Communication,
                    [_, _, true, _] => State::Transfer,
                    [.., true] => State::LocalCopy,
                    _ => {
                        usage.idle(now, until, next, waits.overlapping(thread, now, until));
                        break;
                    }
                };
                usage.enter(now, state);
                now = ends.into_iter().filter(|end| *end > now).fold(until, i64::min);
            }
            now = until;
            if let Some(op) = next {
                let end = &mut ends[kinds[op.kind as usize].state() as usize];
                *end = op.end.max(*end);
            }
        }
        usage
    }

    fn enter(&mut self, start: i64, state: State) {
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
    fn idle(&mut self, from: i64, to: i64, next: Option<&Op>, waits: &[Wait]) {
        let called = next.map_or(to, |op| op.called.clamp(from, to));
        let returned = next.map_or(to, |op| op.returned.clamp(called, to));
        let waits = &waits[..waits.partition_point(|wait| wait.start < returned && from < returned)];
        let clipped = |wait: &Wait, end: i64| (wait.start.clamp(from, end), wait.end.min(end));
        let waited = waits.iter().map(|wait| clipped(wait, called)).map(|(start, end)| end.saturating_sub(start));
        let working = waited.fold(called.saturating_sub(from), i64::saturating_sub);
        let own = if working <= LONGEST_DISPATCH { State::Launch } else { State::Host };

        let mut now = from;
        for wait in waits {
            let (start, end) = clipped(wait, returned);
            self.enter(now, own);
            let state = match wait.cause {
                Cause::Sync | Cause::Copy => State::Waiting,
                Cause::Allocation => State::Allocating,
                Cause::Mpi => State::Communication,
            };
            self.enter(start, state);
            now = end;
            if wait.start < from && next.is_some() {
                let cost = from.saturating_sub(wait.start).min(to.saturating_sub(from));
                self.drains.push(Drain { time: from, cause: wait.cause, cost });
            }
        }
        self.enter(now, own);
        // A launch call takes long when it loads or compiles its kernel.
        for (start, end, usual, otherwise) in [
            (called.max(now), returned, LONGEST_DISPATCH, State::Host),
            (returned, to, LONGEST_LATENCY, State::Waiting),
        ] {
            self.enter(start, State::Launch);
            if end.saturating_sub(start) > usual {
                self.enter(start + usual, otherwise);
            }
        }
    }

    /// Each state within a span, with its start and end.
    pub fn between(&self, start: i64, end: i64) -> impl Iterator<Item = (State, i64, i64)> {
        let first = self.starts.partition_point(|time| *time <= start).saturating_sub(1);
        let within = (first..self.starts.len()).take_while(move |at| self.starts[*at] < end);
        within.map(move |at| {
            (self.states[at], self.starts[at].max(start), self.starts.get(at + 1).map_or(end, |next| end.min(*next)))
        })
    }

    pub fn drains_between(&self, start: i64, end: i64) -> &[Drain] {
        let at = |time| self.drains.partition_point(|drain| drain.time < time);
        &self.drains[at(start)..at(end)]
    }
}
