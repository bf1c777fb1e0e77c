//! Tells why the SMs of a busy GPU run below their highest clock.

use gpuscope_stats::gpu_metrics::SampledMetric;

use crate::totals::PhaseTotals;

/// A limit counts once it holds the clock down for this per cent of the time.
const MIN_THROTTLED_PERCENT: f64 = 5.0;
/// Tensor cores that are active for this per cent of the time draw enough to reach the power limit.
const FULL_LOAD_TENSOR_PERCENT: f64 = 30.0;

/// A clock that is under 90% of the highest, on a GPU that computes for over 80% of the time. An idle GPU lowers its
/// clock by design.
pub struct LowClock {
    pub mhz: f64,
    pub peak_mhz: f64,
    /// The per cent of the time in which heat held the clock down, if that matters.
    pub heat_percent: Option<f64>,
    /// The GPU is at its power limit, which is normal under full load.
    pub is_at_power_limit: bool,
}

impl LowClock {
    pub fn of(totals: &PhaseTotals) -> Option<Self> {
        let mean = |metric| totals.means.get(metric);
        let (mhz, peak_mhz) = (mean(SampledMetric::Clock)?, totals.peak_clock);
        let heat_percent = mean(SampledMetric::ThermalThrottling).filter(|share| *share >= MIN_THROTTLED_PERCENT);
        let is_power_capped = mean(SampledMetric::PowerThrottling).is_some_and(|share| share >= MIN_THROTTLED_PERCENT);
        // The driver's flag is sampled slowly, and nsys does not sample it, so a full load counts too.
        let is_at_full_load = mean(SampledMetric::TensorActive).is_some_and(|load| load >= FULL_LOAD_TENSOR_PERCENT);
        let is_at_power_limit = heat_percent.is_none() && (is_power_capped || is_at_full_load && mhz > 0.6 * peak_mhz);
        let is_low = totals.share(totals.times.compute()) > 0.8 && mhz < 0.9 * peak_mhz;
        is_low.then_some(Self { mhz, peak_mhz, heat_percent, is_at_power_limit })
    }
}
