//! Converts timestamps to the clock that the in-process profiler has registered. CUPTI has only one clock, the
//! collector's.

use std::time::{SystemTime, UNIX_EPOCH};

/// A timestamp callback, as given to `cuptiActivityRegisterTimestampCallback`.
pub type ReadClock = unsafe extern "C" fn() -> u64;

/// Simultaneous readings of both clocks.
#[derive(Clone, Copy)]
struct ClockReadings {
    ours: u64,
    theirs: u64,
}

/// The in-process profiler's clock.
#[derive(Clone, Copy)]
pub struct ProfilerClock {
    read: ReadClock,
    first: ClockReadings,
}

impl Default for ProfilerClock {
    /// CUPTI's default clock, which is the wall clock.
    fn default() -> Self {
        extern "C" fn wall_clock() -> u64 {
            SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
        }
        // SAFETY: that function can always be called.
        unsafe { Self::new(wall_clock) }
    }
}

impl ProfilerClock {
    /// # Safety
    /// `read` must stay safe to call, on any thread.
    pub unsafe fn new(read: ReadClock) -> Self {
        let unset = Self { read, first: ClockReadings { ours: 0, theirs: 0 } };
        Self { first: unset.read_both(), ..unset }
    }

    pub fn now(&self) -> u64 {
        // SAFETY: the caller of `new` has vouched for it.
        unsafe { (self.read)() }
    }

    /// Reads both clocks. It takes the quickest of a few readings, as the thread may be preempted within one.
    fn read_both(&self) -> ClockReadings {
        let reading = || {
            let (before, theirs, after) = (gpuscope_wire::now(), self.now(), gpuscope_wire::now());
            (after - before, ClockReadings { ours: before.midpoint(after), theirs })
        };
        (0..2).fold(reading(), |best, _| std::cmp::min_by_key(best, reading(), |(took, _)| *took)).1
    }

    /// A linear conversion for times up to now. The clock need not count nanoseconds: PyTorch's counts cycles.
    pub fn conversion(&self) -> impl Fn(u64) -> u64 + use<> {
        linear_conversion(self.first, self.read_both())
    }
}

fn linear_conversion(first: ClockReadings, last: ClockReadings) -> impl Fn(u64) -> u64 {
    let apart = |later: u64, earlier: u64| later.wrapping_sub(earlier) as i64 as f64;
    let rate = apart(last.theirs, first.theirs) / apart(last.ours, first.ours).max(1.0);
    move |time| last.theirs.saturating_add_signed((apart(time, last.ours) * rate).round() as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_exact_to_a_tick_on_a_clock_with_another_rate_and_a_far_origin() {
        let origin = 1_800_000_000_000_000_000;
        let convert = linear_conversion(
            ClockReadings { ours: 1_000, theirs: origin },
            ClockReadings { ours: 5_000, theirs: origin + 10_000 },
        );
        assert_eq!([600, 1_002, 5_004].map(convert), [origin - 1_000, origin + 5, origin + 10_010]);
    }
}
