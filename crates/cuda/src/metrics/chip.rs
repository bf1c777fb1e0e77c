//! The metrics of one chip.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};

use super::{MetricConfig, MetricHost, c_string, c_texts, request};
use crate::library::c_text;
use crate::{Result, sys};

/// With these units' metrics first and the rest in the gaps, Hopper's passes start sooner. Some other chips would take
/// one pass more.
const LARGE_UNITS: [&str; 3] = ["l1tex__", "lts__", "sm__"];

/// The type of a base metric, which determines its suffixes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum MetricKind {
    Counter = sys::CUPTI_METRIC_TYPE_COUNTER,
    Ratio = sys::CUPTI_METRIC_TYPE_RATIO,
    /// The highest share of its peak that any of several counters reached.
    Throughput = sys::CUPTI_METRIC_TYPE_THROUGHPUT,
}

/// The description and the unit of a metric, as CUPTI gives them.
#[derive(Clone, Debug)]
pub struct MetricInfo {
    pub description: String,
    pub unit: String,
}

/// CUPTI's host object. The metrics that are added to one stay in it.
#[derive(Debug)]
pub(super) struct HostObject<'h> {
    pub host: &'h MetricHost,
    pub handle: usize,
}

impl<'h> HostObject<'h> {
    fn new(host: &'h MetricHost, chip: &CStr, availability: Option<&[u8]>) -> Result<Self> {
        let kind =
            availability.map_or(sys::CUPTI_PROFILER_TYPE_RANGE_PROFILER, |_| sys::CUPTI_PROFILER_TYPE_PM_SAMPLING);
        let image = availability.filter(|image| !image.is_empty()).map_or(0, |image| image.as_ptr() as usize);
        // SAFETY: the name and the image outlive the call.
        let made = unsafe {
            request!(
                host,
                cuptiProfilerHostInitialize,
                HostInitializeParams {
                    profilerType: kind,
                    pChipName: chip.as_ptr() as usize,
                    pCounterAvailabilityImage: image,
                }
            )
        }?;
        Ok(Self { host, handle: made.pHostObject })
    }
}

impl Drop for HostObject<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        let _ = unsafe {
            request!(self.host, cuptiProfilerHostDeinitialize, HostDeinitializeParams { pHostObject: self.handle })
        };
    }
}

/// The metrics that one GPU chip, such as GH100, offers.
#[derive(Debug)]
pub struct Chip<'h> {
    name: CString,
    object: HostObject<'h>,
    /// The counter availability image, which is set only for PM sampling.
    availability: Option<Vec<u8>>,
    metrics: BTreeMap<String, MetricKind>,
}

impl<'h> Chip<'h> {
    pub(super) fn new(host: &'h MetricHost, name: CString, availability: Option<Vec<u8>>) -> Result<Self> {
        let object = HostObject::new(host, &name, availability.as_deref())?;
        let mut metrics = BTreeMap::new();
        for kind in [MetricKind::Counter, MetricKind::Ratio, MetricKind::Throughput] {
            // SAFETY: the handle is live, and on success the result describes an array of strings that it owns.
            let names = unsafe {
                let found = request!(
                    host,
                    cuptiProfilerHostGetBaseMetrics,
                    BaseMetricsParams { pHostObject: object.handle, metricType: kind as u32 }
                )?;
                c_texts(found.ppMetricNames, found.numMetrics)
            };
            metrics.extend(names.into_iter().map(|name| (name, kind)));
        }
        Ok(Self { name, object, availability, metrics })
    }

    /// Every metric, by its name without a suffix.
    pub fn metrics(&self) -> &BTreeMap<String, MetricKind> {
        &self.metrics
    }

    /// Adds a default suffix, as CUPTI 12 accepts no name without one.
    fn whole_name(&self, metric: &str) -> CString {
        let suffix = match self.metrics.get(metric) {
            Some(MetricKind::Counter) => ".sum",
            Some(MetricKind::Ratio) => ".ratio",
            Some(MetricKind::Throughput) => ".avg.pct_of_peak_sustained_elapsed",
            None => "",
        };
        c_string(&format!("{metric}{suffix}"))
    }

    /// What may follow a metric's name, as in `.sum.per_second`. Empty if the chip has no such metric.
    pub fn suffixes(&self, metric: &str) -> Result<Vec<String>> {
        let Some(kind) = self.metrics.get(metric) else { return Ok(Vec::new()) };
        let name = self.whole_name(metric);
        // SAFETY: the handle and the name are live, and on success the result describes an array of strings.
        unsafe {
            let found = request!(
                self.object.host,
                cuptiProfilerHostGetSubMetrics,
                SubMetricsParams {
                    pHostObject: self.object.handle,
                    metricType: *kind as u32,
                    pMetricName: name.as_ptr() as usize,
                }
            )?;
            Ok(c_texts(found.ppSubMetrics, found.numOfSubmetrics))
        }
    }

    /// Takes a name with or without a suffix, and fails for one that the chip does not have.
    pub fn describe(&self, metric: &str) -> Result<MetricInfo> {
        let name = self.whole_name(metric);
        // SAFETY: the handle and the name are live, and on success the texts are null or C strings.
        unsafe {
            let found = request!(
                self.object.host,
                cuptiProfilerHostGetMetricProperties,
                MetricPropertiesParams {
                    // CUPTI wants the size without the padding at the end.
                    structSize: std::mem::offset_of!(sys::MetricPropertiesParams, metricType) + size_of::<u32>(),
                    pHostObject: self.object.handle,
                    pMetricName: name.as_ptr() as usize
                }
            )?;
            let text = |address: usize| c_text(address as _).unwrap_or_default();
            Ok(MetricInfo { description: text(found.pDescription), unit: text(found.pDimUnit) })
        }
    }

    /// The counters that make up a throughput, without suffixes. Empty for any other name.
    pub fn breakdown(&self, throughput: &str) -> Result<Vec<String>> {
        self.object.host.perf.breakdown(&self.name, throughput)
    }

    /// Schedules metrics into passes. It takes at least one metric, each named with its suffix.
    pub fn configure(&self, metrics: &[impl AsRef<str>]) -> Result<MetricConfig<'h>> {
        let object = HostObject::new(self.object.host, &self.name, self.availability.as_deref())?;
        let replays_on_hopper = self.availability.is_none() && self.name.as_c_str() == c"GH100";
        MetricConfig::new(object, metrics, if replays_on_hopper { &LARGE_UNITS } else { &[] })
    }
}
