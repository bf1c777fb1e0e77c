//! The properties of a GPU and a launch that decide which metrics can be collected.

use gpuscope_record::nvml;
use gpuscope_wire::counters::{CounterError, GpuInfo, ReplayHazard};

/// Everything about a GPU and a launch that the choice of metrics depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MetricTarget {
    pub chip: String,
    /// Whether the GPU's memory is nearly full. It then gets no metric that patches the kernel.
    pub is_nearly_full: bool,
    pub pass_limit: PassLimit,
}

impl MetricTarget {
    /// `hazard` is what keeps the launch from being replayed, if anything does.
    pub fn of(gpu: &GpuInfo, hazard: Option<ReplayHazard>) -> Result<Self, CounterError> {
        let pass_limit = match hazard {
            None => PassLimit::None,
            Some(hazard) if hazard.may_wait() => PassLimit::OneWithoutTiming,
            Some(_) => PassLimit::One,
        };
        Ok(Self { chip: gpu.chip.clone()?, is_nearly_full: gpu.is_nearly_full, pass_limit })
    }
}

/// The limit on the passes of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PassLimit {
    None,
    One,
    /// One pass around the program's launch call. The range lasts longer than the kernel, so elapsed times are not the
    /// kernel's.
    OneWithoutTiming,
}

/// Returns the first GPU's chip, where its compute capability identifies one. This does not start CUDA.
pub fn likely_chip() -> Option<&'static str> {
    let capability = nvml::query_with_timeout(|nvml| nvml.device_by_index(0).ok()?.cuda_compute_capability().ok())?;
    match (capability.major, capability.minor) {
        (8, 0) => Some("GA100"),
        (9, 0) => Some("GH100"),
        (10, 0) => Some("GB100"),
        _ => None,
    }
}
