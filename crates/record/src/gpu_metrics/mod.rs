//! What whole GPUs do over time. All of it happens in the launcher, so the program is not changed.

mod catalog;
mod hardware;
mod sensors;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::thread::JoinHandle;
use std::time::Duration;

use gpuscope_cuda::{Driver, MetricHost};
use gpuscope_wire::ControlPage;
use hardware::Libraries;

use crate::convert::uuid_text;
use crate::gpu_numbers::{GpuNumbers, stated_number};
use crate::recorder::Message;
use crate::{Problem, nvml};

#[derive(Clone, Debug)]
pub struct GpuMetrics {
    /// By the numbers that the report gives them; empty for all.
    pub devices: Vec<u32>,
    pub period: Duration,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    Counters = 1,
    Sensors,
}

#[derive(Clone, Copy, Debug)]
struct Gpu {
    ordinal: u32,
    number: u32,
    uuid: [u8; 16],
}

/// Samples of one GPU.
pub(crate) struct Readings {
    pub source: Source,
    pub device: u32,
    pub names: Vec<&'static str>,
    pub times: Vec<u64>,
    /// For each time, one for each name.
    pub values: Vec<f64>,
}

impl Readings {
    fn new(source: Source, gpu: Gpu, names: &[&'static str]) -> Self {
        Self { source, device: gpu.number, names: names.to_vec(), times: Vec::new(), values: Vec::new() }
    }

    fn add(&mut self, time: u64, values: impl IntoIterator<Item = f64>) {
        self.times.push(time);
        self.values.extend(values);
    }
}

/// A GPU's counters serve either sampling or the range profiler.
#[derive(Clone, Default)]
pub(crate) struct CountersInUse(Arc<RwLock<()>>);

impl CountersInUse {
    fn hold(&self) -> RwLockReadGuard<'_, ()> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The samplers let go once the run has left [`RunStage::Recording`](gpuscope_wire::RunStage::Recording).
    pub fn await_release(&self) {
        drop(self.0.write());
    }
}

struct Shared {
    control: Arc<ControlPage>,
    period: Duration,
    messages: Sender<Message>,
    counters: CountersInUse,
    stop: Arc<AtomicBool>,
}

/// It is dropped once a GPU is being sampled, or will not be.
type Ready = Option<Sender<()>>;

impl Shared {
    fn is_over(&self) -> bool {
        self.stop.load(Ordering::Acquire) || self.control.state().finished
    }

    fn send(&self, readings: Readings) {
        let _ = self.messages.send(Message::GpuSampled(readings));
    }

    fn report(&self, problem: Problem) {
        let _ = self.messages.send(Message::Problem(problem));
    }
}

/// Sampling ends when this is dropped, which waits until all that was sampled has been sent.
pub(crate) struct GpuSampler {
    control: Arc<ControlPage>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl GpuSampler {
    /// Returns once sampling is under way, or `patience` is over.
    pub fn start(
        wanted: &GpuMetrics,
        numbers: GpuNumbers,
        control: Arc<ControlPage>,
        counters: CountersInUse,
        messages: Sender<Message>,
        patience: Duration,
    ) -> Result<Self, Problem> {
        let (stop, (ready, started)) = (Arc::<AtomicBool>::default(), mpsc::channel());
        let shared = Shared { control: control.clone(), period: wanted.period, messages, counters, stop: stop.clone() };
        let devices = wanted.devices.clone();
        let work = move || match find_gpus(&devices, &numbers) {
            Ok(gpus) => sample(&shared, &gpus, ready),
            Err(cause) => shared.report(Problem::NoGpuMetrics(cause)),
        };
        let thread = std::thread::Builder::new().name("gpu-metrics".into()).spawn(work);
        let thread = thread.map_err(|cause| Problem::NoGpuMetrics(format!("no thread could start: {cause}")))?;
        let _ = started.recv_timeout(patience);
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

fn find_gpus(wanted: &[u32], numbers: &GpuNumbers) -> Result<Vec<Gpu>, String> {
    let all = || -> gpuscope_cuda::Result<Vec<Gpu>> {
        let driver = Driver::load()?;
        driver.init()?;
        let visible = std::env::var("CUDA_VISIBLE_DEVICES").ok();
        let gpu = |ordinal| {
            let (uuid, bus_location) = (driver.device_uuid(ordinal)?, driver.device_bus_location(ordinal)?);
            let number = numbers.of(uuid, Some(&bus_location), stated_number(visible.as_deref(), ordinal));
            Ok(Gpu { ordinal, number, uuid })
        };
        (0..driver.device_count()?).map(gpu).collect()
    };
    let mut gpus = all().map_err(|cause| cause.to_string())?;
    if let Some(absent) = wanted.iter().find(|number| gpus.iter().all(|gpu| gpu.number != **number)) {
        let present = Vec::from_iter(gpus.iter().map(|gpu| gpu.number.to_string())).join(", ");
        return Err(format!("there is no GPU {absent}; those in sight are {present}"));
    }
    gpus.retain(|gpu| wanted.is_empty() || wanted.contains(&gpu.number));
    Ok(gpus)
}

/// Decoding takes most of a core, so each GPU has a thread.
fn sample(shared: &Shared, gpus: &[Gpu], ready: Sender<()>) {
    let cupti = shared.control.settings().cupti.clone().or_else(MetricHost::find);
    let libraries = &cupti
        .ok_or_else(|| "there is no CUPTI from CUDA 12.6 or later; name one with --cupti".to_owned())
        .and_then(|path| Libraries::load(&path).map_err(|error| hardware::explain(&error)));
    let nvml = nvml::load().ok();
    let have_failed = Vec::from_iter(gpus.iter().map(|_| AtomicBool::new(false)));
    std::thread::scope(|scope| {
        for (gpu, has_failed) in gpus.iter().copied().zip(&have_failed) {
            let (counting, started) = mpsc::channel();
            scope.spawn(move || {
                let mut ready = Some(counting);
                let sampled = libraries.as_ref().map_err(String::clone).and_then(|libraries| {
                    hardware::sample(shared, libraries, gpu, &mut ready).map_err(|error| hardware::explain(&error))
                });
                if let Err(cause) = sampled {
                    has_failed.store(true, Ordering::Release);
                    shared.report(Problem::NoGpuCounters(cause));
                }
            });
            let _ = started.recv();
            let uuid = format!("GPU-{}", uuid_text(gpu.uuid));
            if let Some(device) = nvml.as_ref().and_then(|nvml| nvml.device_by_uuid(uuid).ok()) {
                scope.spawn(move || sensors::sample(shared, &device, gpu, !has_failed.load(Ordering::Acquire)));
            }
        }
        drop(ready);
    });
}
