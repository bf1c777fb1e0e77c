//! Statistics of repeated durations, and the test of whether two sets of them differ.

use gpuscope_stats::summary::Summary;

/// Two runs of one program differ by about this share, however many launches they have.
const RUN_TO_RUN_SHARE: f64 = 0.02;
/// A single launch varies by about this many nanoseconds.
const JITTER_NS: f64 = 500.0;
/// A few ticks of the GPU's timer, in nanoseconds. The means of short kernels drift by this much.
const RESOLUTION_NS: f64 = 100.0;

/// The count, the sum and the sum of squares of some durations.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Durations {
    pub count: u64,
    /// The sum in nanoseconds.
    pub total: f64,
    squares: f64,
}

/// The direction of a change in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeVerdict {
    Slower,
    Faster,
    /// The change is within the noise.
    Same,
}

/// The change of a mean time. Both numbers are shares of the earlier mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Difference {
    pub change: f64,
    /// Half of the 95% confidence interval. It is `None` unless both reports have several durations.
    pub noise: Option<f64>,
    pub verdict: ChangeVerdict,
}

impl Durations {
    pub fn of(nanoseconds: f64) -> Self {
        Self { count: 1, total: nanoseconds, squares: nanoseconds * nanoseconds }
    }

    pub(super) fn from_summary(summary: &Summary) -> Self {
        let total = summary.total as f64;
        Self { total, ..Self::with_spread(summary.count as u64, total / summary.count.max(1) as f64, summary.stddev) }
    }

    /// Durations with this mean and standard deviation.
    pub(super) fn with_spread(count: u64, mean: f64, stddev: f64) -> Self {
        let n = count.max(1) as f64;
        Self { count, total: mean * n, squares: stddev.powi(2) * (n - 1.0) + mean * mean * n }
    }

    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        self.total += other.total;
        self.squares += other.squares;
    }

    pub fn mean(&self) -> f64 {
        self.total / self.count.max(1) as f64
    }

    /// Returns `None` for a single duration.
    pub(super) fn variance_of_mean(&self) -> Option<f64> {
        let n = self.count as f64;
        (self.count > 1).then(|| (self.squares - self.total * self.mean()).max(0.0) / (n - 1.0) / n)
    }

    /// Compares the means by Welch's t-test.
    pub fn difference_to(&self, later: &Self) -> Difference {
        let margin = self.variance_of_mean().zip(later.variance_of_mean()).map(|(a, b)| {
            let weight = a * a / (self.count - 1) as f64 + b * b / (later.count - 1) as f64;
            if weight > 0.0 { student_t_quantile((a + b).powi(2) / weight) * (a + b).sqrt() } else { 0.0 }
        });
        Difference::of(self.mean(), later.mean(), margin)
    }
}

impl Difference {
    pub(super) fn of(before: f64, after: f64, margin: Option<f64>) -> Self {
        let verdict = match after - before {
            step if step.abs() <= margin.unwrap_or(JITTER_NS).max(RUN_TO_RUN_SHARE * before).max(RESOLUTION_NS) => {
                ChangeVerdict::Same
            }
            0.0.. => ChangeVerdict::Slower,
            _ => ChangeVerdict::Faster,
        };
        let base = before.max(1.0);
        Self { change: (after - before) / base, noise: margin.map(|margin| margin / base), verdict }
    }
}

/// The 97.5% quantile of Student's t.
pub(super) fn student_t_quantile(freedom: f64) -> f64 {
    const FEW: [f64; 4] = [12.706, 4.303, 3.182, 2.776];
    let series = 1.96 + 2.372 / freedom + 2.823 / freedom.powi(2) + 2.556 / freedom.powi(3);
    FEW.get((freedom as usize).saturating_sub(1)).copied().unwrap_or(series)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(microseconds: &[f64]) -> Durations {
        let mut all = Durations::default();
        microseconds.iter().for_each(|time| all.add(Durations::of(1000.0 * time)));
        all
    }

    #[test]
    fn quantiles_are_those_of_the_tables() {
        for (freedom, quantile) in [(2.0, 4.303), (5.0, 2.571), (10.0, 2.228), (30.0, 2.042), (f64::INFINITY, 1.96)] {
            assert!((student_t_quantile(freedom) - quantile).abs() < 0.005, "{freedom}");
        }
    }

    #[test]
    fn one_step_is_a_change_among_steady_times_and_noise_among_scattered_ones() {
        let verdict = |a: &[f64], b: &[f64]| times(a).difference_to(&times(b)).verdict;
        assert_eq!(verdict(&[99.0, 100.0, 101.0], &[109.0, 110.0, 111.0]), ChangeVerdict::Slower);
        assert_eq!(verdict(&[70.0, 100.0, 130.0], &[80.0, 110.0, 140.0]), ChangeVerdict::Same);
        assert_eq!(verdict(&[100.0; 1000], &[101.0; 1000]), ChangeVerdict::Same);
        assert_eq!((verdict(&[100.0], &[90.0]), verdict(&[2.0], &[2.4])), (ChangeVerdict::Faster, ChangeVerdict::Same));
    }
}
