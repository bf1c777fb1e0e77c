//! Samples the time between a thread's last regular sample and its exit.
//!
//! The kernel starts a whole period for each new thread on each CPU, so a thread that runs for less is never sampled.
//! While threads exit often, new ones therefore get a second, faster timer. A matching share of its samples is held,
//! until a regular sample covers their time or the thread exits.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::sources::data::{CpuSample, SampledThread};

/// The period of the fast timers. It divides no usual period, so that the two timers do not fire together.
pub const FAST_PERIOD: Duration = Duration::from_micros(190);

/// The held samples of all threads.
pub struct ShortThreadSampler {
    /// The part of a regular period that one fast sample stands for.
    share: f64,
    /// A value that advances by the golden ratio, which picks samples evenly and never in step with the program.
    phase: f64,
    /// The held samples, by thread and CPU. A CPU has an entry once the thread has been sampled on it.
    held: FxHashMap<u32, FxHashMap<u32, Vec<(SampledThread, CpuSample)>>>,
}

impl ShortThreadSampler {
    pub fn new(period: Duration) -> Self {
        Self { share: FAST_PERIOD.div_duration_f64(period), phase: 0.0, held: FxHashMap::default() }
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
        self.held.entry(tid).or_default().entry(cpu).or_default().clear();
    }

    /// Returns the samples that no regular one has covered.
    pub fn thread_ended(&mut self, tid: u32) -> impl Iterator<Item = (SampledThread, CpuSample)> {
        self.held.remove(&tid).unwrap_or_default().into_values().flatten()
    }

    pub fn discard_held(&mut self) {
        self.held.clear();
    }
}
