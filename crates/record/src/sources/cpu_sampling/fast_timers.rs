//! Turns the fast timers for [short threads](super::short_threads) on while threads exit often.
//!
//! The thread that drains the rings does this, as the one that unwinds can spend seconds on loading symbols.

use std::time::Duration;

use super::events::{PerfEvent, PerfEventKind};
use super::perf::FastTimer;
use super::short_threads::FAST_PERIOD;

/// The time in which the counts of exits and samples decay by a factor of e.
const DECAY_NS: f64 = 1e9;
/// An exit loses up to one sample. The fast timers start where that is about 5% of all, and stop at half of that.
const SAMPLES_PER_EXIT: f64 = 20.0;
const MIN_EXITS: f64 = 1.5;

/// The fast timer of each CPU, with the recent counts that decide whether they run.
pub struct FastTimers {
    timers: Vec<FastTimer>,
    /// The period of the regular samples.
    period: Duration,
    is_on: bool,
    recent_exits: f64,
    recent_samples: f64,
    counted_at: u64,
}

impl FastTimers {
    pub fn new(timers: Vec<FastTimer>, period: Duration) -> Self {
        Self { timers, period, is_on: false, recent_exits: 0.0, recent_samples: 0.0, counted_at: 0 }
    }

    pub fn is_on(&self) -> bool {
        self.is_on
    }

    /// Counts these new events, and starts or stops the timers.
    pub fn adjust(&mut self, events: &[PerfEvent], is_capturing: bool) {
        let now = gpuscope_wire::now();
        let decay = (-((now - std::mem::replace(&mut self.counted_at, now)) as f64) / DECAY_NS).exp();
        (self.recent_exits, self.recent_samples) = (self.recent_exits * decay, self.recent_samples * decay);
        for event in events {
            match &event.event_kind {
                PerfEventKind::Ended => self.recent_exits += 1.0,
                PerfEventKind::Sample(snapshot) if Duration::from_nanos(snapshot.period_ns) == self.period => {
                    self.recent_samples += 1.0
                }
                _ => {}
            }
        }
        let exits = self.recent_exits * if self.is_on { 2.0 } else { 1.0 };
        let is_on =
            is_capturing && !self.timers.is_empty() && exits >= MIN_EXITS.max(self.recent_samples / SAMPLES_PER_EXIT);
        if is_on != std::mem::replace(&mut self.is_on, is_on) {
            log::debug!("the fast timers for short threads are {}", if is_on { "on" } else { "off" });
            self.timers.iter().for_each(|timer| timer.set(is_on.then_some(FAST_PERIOD)));
        }
    }
}
