//! Finds the counters that make up a throughput metric. CUPTI has no call for that, but `libnvperf_host`, which ships
//! beside it, has.

use std::collections::BTreeSet;
use std::ffi::CStr;

use super::request;
use crate::library::{Library, c_slice, c_text, functions};
use crate::{Error, Result, sys};

functions! {
    Functions {
        NVPW_InitializeHost(*mut sys::EmptyParams);
        NVPW_CUDA_MetricsEvaluator_CalculateScratchBufferSize(*mut sys::ScratchSizeParams);
        NVPW_CUDA_MetricsEvaluator_Initialize(*mut sys::EvaluatorInitializeParams);
        NVPW_MetricsEvaluator_Destroy(*mut sys::EvaluatorDestroyParams);
        NVPW_MetricsEvaluator_GetMetricNames(*mut sys::MetricNamesParams);
        NVPW_MetricsEvaluator_GetThroughputMetricProperties(*mut sys::ThroughputParams);
    }
}

/// The functions of `libnvperf_host` that describe throughput metrics.
#[derive(Debug)]
pub(super) struct PerfHost {
    functions: Functions,
}

impl PerfHost {
    pub fn new(library: &Library) -> Result<Self> {
        let host = Self { functions: Functions::find(library) };
        // SAFETY: the struct holds no pointers.
        unsafe { request!(host, NVPW_InitializeHost, EmptyParams {}) }?;
        Ok(host)
    }

    pub fn breakdown(&self, chip: &CStr, throughput: &str) -> Result<Vec<String>> {
        let chip = chip.as_ptr() as usize;
        // SAFETY: the name and the scratch memory outlive the evaluator, which is not used after it is destroyed.
        unsafe {
            let size = request!(
                self,
                NVPW_CUDA_MetricsEvaluator_CalculateScratchBufferSize,
                ScratchSizeParams { pChipName: chip }
            )?;
            let mut scratch = vec![0_u8; size.scratchBufferSize];
            let made = request!(
                self,
                NVPW_CUDA_MetricsEvaluator_Initialize,
                EvaluatorInitializeParams {
                    pScratchBuffer: scratch.as_mut_ptr() as usize,
                    scratchBufferSize: scratch.len(),
                    pChipName: chip,
                }
            )?;
            let counters = self.counters_of(made.pMetricsEvaluator, throughput);
            request!(
                self,
                NVPW_MetricsEvaluator_Destroy,
                EvaluatorDestroyParams { pMetricsEvaluator: made.pMetricsEvaluator }
            )?;
            counters
        }
    }

    /// # Safety
    /// `evaluator` must be live.
    unsafe fn counters_of(&self, evaluator: usize, throughput: &str) -> Result<Vec<String>> {
        // SAFETY: the caller vouches for the evaluator, which owns every array that it describes.
        unsafe {
            let counters = self.names(evaluator, sys::NVPW_METRIC_TYPE_COUNTER)?;
            let throughputs = self.names(evaluator, sys::NVPW_METRIC_TYPE_THROUGHPUT)?;
            let mut pending = Vec::from_iter(throughputs.iter().position(|name| name == throughput));
            let mut found = BTreeSet::new();
            while let Some(index) = pending.pop() {
                let parts = request!(
                    self,
                    NVPW_MetricsEvaluator_GetThroughputMetricProperties,
                    ThroughputParams { pMetricsEvaluator: evaluator, throughputMetricIndex: index }
                )?;
                let indices = c_slice::<usize>(parts.pCounterIndices, parts.numCounters);
                // A throughput whose counters are not public stands for itself.
                if parts.numCounters + parts.numSubThroughputs == 0 {
                    found.extend(throughputs.get(index).cloned());
                }
                found.extend(indices.iter().filter_map(|index| counters.get(*index).cloned()));
                pending.extend(c_slice::<usize>(parts.pSubThroughputIndices, parts.numSubThroughputs));
            }
            Ok(found.into_iter().collect())
        }
    }

    /// # Safety
    /// `evaluator` must be live.
    unsafe fn names(&self, evaluator: usize, kind: u32) -> Result<Vec<String>> {
        // SAFETY: the caller vouches for the evaluator, and each offset that it gives starts a C string.
        unsafe {
            let found = request!(
                self,
                NVPW_MetricsEvaluator_GetMetricNames,
                MetricNamesParams { pMetricsEvaluator: evaluator, metricType: kind as u8 }
            )?;
            let offsets = c_slice::<usize>(found.pMetricNameBeginIndices, found.numMetrics);
            Ok(offsets.iter().map(|offset| c_text((found.pMetricNames + offset) as _).unwrap_or_default()).collect())
        }
    }

    fn check(&self, call: &'static str, code: u32) -> Result<()> {
        match code {
            sys::NVPA_STATUS_SUCCESS => Ok(()),
            code => Err(Error::Cupti { call, code, name: format!("status {code}") }),
        }
    }
}
