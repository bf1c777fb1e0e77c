//! One metric of one GPU, as a curve whose mean over any span takes two look-ups.

use super::SampledMetric;

/// The samples of one metric on one GPU, stored as a running integral.
pub struct MetricSeries {
    pub name: String,
    pub metric: Option<SampledMetric>,
    /// The median time between samples.
    pub period: i64,
    pub highest: f64,
    /// The time of each sample, and then the end of the last. A sample holds what was counted from its time until the
    /// next time.
    times: Vec<i64>,
    /// The area under the curve up to each time.
    areas: Vec<f64>,
}

impl MetricSeries {
    /// Makes a series from pairs of time and value. It returns `None` for fewer than two samples.
    pub(super) fn new(name: &str, mut samples: Vec<(i64, i64)>) -> Option<Self> {
        samples.sort_by_key(|(time, _)| *time);
        samples.dedup_by_key(|(time, _)| *time);
        let mut steps = Vec::from_iter(samples.windows(2).map(|pair| pair[1].0.saturating_sub(pair[0].0)));
        let middle = steps.len().checked_sub(1)? / 2;
        let period = *steps.select_nth_unstable(middle).1;

        // nsys stores clocks in hertz, whatever their name says, and some as signed 32-bit numbers.
        let is_clock = name.contains("Clock Frequency");
        let scale = |value: i64| match value {
            ..0 if is_clock => f64::from(value as u32) / 1e6,
            1_000_000.. if is_clock => value as f64 / 1e6,
            _ => value as f64,
        };
        let end = samples[samples.len() - 1].0.saturating_add(period);
        let times = Vec::from_iter(samples.iter().map(|(time, _)| *time).chain([end]));
        let mut areas = vec![0.0];
        let mut highest = 0.0_f64;
        for (at, (time, value)) in samples.into_iter().enumerate() {
            areas.push(areas[at] + scale(value) * times[at + 1].saturating_sub(time) as f64);
            highest = highest.max(scale(value));
        }
        Some(Self { name: name.to_owned(), metric: SampledMetric::named(name), period, highest, times, areas })
    }

    /// The area under the curve within a span, and the time that the samples cover of that span.
    pub fn area(&self, start: i64, end: i64) -> (f64, f64) {
        let [start, end] = [start, end].map(|time| time.clamp(self.times[0], self.times[self.times.len() - 1]));
        (self.area_until(end) - self.area_until(start), end.saturating_sub(start) as f64)
    }

    pub fn mean(&self, start: i64, end: i64) -> Option<f64> {
        let (area, time) = self.area(start, end);
        (time > 0.0).then(|| area / time)
    }

    fn area_until(&self, time: i64) -> f64 {
        let next = self.times.partition_point(|sampled| *sampled < time).max(1);
        let since = |time: i64| time.saturating_sub(self.times[next - 1]) as f64;
        let share = since(time) / since(self.times[next]).max(1.0);
        self.areas[next - 1] + share * (self.areas[next] - self.areas[next - 1])
    }
}
