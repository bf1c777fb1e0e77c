//! PM sampling: reads a whole GPU's counters at intervals. It needs no context, so any process can do it.

use std::mem::offset_of;
use std::ops::Range;
use std::time::Duration;

use super::{MetricConfig, request};
use crate::library::{Library, functions};
use crate::{Cupti, Error, Result, sys};

/// The most samples that one decode returns. Each takes up to 30 kB.
const SAMPLES_AT_ONCE: u32 = 1024;

functions! {
    Functions {
        cuptiPmSamplingGetCounterAvailability(*mut sys::AvailabilityParams);
        cuptiPmSamplingEnable(*mut sys::SamplingEnableParams);
        cuptiPmSamplingDisable(*mut sys::SamplerParams);
        cuptiPmSamplingSetConfig(*mut sys::SamplingConfigParams);
        cuptiPmSamplingGetCounterDataSize(*mut sys::SamplesSizeParams);
        cuptiPmSamplingCounterDataImageInitialize(*mut sys::SamplesInitializeParams);
        cuptiPmSamplingStart(*mut sys::SamplerParams);
        cuptiPmSamplingStop(*mut sys::SamplerParams);
        cuptiPmSamplingDecodeData(*mut sys::SamplesDecodeParams);
        cuptiPmSamplingGetCounterDataInfo(*mut sys::SamplesInfoParams);
        cuptiPmSamplingCounterDataGetSampleInfo(*mut sys::SampleInfoParams);
    }
}

/// CUPTI's functions for PM sampling. A [`CounterApi`](super::CounterApi) must be created before they are used.
#[derive(Debug)]
pub struct SamplingApi {
    cupti: &'static Cupti,
    functions: Functions,
}

impl SamplingApi {
    pub fn new(cupti: &'static Cupti) -> Result<Self> {
        Ok(Self { cupti, functions: Functions::find(&Library::open(cupti.path())?) })
    }

    /// The counter availability image of a GPU. Some metrics read zero if they are configured without it.
    pub fn availability(&self, device: u32) -> Result<Vec<u8>> {
        // SAFETY: a null image asks for the size, and the image then has that size.
        let ask = |bytes, image| unsafe {
            request!(
                self,
                cuptiPmSamplingGetCounterAvailability,
                AvailabilityParams {
                    deviceIndex: device as usize,
                    counterAvailabilityImageSize: bytes,
                    pCounterAvailabilityImage: image,
                }
            )
        };
        let mut image = vec![0_u8; ask(0, 0)?.counterAvailabilityImageSize];
        ask(image.len(), image.as_mut_ptr() as usize).map(|_| image)
    }

    fn check(&self, call: &'static str, code: u32) -> Result<()> {
        self.cupti.check(call, code)
    }
}

/// The time between two PM samples.
#[derive(Clone, Copy, Debug)]
pub enum SamplingInterval {
    Time(Duration),
    /// Cycles of the GPU's system clock, which are the only choice on Turing and GA100.
    Cycles(u64),
}

/// The times and the status of one batch of decoded PM samples.
#[derive(Debug, Default)]
pub struct DecodedSamples {
    /// When each sample was counted, in nanoseconds since 1970.
    pub spans: Vec<Range<u64>>,
    pub has_more: bool,
    /// The GPU's buffer ran full, and samples are lost.
    pub has_overflowed: bool,
}

/// A PM sampler, which holds one GPU's counters until it is dropped.
#[derive(Debug)]
pub struct PmSampler<'a> {
    api: &'a SamplingApi,
    handle: usize,
    /// CUPTI may keep a pointer to it.
    configuration: Vec<u8>,
    counts: Vec<u8>,
    is_started: bool,
}

