//! The sum of some events.

/// A number of events and their total duration.
#[derive(Clone, Copy, Debug, Default)]
pub struct CountAndTime {
    pub count: f64,
    /// The duration in nanoseconds.
    pub time: f64,
}

impl CountAndTime {
    pub fn of_one(nanoseconds: i64) -> Self {
        Self { count: 1.0, time: nanoseconds as f64 }
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.time += other.time;
    }
}

impl std::iter::Sum for CountAndTime {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self { count: a.count + b.count, time: a.time + b.time })
    }
}
