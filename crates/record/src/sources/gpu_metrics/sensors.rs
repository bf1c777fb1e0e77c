//! Samples the sensors of a GPU through NVML, which needs no permission.

use std::time::Duration;

use gpuscope_cuda::Driver;
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::{Device, Nvml};

use super::context::{SampledGpu, SamplerContext};
use crate::sources::data::{GpuMetricSource, GpuSamples};
use crate::system::gpu_numbers::uuid_text;
use crate::system::nvml;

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

/// A GPU in NVML. A MIG instance knows only its memory, so its other sensors are those of the GPU that it is a part of.
pub struct SensorDevice<'n> {
    own: Option<Device<'n>>,
    whole: Option<Device<'n>>,
}

impl<'n> SensorDevice<'n> {
    pub fn find(nvml: &'n Nvml, gpu: SampledGpu) -> Option<Self> {
        let uuid = uuid_text(gpu.uuid);
        let by_bus = || nvml.device_by_pci_bus_id(Driver::load().ok()?.device_bus_location(gpu.ordinal).ok()?).ok();
        let is_instance = nvml.device_by_uuid(format!("GPU-{uuid}")).is_err();
        let found = Self { own: nvml::device_of(nvml, &uuid), whole: is_instance.then(by_bus).flatten() };
        (found.own.is_some() || found.whole.is_some()).then_some(found)
    }

    fn read(&self, sensor: fn(&Device) -> Option<f64>) -> Option<f64> {
        self.own.iter().chain(&self.whole).find_map(sensor)
    }
}

/// Samples one GPU until the run ends.
pub fn sample(context: &SamplerContext, device: &SensorDevice, gpu: SampledGpu, has_counters: bool) {
    let all = SENSORS.into_iter().chain(WITHOUT_COUNTERS.into_iter().filter(|_| !has_counters));
    let (names, sensors): (Vec<_>, Vec<_>) = all.filter(|(_, sensor)| device.read(*sensor).is_some()).unzip();
    while !context.is_over() {
        let wakeups = context.control.wakeups();
        if context.control.state().is_capturing() {
            let mut samples = GpuSamples::new(GpuMetricSource::Sensors, gpu.number, &names);
            samples.add(gpuscope_wire::now(), sensors.iter().map(|sensor| device.read(*sensor).unwrap_or(f64::NAN)));
            context.send(samples);
        }
        context.control.wait(wakeups, INTERVAL);
    }
}