impl<'a> PmSampler<'a> {
    /// The configuration must take one pass. Samples wait in a buffer of `buffer_bytes` until they are decoded.
    pub fn new(
        api: &'a SamplingApi,
        device: u32,
        configuration: &MetricConfig,
        interval: SamplingInterval,
        buffer_bytes: usize,
    ) -> Result<Self> {
        let (mode, interval) = match interval {
            SamplingInterval::Time(time) => {
                (sys::CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL, time.as_nanos() as u64)
            }
            SamplingInterval::Cycles(cycles) => (sys::CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL, cycles),
        };
        // SAFETY: the handle is live, and each pointer comes with the length of what it points to.
        unsafe {
            let handle = request!(api, cuptiPmSamplingEnable, SamplingEnableParams { deviceIndex: device as usize })?
                .pPmSamplingObject;
            let mut sampler =
                Self { api, handle, configuration: configuration.image.clone(), counts: Vec::new(), is_started: false };
            request!(
                api,
                cuptiPmSamplingSetConfig,
                SamplingConfigParams {
                    pPmSamplingObject: handle,
                    configSize: sampler.configuration.len(),
                    pConfig: sampler.configuration.as_ptr() as usize,
                    hardwareBufferSize: buffer_bytes,
                    samplingInterval: interval,
                    triggerMode: mode,
                }
            )?;
            let size = request!(
                api,
                cuptiPmSamplingGetCounterDataSize,
                SamplesSizeParams {
                    pPmSamplingObject: handle,
                    pMetricNames: configuration.names.address(),
                    numMetrics: configuration.names.len(),
                    maxSamples: SAMPLES_AT_ONCE,
                }
            )?;
            sampler.counts.resize(size.counterDataSize, 0);
            sampler.clear().map(|()| sampler)
        }
    }

    pub fn is_started(&self) -> bool {
        self.is_started
    }

    pub fn switch(&mut self, on: bool) -> Result<()> {
        // SAFETY: the handle is live.
        unsafe {
            match (self.is_started, on) {
                (false, true) => {
                    request!(self.api, cuptiPmSamplingStart, SamplerParams { pPmSamplingObject: self.handle })
                }
                (true, false) => {
                    request!(self.api, cuptiPmSamplingStop, SamplerParams { pPmSamplingObject: self.handle })
                }
                _ => return Ok(()),
            }
        }
        .map(|_| self.is_started = on)
    }

    fn clear(&mut self) -> Result<()> {
        // SAFETY: the handle is live, and the pointer comes with its length.
        unsafe {
            request!(
                self.api,
                cuptiPmSamplingCounterDataImageInitialize,
                SamplesInitializeParams {
                    pPmSamplingObject: self.handle,
                    counterDataSize: self.counts.len(),
                    pCounterData: self.counts.as_mut_ptr() as usize,
                }
            )
            .map(drop)
        }
    }

    /// Replaces the [`counts`](Self::counts) with the next samples.
    pub fn decode(&mut self) -> Result<DecodedSamples> {
        self.clear()?;
        let (image, bytes) = (self.counts.as_mut_ptr() as usize, self.counts.len());
        // SAFETY: the handle is live, and the pointer comes with its length.
        unsafe {
            let decoded = request!(
                self.api,
                cuptiPmSamplingDecodeData,
                SamplesDecodeParams {
                    // CUPTI wants the size without the padding at the end.
                    structSize: offset_of!(sys::SamplesDecodeParams, overflow) + size_of::<u8>(),
                    pPmSamplingObject: self.handle,
                    pCounterDataImage: image,
                    counterDataImageSize: bytes,
                }
            );
            let decoded = match decoded {
                Err(Error::Cupti { code: sys::CUPTI_ERROR_OUT_OF_MEMORY, .. }) => {
                    sys::SamplesDecodeParams { overflow: 1, ..Default::default() }
                }
                other => other?,
            };
            let info = request!(
                self.api,
                cuptiPmSamplingGetCounterDataInfo,
                SamplesInfoParams { pCounterDataImage: image, counterDataImageSize: bytes }
            )?;
            let span = |index| {
                let sample = request!(
                    self.api,
                    cuptiPmSamplingCounterDataGetSampleInfo,
                    SampleInfoParams {
                        pPmSamplingObject: self.handle,
                        pCounterDataImage: image,
                        counterDataImageSize: bytes,
                        sampleIndex: index,
                    }
                );
                sample.map(|sample| sample.startTimestamp..sample.endTimestamp)
            };
            Ok(DecodedSamples {
                spans: (0..info.numCompletedSamples).map(span).collect::<Result<_>>()?,
                has_more: decoded.decodeStopReason == sys::CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL,
                has_overflowed: decoded.overflow != 0,
            })
        }
    }

    /// The counter data image for [`MetricConfig::evaluate`], in which each sample is a range.
    pub fn counts(&self) -> &[u8] {
        &self.counts
    }
}

impl Drop for PmSampler<'_> {
    fn drop(&mut self) {
        let _ = self.switch(false);
        // SAFETY: the handle is live, and is not used again.
        let _ = unsafe { request!(self.api, cuptiPmSamplingDisable, SamplerParams { pPmSamplingObject: self.handle }) };
    }
}
