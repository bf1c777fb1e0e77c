//! Samples the time between a thread's last regular sample and its exit.
//!
//! The kernel starts a whole period for each new thread on each CPU, so a thread that runs for less is never sampled.
//! While threads exit often, new ones therefore get a second, faster timer. A matching share of its samples is held,
//! until a regular sample covers their time or the thread exits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::perf::FastTimer;
use crate::sources::data::{CpuSample, SampledThread};

/// The period of the fast timers. It divides no usual period, so that the two timers do not fire together.
pub const FAST_PERIOD: Duration = Duration::from_micros(190);

/// The time in which the counts of exits and samples decay by a factor of e.
const DECAY_NS: f64 = 1e9;
/// An exit loses up to one sample. The fast timers start where that is about 5% of all, and stop at half of that.
const SAMPLES_PER_EXIT: f64 = 20.0;
const MIN_EXITS: f64 = 1.5;

/// The held samples of all threads, and the switch of the fast timers.
pub struct ShortThreadSampler {
    timers: Vec<FastTimer>,
    is_on: Arc<AtomicBool>,
    /// The part of a regular period that one fast sample stands for.
    share: f64,
    /// A value that advances by the golden ratio, which picks samples evenly and never in step with the program.
    phase: f64,
    /// The held samples, by thread and CPU. A CPU has an entry once the thread has been sampled on it.
    held: FxHashMap<u32, FxHashMap<u32, Vec<(SampledThread, CpuSample)>>>,
    recent_exits: f64,
    recent_samples: f64,
    counted_at: u64,
}

impl ShortThreadSampler {
    pub fn new(timers: Vec<FastTimer>, period: Duration, is_on: Arc<AtomicBool>) -> Self {
        let share = FAST_PERIOD.div_duration_f64(period);
        let held = FxHashMap::default();
        Self { timers, is_on, share, phase: 0.0, held, recent_exits: 0.0, recent_samples: 0.0, counted_at: 0 }
    }

    /// Takes a sample of a fast timer. It is unwound only if it is among those that are kept.
    pub fn fast_sample(&mut self, tid: u32, cpu: u32, unwind: impl FnOnce() -> (SampledThread, CpuSample)) {
        let thread = self.held.entry(tid).or_default();
        // The first sample also stands for the time after the last one, which is half of a fast period on average.
        let weight = if thread.contains_key(&cpu) { 1.0 } else { 1.5 };
        self.phase = (self.phase + 0.618_033_988_749_895).fract();
        thread.entry(cpu).or_default().extend((self.phase < weight * self.share).then(unwind));
    }

    pub fn regular_sample(&mut self, tid: u32, cpu: u32) {
        self.recent_samples += 1.0;
        self.held.entry(tid).or_default().entry(cpu).or_default().clear();
    }

    /// Returns the samples that no regular one has covered.
    pub fn thread_ended(&mut self, tid: u32) -> impl Iterator<Item = (SampledThread, CpuSample)> {
        self.recent_exits += 1.0;
        self.held.remove(&tid).unwrap_or_default().into_values().flatten()
    }

    /// Starts or stops the fast timers, by what the program has done lately.
    pub fn adjust(&mut self, is_capturing: bool) {
        let now = gpuscope_wire::now();
        let decay = (-((now - std::mem::replace(&mut self.counted_at, now)) as f64) / DECAY_NS).exp();
        let was_on = self.is_on.load(Ordering::Relaxed);
        let exits = self.recent_exits * if was_on { 2.0 } else { 1.0 };
        let is_on =
            is_capturing && !self.timers.is_empty() && exits >= MIN_EXITS.max(self.recent_samples / SAMPLES_PER_EXIT);
        (self.recent_exits, self.recent_samples) = (self.recent_exits * decay, self.recent_samples * decay);
        if is_on != was_on {
            log::debug!("the fast timers for short threads are {}", if is_on { "on" } else { "off" });
            self.is_on.store(is_on, Ordering::Relaxed);
            self.timers.iter().for_each(|timer| timer.set(is_on.then_some(FAST_PERIOD)));
        }
        if !is_capturing {
            self.held.clear();
        }
    }
}
