//! GPU metrics, which are hardware counters sampled over time.

mod means;
mod series;

use std::collections::BTreeMap;

use gpuscope_model::tables::{gpu_metric, gpu_metric_name};
use rustc_hash::FxHashMap;

pub use means::{MEAN_COLUMNS, MetricMeans};
pub use series::MetricSeries;

use crate::summary::Groups;
use crate::{RequiredData, Result, View};

pub const SAMPLES: RequiredData = RequiredData { what: "GPU metrics", any_of: &[gpu_metric::TABLE] };

/// The metrics that reports and the diagnosis read. Each is a percentage of its peak, except the clock, which is in
/// MHz.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SampledMetric {
    SmsActive,
    SmIssue,
    TensorActive,
    ComputeWarps,
    DramRead,
    DramWrite,
    PcieRx,
    PcieTx,
    NvlinkRx,
    NvlinkTx,
    Clock,
    PowerThrottling,
    ThermalThrottling,
}

/// Each metric with its JSON key, and the prefixes of its name in the releases of nsys.
const KNOWN: [(SampledMetric, &str, &[&str]); 13] = [
    (SampledMetric::SmsActive, "sms_active", &["SMs Active", "SM Active"]),
    (SampledMetric::SmIssue, "sm_issue", &["SM Issue"]),
    (SampledMetric::TensorActive, "tensor_active", &["Tensor Active"]),
    (SampledMetric::ComputeWarps, "compute_warps", &["Compute Warps"]),
    (SampledMetric::DramRead, "dram_read", &["DRAM Read", "VRAM Read"]),
    (SampledMetric::DramWrite, "dram_write", &["DRAM Write", "VRAM Write"]),
    (SampledMetric::PcieRx, "pcie_rx", &["PCIe RX"]),
    (SampledMetric::PcieTx, "pcie_tx", &["PCIe TX"]),
    (SampledMetric::NvlinkRx, "nvlink_rx", &["NVLink RX"]),
    (SampledMetric::NvlinkTx, "nvlink_tx", &["NVLink TX"]),
    (SampledMetric::Clock, "gpc_clock_mhz", &["GPC Clock"]),
    (SampledMetric::PowerThrottling, "power_throttling", &["Power Throttling"]),
    (SampledMetric::ThermalThrottling, "thermal_throttling", &["Thermal Throttling"]),
];

impl SampledMetric {
    pub fn all() -> [Self; KNOWN.len()] {
        KNOWN.map(|(metric, ..)| metric)
    }

    pub fn key(self) -> &'static str {
        KNOWN[self as usize].1
    }

    pub fn named(name: &str) -> Option<Self> {
        let is_share_or_clock = !name.contains('[') || name.ends_with("%]") || name.ends_with("Hz]");
        let known = KNOWN.iter().find(|(.., starts)| starts.iter().any(|start| name.starts_with(start)));
        known.filter(|_| is_share_or_clock).map(|(metric, ..)| *metric)
    }
}

/// The series of each GPU, in the order in which the trace lists them.
#[derive(Default)]
pub struct GpuMetrics(pub BTreeMap<u32, Vec<MetricSeries>>);

impl GpuMetrics {
    /// Loads the metrics whose names are `wanted`, for the view's GPUs and the whole time of the trace.
    pub fn load(view: &View, wanted: impl Fn(&str) -> bool) -> Result<Self> {
        let device = |source: i64| u32::from(source as u8);
        let names = view.trace().rows::<gpu_metric_name::Row>()?.into_iter();
        let names = names.filter(|row| wanted(&row.name) && view.filter().keeps_device(device(row.source)));
        let names: FxHashMap<_, _> = names.map(|row| ((row.source, row.metric), row.name)).collect();
        if names.is_empty() {
            return Ok(Self::default());
        }
        let parts = view.trace().map_batches(gpu_metric::TABLE, &gpu_metric::TABLE.column_names(), |samples| {
            let (times, values) = (samples.column(gpu_metric::START), samples.column(gpu_metric::VALUE));
            let (sources, metrics) = (samples.column(gpu_metric::SOURCE), samples.column(gpu_metric::METRIC));
            let sample = |row| Some(((sources.get(row)?, metrics.get(row)?), (times.get(row)?, values.get(row)?)));
            (0..samples.len()).filter_map(sample).filter(|(key, _)| names.contains_key(key)).collect()
        })?;
        let mut all = Self::default();
        for (key, samples) in Groups::<_, (i64, i64)>::merge(parts).reduce(Some) {
            all.0.entry(device(key.0)).or_default().extend(MetricSeries::new(&names[&key], samples));
        }
        Ok(all)
    }

    pub fn load_known(view: &View) -> Result<Self> {
        Self::load(view, |name| SampledMetric::named(name).is_some())
    }

    pub fn of(&self, device: u32) -> &[MetricSeries] {
        self.0.get(&device).map_or(&[], Vec::as_slice)
    }
}
