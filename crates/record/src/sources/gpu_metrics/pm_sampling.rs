//! Samples the hardware counters of one GPU with CUPTI's PM sampling, and decodes them while the run records.

use std::time::{Duration, SystemTime};

use gpuscope_cuda::{CounterApi, Cupti, MetricConfig, MetricHost, PmSampler, SamplingApi, SamplingInterval};
use gpuscope_wire::RunStage;

use super::catalog::MetricSelection;
use super::context::{ReadySignal, SampledGpu, SamplerContext};
use crate::Problem;
use crate::sources::data::{GpuMetricSource, GpuSamples};
use crate::system::permissions::PERMISSION_FIX;

const DRAIN_INTERVAL: Duration = Duration::from_millis(50);
/// The size of a sample. The GPU's buffer holds a second of them, within the limits of `BUFFER_BYTES`.
const SAMPLE_BYTES: usize = 25_000;
const BUFFER_BYTES: (usize, usize) = (64 << 20, 1 << 30);
/// A sample that spans more periods than this is dropped. The first one after a start may claim to have begun long
/// before.
const MAX_PERIODS: u32 = 20;

/// The CUPTI interfaces that PM sampling needs.
pub struct CuptiApis {
    host: MetricHost,
    counters: CounterApi,
    sampling: SamplingApi,
}

impl CuptiApis {
    /// Loads CUPTI from this path. The driver must have been initialised.
    pub fn load(path: &std::path::Path) -> gpuscope_cuda::Result<Self> {
        let cupti = Box::leak(Box::new(Cupti::load(path)?));
        let counters = CounterApi::new(cupti)?;
        let sampling = SamplingApi::new(cupti)?;
        Ok(Self { host: MetricHost::new(Cupti::load(path)?)?, counters, sampling })
    }
}

/// Returns the cause of a failure and, where one is known, its fix.
pub fn explain(error: &gpuscope_cuda::Error) -> String {
    match error {
        _ if error.is_forbidden() => {
            format!("this user may not read hardware counters (ERR_NVGPUCTRPERM). {}", PERMISSION_FIX)
        }
        _ if error.is_busy() => {
            "another tool holds the counters. End that profiler, or pause DCGM with `dcgmi profile --pause`".to_owned()
        }
        _ => error.to_string(),
    }
}

struct PmSampling<'a> {
    context: &'a SamplerContext,
    api: &'a SamplingApi,
    gpu: SampledGpu,
    interval: SamplingInterval,
    names: Vec<&'static str>,
    configuration: MetricConfig<'a>,
}

/// Samples one GPU until the run ends.
pub fn sample(
    context: &SamplerContext,
    apis: &CuptiApis,
    gpu: SampledGpu,
    ready: &mut ReadySignal,
) -> gpuscope_cuda::Result<()> {
    let api = &apis.sampling;
    let chip_name = apis.counters.chip_name(gpu.ordinal)?;
    let chip = apis.host.sampled_chip(&chip_name, api.availability(gpu.ordinal)?)?;
    let interval = match chip_name.starts_with("TU") || chip_name == "GA100" {
        // These chips take the interval in cycles of their system clock, which runs at a little over 1 GHz.
        true => SamplingInterval::Cycles(context.period.as_nanos() as u64),
        false => SamplingInterval::Time(context.period),
    };
    let prepare = |chosen: MetricSelection| {
        let configuration = chip.configure(&chosen.counters)?;
        let sampling = PmSampling { context, api, gpu, interval, names: chosen.names, configuration };
        sampling.claim()?.switch(true).map(|()| (sampling, chosen.unavailable))
    };
    let all = MetricSelection::for_chip(&chip);
    let (mut sampling, unavailable) = prepare(all.clone()).or_else(|_| prepare(all.without_nvlink()))?;
    log::debug!("GPU {} is a {chip_name}, and samples {:?}", gpu.number, sampling.names);
    if !unavailable.is_empty() {
        context.report(Problem::GpuMetricsUnavailable { chip: chip_name, names: unavailable.join(", ") });
    }
    while !context.is_over() {
        let wakeups = context.control.wakeups();
        let in_use = context.counters.hold();
        if sampling.may_record() {
            sampling.sample_windows(ready)?;
        } else {
            drop(in_use);
            ready.take();
            context.control.wait(wakeups, DRAIN_INTERVAL);
        }
    }
    Ok(())
}

impl<'a> PmSampling<'a> {
    fn claim(&self) -> gpuscope_cuda::Result<PmSampler<'a>> {
        let bytes = (SAMPLE_BYTES as f64 / self.context.period.as_secs_f64()) as usize;
        let bytes = bytes.clamp(BUFFER_BYTES.0, BUFFER_BYTES.1).next_multiple_of(1 << 20);
        PmSampler::new(self.api, self.gpu.ordinal, &self.configuration, self.interval, bytes)
    }

    /// Returns whether a capture window is open or could open at any moment. Otherwise the counters are left to other
    /// users.
    fn may_record(&self) -> bool {
        let control = &self.context.control;
        control.state().stage == RunStage::Recording && !control.windows_used_up() && !self.context.is_over()
    }

    /// Samples during capture windows. Returns when the counters must be released, or claimed again after a loss.
    fn sample_windows(&mut self, ready: &mut ReadySignal) -> gpuscope_cuda::Result<()> {
        let mut sampler = self.claim()?;
        let control = &self.context.control;
        loop {
            let wakeups = control.wakeups();
            let may_record = self.may_record();
            let was_started = sampler.is_started();
            sampler.switch(may_record && control.state().is_capturing())?;
            ready.take();
            if was_started && !self.drain(&mut sampler)? || !may_record {
                return Ok(());
            }
            control.wait(wakeups, DRAIN_INTERVAL);
        }
    }

    /// Decodes and sends the samples so far. Returns false if samples were lost.
    fn drain(&mut self, sampler: &mut PmSampler) -> gpuscope_cuda::Result<bool> {
        let longest = (self.context.period * MAX_PERIODS).as_nanos() as u64;
        loop {
            let decoded = sampler.decode()?;
            let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
            let ahead = since_1970.wrapping_sub(gpuscope_wire::now());
            let mut samples = GpuSamples::new(GpuMetricSource::Counters, self.gpu.number, &self.names);
            for (index, span) in decoded.spans.iter().enumerate() {
                if (1..=longest).contains(&span.end.wrapping_sub(span.start)) {
                    samples.add(span.start.wrapping_sub(ahead), self.configuration.evaluate(sampler.counts(), index)?);
                }
            }
            self.context.send(samples);
            if decoded.has_overflowed {
                self.context.report(Problem::GpuMetricsLost { device: self.gpu.number });
                return Ok(false);
            }
            // Samples that come faster than they are decoded must not keep the sampler from being stopped.
            let is_due_to_stop =
                sampler.is_started() && !(self.may_record() && self.context.control.state().is_capturing());
            if !decoded.has_more || is_due_to_stop {
                return Ok(true);
            }
        }
    }
}
