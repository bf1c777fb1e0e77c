//! One GPU's counters, sampled and decoded for as long as the run records.

use std::time::{Duration, SystemTime};

use gpuscope_cuda::{CounterApi, Cupti, MetricConfig, MetricHost, PmSampler, SamplingApi, SamplingInterval};
use gpuscope_wire::RunStage;

use super::catalog::Selection;
use super::{Gpu, Readings, Ready, Shared, Source};
use crate::Problem;

const DRAIN_INTERVAL: Duration = Duration::from_millis(50);
/// The GPU's buffer holds a second of samples of this size, within limits.
const SAMPLE_BYTES: usize = 25_000;
const BUFFER_BYTES: (usize, usize) = (64 << 20, 1 << 30);
/// The first sample after a start may claim to have begun long before it.
const MOST_PERIODS: u32 = 20;

pub struct Libraries {
    host: MetricHost,
    counters: CounterApi,
    sampling: SamplingApi,
}

impl Libraries {
    /// CUDA must have started.
    pub fn load(path: &std::path::Path) -> gpuscope_cuda::Result<Self> {
        let cupti = Box::leak(Box::new(Cupti::load(path)?));
        let (counters, sampling) = (CounterApi::new(cupti)?, SamplingApi::new(cupti)?);
        Ok(Self { host: MetricHost::new(Cupti::load(path)?)?, counters, sampling })
    }
}

pub fn explain(error: &gpuscope_cuda::Error) -> String {
    match error {
        _ if error.is_forbidden() => {
            format!("this user may not read hardware counters (ERR_NVGPUCTRPERM). {}", crate::doctor::PERMISSION_FIX)
        }
        _ if error.is_busy() => {
            "another tool holds the counters. End that profiler, or pause DCGM with `dcgmi profile --pause`".to_owned()
        }
        _ => error.to_string(),
    }
}

struct Sampled<'a> {
    shared: &'a Shared,
    api: &'a SamplingApi,
    gpu: Gpu,
    interval: SamplingInterval,
    names: Vec<&'static str>,
    configuration: MetricConfig<'a>,
}

pub fn sample(shared: &Shared, libraries: &Libraries, gpu: Gpu, ready: &mut Ready) -> gpuscope_cuda::Result<()> {
    let (api, chip_name) = (&libraries.sampling, libraries.counters.chip_name(gpu.ordinal)?);
    let chip = libraries.host.sampled_chip(&chip_name, api.availability(gpu.ordinal)?)?;
    let interval = match chip_name.starts_with("TU") || chip_name == "GA100" {
        // Their system clock runs at a little over 1 GHz.
        true => SamplingInterval::Cycles(shared.period.as_nanos() as u64),
        false => SamplingInterval::Time(shared.period),
    };
    let prepare = |chosen: Selection| {
        let configuration = chip.configure(&chosen.counters)?;
        let sampled = Sampled { shared, api, gpu, interval, names: chosen.names, configuration };
        sampled.claim()?.switch(true).map(|()| (sampled, chosen.unavailable))
    };
    let all = Selection::for_chip(&chip);
    let (mut sampled, unavailable) = prepare(all.clone()).or_else(|_| prepare(all.without_nvlink()))?;
    if !unavailable.is_empty() {
        shared.report(Problem::GpuMetricsUnavailable { chip: chip_name, names: unavailable.join(", ") });
    }
    while !shared.is_over() {
        let (wakeups, _in_use) = (shared.control.wakeups(), shared.counters.hold());
        if sampled.may_record() {
            sampled.follow_windows(ready)?;
        } else {
            drop((_in_use, ready.take()));
            shared.control.wait(wakeups, DRAIN_INTERVAL);
        }
    }
    Ok(())
}

impl<'a> Sampled<'a> {
    fn claim(&self) -> gpuscope_cuda::Result<PmSampler<'a>> {
        let bytes = (SAMPLE_BYTES as f64 / self.shared.period.as_secs_f64()) as usize;
        let bytes = bytes.clamp(BUFFER_BYTES.0, BUFFER_BYTES.1).next_multiple_of(1 << 20);
        PmSampler::new(self.api, self.gpu.ordinal, &self.configuration, self.interval, bytes)
    }

    /// Whether a window is open or could open at any moment. Otherwise the counters are left to others.
    fn may_record(&self) -> bool {
        let control = &self.shared.control;
        control.state().stage == RunStage::Recording && !control.windows_used_up() && !self.shared.is_over()
    }

    /// Returns when the counters are to be given up, or claimed afresh after a loss.
    fn follow_windows(&mut self, ready: &mut Ready) -> gpuscope_cuda::Result<()> {
        let (mut sampler, control) = (self.claim()?, &self.shared.control);
        loop {
            let (wakeups, goes_on, was_started) = (control.wakeups(), self.may_record(), sampler.is_started());
            sampler.switch(goes_on && control.state().is_capturing())?;
            ready.take();
            if was_started && !self.drain(&mut sampler)? || !goes_on {
                return Ok(());
            }
            control.wait(wakeups, DRAIN_INTERVAL);
        }
    }

    /// Returns false if samples were lost.
    fn drain(&mut self, sampler: &mut PmSampler) -> gpuscope_cuda::Result<bool> {
        let longest = (self.shared.period * MOST_PERIODS).as_nanos() as u64;
        loop {
            let decoded = sampler.decode()?;
            let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
            let ahead = since_1970.wrapping_sub(gpuscope_wire::now());
            let mut readings = Readings::new(Source::Counters, self.gpu, &self.names);
            for (index, span) in decoded.spans.iter().enumerate() {
                if (1..=longest).contains(&span.end.wrapping_sub(span.start)) {
                    readings.add(span.start.wrapping_sub(ahead), self.configuration.evaluate(sampler.counts(), index)?);
                }
            }
            self.shared.send(readings);
            if decoded.has_overflowed {
                self.shared.report(Problem::GpuMetricsLost { device: self.gpu.number });
                return Ok(false);
            }
            // Samples that come faster than they are decoded must not keep the sampler from being stopped.
            let is_due_to_stop =
                sampler.is_started() && !(self.may_record() && self.shared.control.state().is_capturing());
            if !decoded.has_more || is_due_to_stop {
                return Ok(true);
            }
        }
    }
}
