//! Samples of whole GPUs.

use gpuscope_model::tables::{gpu_metric, gpu_metric_name};

use super::Recording;
use crate::gpu_metrics::Readings;
use crate::gpu_numbers::GpuNumbers;

/// As nsys numbers the sets of the one machine that it records.
const LOCAL_SOURCE: i64 = 1 << 48;

impl Recording {
    pub fn own_devices(&self) -> GpuNumbers {
        self.devices.numbers.clone()
    }

    pub fn add_gpu_metrics(&mut self, Readings { source, device, names, times, values }: Readings) {
        let source = LOCAL_SOURCE | (source as i64) << 32 | i64::from(device as u8);
        if self.metric_sources.insert(source) {
            let row = |(metric, name): (u32, &&str)| gpu_metric_name::Row { source, metric, name: (*name).to_owned() };
            self.pending.gpu_metric_name.extend((0..).zip(&names).map(row));
        }
        for (time, values) in times.into_iter().zip(values.chunks(names.len().max(1))) {
            // Zero stands for any time before this file.
            let start @ 1.. = self.clock.instant(time) else { continue };
            let known = (0..).zip(values).filter(|(_, value)| value.is_finite());
            let row =
                |(metric, value): (u32, &f64)| gpu_metric::Row { start, source, metric, value: value.round() as i64 };
            self.pending.gpu_metric.extend(known.map(row));
            self.summary.counts.gpu_samples += 1;
        }
    }
}
