//! Converts timestamps of records to the times of the file, which count from its start.

/// How far an event may end in the future. GPU times are interpolated onto our clock, and may be a little ahead of it.
const MAX_FUTURE_NS: u64 = 60_000_000_000;

/// The time zero of a file, and the number of events whose times were invalid.
pub struct ReportClock {
    zero: u64,
    latest: u64,
    pub invalid_times: u64,
}

impl ReportClock {
    pub fn start() -> Self {
        let zero = gpuscope_wire::now();
        Self { zero, latest: zero, invalid_times: 0 }
    }

    pub fn zero(&self) -> u64 {
        self.zero
    }

    /// Reads the clock, and returns the current time of the file. Call it shortly before converting events.
    pub fn tick(&mut self) -> i64 {
        self.latest = gpuscope_wire::now();
        self.report_time(self.latest)
    }

    pub fn report_time(&self, time: u64) -> i64 {
        time.saturating_sub(self.zero) as i64
    }

    /// Returns the start and duration of a call. If the call began before this file, the earlier part is cut off.
    pub fn clamped_span(&self, start: u64, end: u64) -> (i64, i64) {
        (self.report_time(start), self.report_time(end.max(start)) - self.report_time(start))
    }

    /// Returns the start and duration of an event. One with impossible times is kept, and gets zeros that mark it.
    pub fn checked_span(&mut self, start: u64, end: u64) -> (i64, i64) {
        if self.zero < start && start <= end && end < self.latest + MAX_FUTURE_NS {
            return (self.report_time(start), (end - start) as i64);
        }
        self.invalid_times += 1;
        (0, 0)
    }
}
