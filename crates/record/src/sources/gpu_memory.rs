//! Samples what NVML counts as in use on each GPU that the program has a context on, and by which processes.

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use gpuscope_wire::{ControlPage, now};
use nvml_wrapper::Device;
use nvml_wrapper::enums::device::UsedGpuMemory;

use super::data::MemorySample;
use crate::message::RecorderMessage;
use crate::system::gpu_numbers::{GpuNumbers, uuid_text};
use crate::system::nvml;

const INTERVAL: Duration = Duration::from_millis(20);
/// NVML takes a lock of the driver, so the pause between two samples is at least this many times as long as one.
const PAUSE_FACTOR: u32 = 50;
/// Outside capture windows, and for a monitor, a sample is taken this rarely.
const IDLE_INTERVAL: Duration = Duration::from_secs(1);

/// Starts a thread that samples until the run is over. Nothing waits for it, as NVML never answers when a GPU hangs.
pub fn start(gpus: GpuNumbers, control: Arc<ControlPage>, messages: Sender<RecorderMessage>) {
    let work = move || {
        let nvml = std::cell::LazyCell::new(|| nvml::load().ok());
        // A sample that has waited for the program's own call to the driver says nothing of what a sample costs.
        let (mut last_sampled, mut least_cost) = (Instant::now(), Duration::MAX);
        while !control.state().finished {
            let is_frequent = control.state().holders > 0 && !control.settings().monitor;
            let is_due = is_frequent || last_sampled.elapsed() > IDLE_INTERVAL;
            let mut pause = Duration::ZERO;
            for (uuid, number) in gpus.used_gpus().into_iter().filter(|_| is_due) {
                let Some(nvml) = nvml.as_ref() else { return };
                last_sampled = Instant::now();
                let sample = nvml::device_of(nvml, &uuid_text(uuid)).and_then(|gpu| sample(&gpu, number));
                sample.map(|sample| messages.send(RecorderMessage::MemorySample(sample)));
                least_cost = least_cost.min(last_sampled.elapsed());
                pause += PAUSE_FACTOR * least_cost;
            }
            std::thread::sleep(pause.clamp(INTERVAL, IDLE_INTERVAL));
        }
    };
    let _ = std::thread::Builder::new().name("gpu-memory".into()).spawn(work);
}

fn sample(gpu: &Device, device: u32) -> Option<MemorySample> {
    let start = now();
    let whole = gpu.memory_info().ok()?;
    let processes = gpu.running_compute_processes().unwrap_or_default().into_iter();
    let processes = processes.filter_map(|process| match process.used_gpu_memory {
        UsedGpuMemory::Used(bytes) => Some((process.pid, bytes)),
        UsedGpuMemory::Unavailable => None,
    });
    Some(MemorySample { device, start, used: whole.used, free: whole.free, processes: processes.collect(), end: now() })
}
