//! Converts a GPU's timestamps to the clock of the records.

use gpuscope_wire::now;

/// Two clocks drift apart by a few microseconds in this time.
const CALIBRATION_INTERVAL_NS: u64 = 100_000_000;
/// A reading of the GPU's clock that took longer than this is repeated, as the thread may have lost its CPU.
const QUICK_READING_NS: u64 = 20_000;
const MAX_READINGS: usize = 3;

/// The relation between a GPU's clock and ours.
pub struct GpuClock {
    ns_per_tick: f64,
    valid_bits: u32,
    /// A timestamp, and the time that it stands for.
    anchor: Option<(u64, u64)>,
    next_calibration: u64,
}

impl GpuClock {
    pub fn new(ns_per_tick: f64, valid_bits: u32) -> Self {
        Self { ns_per_tick, valid_bits: valid_bits.clamp(1, 64), anchor: None, next_calibration: 0 }
    }

    /// Reads both clocks, unless that was done recently. `read` gives the GPU's current timestamp, if the driver can.
    pub fn calibrate(&mut self, read: impl Fn() -> Option<u64>) {
        if now() < self.next_calibration {
            return;
        }
        let mut quickest = u64::MAX;
        for _ in 0..MAX_READINGS {
            let before = now();
            let Some(ticks) = read() else { break };
            let after = now();
            if after - before < quickest {
                (quickest, self.anchor) = (after - before, Some((ticks, before.midpoint(after))));
            }
            if quickest < QUICK_READING_NS {
                break;
            }
        }
        self.next_calibration = now() + CALIBRATION_INTERVAL_NS;
    }

    /// Shifts the clock as little as is needed for finished work to lie between its submission and the present. Without
    /// calibration, this alone sets the clock, to within the shortest time from a submission to its start.
    pub fn fit(&mut self, first: u64, last: u64, submitted: u64) {
        let start = self.time(first);
        let duration = self.between(first, last).max(0) as u64;
        self.anchor = Some((first, start.min(now().saturating_sub(duration)).max(submitted)));
    }

    /// The time of a timestamp, or zero if the clock is not set.
    pub fn time(&self, ticks: u64) -> u64 {
        self.anchor.map_or(0, |(anchor, time)| time.saturating_add_signed(self.between(anchor, ticks)))
    }

    /// The nanoseconds from one timestamp to another, which may have wrapped around.
    fn between(&self, from: u64, to: u64) -> i64 {
        let unused = 64 - self.valid_bits;
        (((to.wrapping_sub(from) << unused) as i64 >> unused) as f64 * self.ns_per_tick) as i64
    }
}
