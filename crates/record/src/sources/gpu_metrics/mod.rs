//! Samples the metrics of whole GPUs over time. This runs in the launcher, so the program is not changed.

mod catalog;
pub mod context;
mod pm_sampling;
mod sensors;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use gpuscope_cuda::{Driver, MetricHost, cupti_advice_for_this_machine};
use gpuscope_wire::ControlPage;

use crate::message::RecorderMessage;
use crate::system::gpu_numbers::{GpuNumbers, visible_number};
use crate::system::nvml;
use crate::{GpuMetricsOptions, POLL_INTERVAL, Problem, SampledDevices};
use context::{PmSamplingLock, SampledGpu, SamplerContext};
use pm_sampling::CuptiApis;
use sensors::SensorDevice;

/// The threads that sample GPU metrics. Dropping this ends them, and waits until all samples have been sent.
pub struct GpuSampler {
    control: Arc<ControlPage>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl GpuSampler {
    /// Returns once sampling is under way, or once `timeout` has passed.
    pub fn start(
        wanted: &GpuMetricsOptions,
        numbers: GpuNumbers,
        control: Arc<ControlPage>,
        counters: PmSamplingLock,
        messages: Sender<RecorderMessage>,
        timeout: Duration,
    ) -> Result<Self, Problem> {
        let stop = Arc::<AtomicBool>::default();
        let (ready, started) = mpsc::channel();
        let GpuMetricsOptions { devices, period } = wanted.clone();
        let context = SamplerContext { control: control.clone(), period, messages, counters, stop: stop.clone() };
        let work = move || match find_gpus(&devices, &numbers) {
            // A program that has only one GPU to choose from is sampled from its first kernel on.
            Ok(gpus) => {
                sample(&context, &gpus, (devices == SampledDevices::Used && gpus.len() > 1).then_some(&numbers), ready)
            }
            Err(cause) => context.report(Problem::NoGpuMetrics(cause)),
        };
        let thread = std::thread::Builder::new().name("gpu-metrics".into()).spawn(work);
        let thread = thread.map_err(|cause| Problem::NoGpuMetrics(format!("no thread could start: {cause}")))?;
        let _ = started.recv_timeout(timeout);
        Ok(Self { control, stop, thread: Some(thread) })
    }
}

impl Drop for GpuSampler {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Release);
        self.control.wake();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn find_gpus(wanted: &SampledDevices, numbers: &GpuNumbers) -> Result<Vec<SampledGpu>, String> {
    let all = || -> gpuscope_cuda::Result<Vec<SampledGpu>> {
        let driver = Driver::load()?;
        driver.init()?;
        let visible = std::env::var("CUDA_VISIBLE_DEVICES").ok();
        let gpu = |ordinal| {
            let uuid = driver.device_uuid(ordinal)?;
            let bus_location = driver.device_bus_location(ordinal)?;
            let number = numbers.of(uuid, Some(&bus_location), visible_number(visible.as_deref(), ordinal));
            Ok(SampledGpu { ordinal, number, uuid })
        };
        (0..driver.device_count()?).map(gpu).collect()
    };
    let mut gpus = all().map_err(|cause| cause.to_string())?;
    let SampledDevices::Numbers(wanted) = wanted else { return Ok(gpus) };
    if let Some(absent) = wanted.iter().find(|number| gpus.iter().all(|gpu| gpu.number != **number)) {
        let present = Vec::from_iter(gpus.iter().map(|gpu| gpu.number.to_string())).join(", ");
        return Err(format!("there is no GPU {absent}; the visible GPUs are {present}"));
    }
    gpus.retain(|gpu| wanted.contains(&gpu.number));
    Ok(gpus)
}

/// Samples each GPU on a thread of its own, as decoding takes most of a core. With `only_used`, a GPU is left alone
/// until the program uses it.
fn sample(context: &SamplerContext, gpus: &[SampledGpu], only_used: Option<&GpuNumbers>, ready: Sender<()>) {
    let cupti = context.control.settings().cupti.clone().or_else(MetricHost::find);
    log::debug!("sampling the metrics of {} GPUs every {:?}, with CUPTI {cupti:?}", gpus.len(), context.period);
    let apis = &cupti
        .ok_or_else(|| {
            let advice = cupti_advice_for_this_machine();
            format!("there is no CUPTI from CUDA 12.6 or later. To get one, {advice}, or name one with --cupti")
        })
        .and_then(|path| CuptiApis::load(&path).map_err(|error| pm_sampling::explain(&error)));
    let nvml = nvml::load().ok();
    let have_failed = Vec::from_iter(gpus.iter().map(|_| AtomicBool::new(false)));
    let mut waiting = Vec::from_iter(gpus.iter().copied().zip(&have_failed));
    let mut ready = Some(ready);
    std::thread::scope(|scope| {
        while !waiting.is_empty() && (ready.is_some() || !context.is_over()) {
            let is_due = |(gpu, _): &mut (SampledGpu, _)| only_used.is_none_or(|numbers| numbers.is_used(gpu.number));
            for (gpu, has_failed) in waiting.extract_if(.., is_due) {
                let (counting, started) = mpsc::channel();
                scope.spawn(move || {
                    let mut ready = Some(counting);
                    let sampling = apis.as_ref().map_err(String::clone).and_then(|apis| {
                        pm_sampling::sample(context, apis, gpu, &mut ready)
                            .map_err(|error| pm_sampling::explain(&error))
                    });
                    if let Err(cause) = sampling {
                        has_failed.store(true, Ordering::Release);
                        context.report(Problem::NoGpuCounters(cause));
                    }
                });
                let _ = started.recv();
                if let Some(device) = nvml.as_ref().and_then(|nvml| SensorDevice::find(nvml, gpu)) {
                    scope.spawn(move || sensors::sample(context, &device, gpu, !has_failed.load(Ordering::Acquire)));
                }
            }
            ready = None;
            std::thread::sleep(POLL_INTERVAL);
        }
    });
}
