//! Converts timestamps to the clock that the in-process profiler has registered. CUPTI has only one clock, the
//! collector's.

use std::time::{SystemTime, UNIX_EPOCH};

/// A timestamp callback, as given to `cuptiActivityRegisterTimestampCallback`.
pub type ReadClock = unsafe extern "C" fn() -> u64;

/// Simultaneous readings of both clocks.
#[derive(Clone, Copy)]
struct Moment {
    ours: u64,
    theirs: u64,
}

/// The in-process profiler's clock.
#[derive(Clone, Copy)]
pub struct Clock {
    read: ReadClock,
    first: Moment,
}

impl Default for Clock {
    /// CUPTI's default clock, which is the wall clock.
    fn default() -> Self {
        extern "C" fn wall_clock() -> u64 {
            SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
        }
        // SAFETY: that function can always be called.
        unsafe { Self::new(wall_clock) }
    }
}

impl Clock {
    /// # Safety
    /// `read` must stay safe to call, on any thread.
    pub unsafe fn new(read: ReadClock) -> Self {
        let unset = Self { read, first: Moment { ours: 0, theirs: 0 } };
        Self { first: unset.moment(), ..unset }
    }

    pub fn now(&self) -> u64 {
        // SAFETY: the caller of `new` has vouched for it.
        unsafe { (self.read)() }
    }

    /// Reads both clocks. It takes the quickest of a few readings, as the thread may be preempted within one.
    fn moment(&self) -> Moment {
        let reading = || {
            let (before, theirs, after) = (gpuscope_wire::now(), self.now(), gpuscope_wire::now());
            (after - before, Moment { ours: before.midpoint(after), theirs })
        };
        (0..2).fold(reading(), |best, _| std::cmp::min_by_key(best, reading(), |(took, _)| *took)).1
    }

    /// A linear conversion for times up to now. The clock need not count nanoseconds: PyTorch's counts cycles.
    pub fn conversion(&self) -> impl Fn(u64) -> u64 + use<> {
        along(self.first, self.moment())
    }
}

fn along(first: Moment, last: Moment) -> impl Fn(u64) -> u64 {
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
        let convert = along(Moment { ours: 1_000, theirs: origin }, Moment { ours: 5_000, theirs: origin + 10_000 });
        assert_eq!([600, 1_002, 5_004].map(convert), [origin - 1_000, origin + 5, origin + 10_010]);
    }
}
