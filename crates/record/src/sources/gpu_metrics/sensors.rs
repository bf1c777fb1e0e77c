//! Samples the sensors of a GPU through NVML, which needs no permission.

use std::time::Duration;

use nvml_wrapper::Device;
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};

use super::context::{SampledGpu, SamplerContext};
use crate::sources::data::{GpuMetricSource, GpuSamples};

/// The driver does not update its readings more often than this.
const INTERVAL: Duration = Duration::from_millis(50);
const BY_POWER: ThrottleReasons = ThrottleReasons::SW_POWER_CAP.union(ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN);
const BY_HEAT: ThrottleReasons = ThrottleReasons::SW_THERMAL_SLOWDOWN.union(ThrottleReasons::HW_THERMAL_SLOWDOWN);

type Sensor = (&'static str, fn(&Device) -> Option<f64>);

const SENSORS: [Sensor; 5] = [
    ("Power [W]", |gpu| Some(f64::from(gpu.power_usage().ok()?) / 1e3)),
    ("Temperature [C]", |gpu| gpu.temperature(TemperatureSensor::Gpu).ok().map(f64::from)),
    ("Memory Used [MiB]", |gpu| Some((gpu.memory_info().ok()?.used >> 20) as f64)),
    ("Power Throttling [%]", |gpu| throttling(gpu, BY_POWER)),
    ("Thermal Throttling [%]", |gpu| throttling(gpu, BY_HEAT)),
];

/// Coarse substitutes for the metrics of PM sampling, for when that is unavailable.
const WITHOUT_COUNTERS: [Sensor; 3] = [
    ("GPC Clock Frequency [MHz]", |gpu| Some(f64::from(gpu.clock_info(Clock::SM).ok()?) * 1e6)),
    ("GPU Utilization [%]", |gpu| Some(gpu.utilization_rates().ok()?.gpu.into())),
    ("Memory Utilization [%]", |gpu| Some(gpu.utilization_rates().ok()?.memory.into())),
];

fn throttling(gpu: &Device, reasons: ThrottleReasons) -> Option<f64> {
    Some(if gpu.current_throttle_reasons().ok()?.intersects(reasons) { 100.0 } else { 0.0 })
}

/// Samples one GPU until the run ends.
pub fn sample(context: &SamplerContext, device: &Device, gpu: SampledGpu, has_counters: bool) {
    let all = SENSORS.into_iter().chain(WITHOUT_COUNTERS.into_iter().filter(|_| !has_counters));
    let (names, sensors): (Vec<_>, Vec<_>) = all.filter(|(_, read)| read(device).is_some()).unzip();
    while !context.is_over() {
        let wakeups = context.control.wakeups();
        if context.control.state().is_capturing() {
            let mut samples = GpuSamples::new(GpuMetricSource::Sensors, gpu.number, &names);
            samples.add(gpuscope_wire::now(), sensors.iter().map(|read| read(device).unwrap_or(f64::NAN)));
            context.send(samples);
        }
        context.control.wait(wakeups, INTERVAL);
    }
}
