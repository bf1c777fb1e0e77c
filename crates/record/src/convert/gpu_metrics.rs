//! Converts samples of GPU metrics.

use gpuscope_model::tables::{gpu_metric, gpu_metric_name};

use super::recording::Recording;
use crate::sources::data::GpuSamples;
use crate::system::gpu_numbers::GpuNumbers;

/// The bit that nsys sets in the source id of metrics from the local machine.
const LOCAL_SOURCE: i64 = 1 << 48;

impl Recording {
    pub fn gpu_numbers(&self) -> GpuNumbers {
        self.devices.numbers.clone()
    }

    pub fn add_gpu_metrics(&mut self, GpuSamples { source, device, names, times, values }: GpuSamples) {
        let source = LOCAL_SOURCE | (source as i64) << 32 | i64::from(device as u8);
        if self.metric_sources.insert(source) {
            let row = |(metric, name): (u32, &&str)| gpu_metric_name::Row { source, metric, name: (*name).to_owned() };
            self.pending.gpu_metric_name.extend((0..).zip(&names).map(row));
        }
        for (time, values) in times.into_iter().zip(values.chunks(names.len().max(1))) {
            // A time of zero means that the sample was taken before this file started.
            let start @ 1.. = self.clock.report_time(time) else { continue };
            let known = (0..).zip(values).filter(|(_, value)| value.is_finite());
            let row =
                |(metric, value): (u32, &f64)| gpu_metric::Row { start, source, metric, value: value.round() as i64 };
            self.pending.gpu_metric.extend(known.map(row));
            self.summary.counts.gpu_samples += 1;
        }
    }
}
