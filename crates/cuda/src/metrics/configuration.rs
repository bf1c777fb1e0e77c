//! Schedules a list of metrics into passes for one chip, and evaluates their counts.

use super::chip::HostObject;
use super::{NameList, request};
use crate::{Result, sys};

/// A list of metrics, scheduled into passes for one chip.
#[derive(Debug)]
pub struct MetricConfig<'h> {
    /// CUPTI's configuration image, with which the GPU's counters are programmed.
    pub image: Vec<u8>,
    /// How many times a kernel must run.
    pub passes: usize,
    object: HostObject<'h>,
    pub(super) names: NameList,
}

impl<'h> MetricConfig<'h> {
    /// CUPTI fills passes in the order of the metrics, in which those of the `leading` units come first.
    pub(super) fn new(object: HostObject<'h>, metrics: &[impl AsRef<str>], leading: &[&str]) -> Result<Self> {
        let mut ordered: Vec<&str> = metrics.iter().map(AsRef::as_ref).collect();
        ordered.sort_by_key(|name| !leading.iter().any(|unit| name.starts_with(unit)));
        let host = object.host;
        let names = NameList::new(&ordered);
        // SAFETY: the handle is live, and each pointer comes with the length of what it points to.
        unsafe {
            // All are added in one call, as metrics that are added one by one do not share passes.
            request!(
                host,
                cuptiProfilerHostConfigAddMetrics,
                AddMetricsParams {
                    pHostObject: object.handle,
                    ppMetricNames: names.address(),
                    numMetrics: names.len()
                }
            )?;
            let size = request!(
                host,
                cuptiProfilerHostGetConfigImageSize,
                ConfigImageSizeParams { pHostObject: object.handle }
            )?;
            let mut image = vec![0_u8; size.configImageSize];
            request!(
                host,
                cuptiProfilerHostGetConfigImage,
                ConfigImageParams {
                    pHostObject: object.handle,
                    configImageSize: image.len(),
                    pConfigImage: image.as_mut_ptr() as usize,
                }
            )?;
            let found = request!(
                host,
                cuptiProfilerHostGetNumOfPasses,
                PassesParams { configImageSize: image.len(), pConfigImage: image.as_mut_ptr() as usize }
            )?;
            Ok(Self { image, passes: found.numOfPasses, object, names: NameList::new(metrics) })
        }
    }

    /// The value of each metric for one range of what a [`RangeProfiler`](super::RangeProfiler) has counted.
    pub fn evaluate(&mut self, counts: &[u8], range: usize) -> Result<Vec<f64>> {
        let mut values = vec![f64::NAN; self.names.len()];
        // SAFETY: the handle is live, and each pointer comes with the length of what it points to.
        unsafe {
            request!(
                self.object.host,
                cuptiProfilerHostEvaluateToGpuValues,
                EvaluateParams {
                    pHostObject: self.object.handle,
                    pCounterDataImage: counts.as_ptr() as usize,
                    counterDataImageSize: counts.len(),
                    rangeIndex: range,
                    ppMetricNames: self.names.address(),
                    numMetrics: self.names.len(),
                    pMetricValues: values.as_mut_ptr() as usize,
                }
            )
        }?;
        Ok(values)
    }
}
