//! Samples the CPU stacks and context switches of the program's processes. This runs in the launcher, so the program is
//! not changed.

mod address_space;
mod events;
mod fast_timers;
mod perf;
mod process_tree;
mod short_threads;

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread::JoinHandle;
use std::time::Duration;

use gpuscope_wire::ControlPage;

use crate::Problem;
use crate::message::RecorderMessage;
use crate::sources::data::CpuSampleBatch;
use crate::sources::perf_ring::{PerfRing, online_cpus};
use crate::sources::sampler_thread::SamplerThread;
use crate::system::procfs;
pub(super) use address_space::{AddressSpace, BinaryCache};
pub(super) use events::StackSnapshot;
use events::{PerfEvent, PerfEventKind};
use fast_timers::FastTimers;
pub(super) use perf::REGISTERS;
use perf::open_cpu;
use process_tree::ProcessTree;

/// A ring holds 15 samples. Draining it may preempt the program, so it waits for this many, within `DRAIN_INTERVAL`.
const SAMPLES_PER_DRAIN: u32 = 3;
const DRAIN_INTERVAL: (Duration, Duration) = (Duration::from_millis(3), Duration::from_millis(6));
/// A ring holds about 10 ms of the samples of a fast timer.
const FAST_DRAIN_INTERVAL: Duration = Duration::from_millis(2);
/// The number of drained batches that can queue up while the symbols of a large library load. Beyond that, the kernel
/// drops records and counts them.
const MAX_QUEUED_BATCHES: usize = 1000;

/// CPU sampling that has been set up, and waits for the pid of the program.
pub struct CpuSampler {
    batches: Receiver<Vec<PerfEvent>>,
    stop: Sender<()>,
    period: Duration,
    control: Arc<ControlPage>,
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, Problem> {
    let spawned = std::thread::Builder::new().name(name.into()).spawn(work);
    spawned.map_err(|cause| Problem::NoSampling(format!("no thread could start: {cause}")))
}

impl CpuSampler {
    /// Samples the processes that this thread starts from now on. The thread must live until sampling ends.
    pub fn start(period: Option<Duration>, switches: bool, control: Arc<ControlPage>) -> Result<Self, Problem> {
        // Without the kernel's list, the CPUs are taken to be numbered from zero.
        let usable_cpus = || (0..std::thread::available_parallelism().map_or(1, |count| count.get() as i32)).collect();
        let cpus = online_cpus().unwrap_or_else(|_| usable_cpus());
        let open = |in_kernel_too| -> io::Result<(Vec<_>, Vec<_>)> {
            cpus.iter().map(|cpu| open_cpu(*cpu, period, switches, in_kernel_too)).collect()
        };
        let (rings, timers) =
            open(true).or_else(|_| open(false)).map_err(|cause| Problem::NoSampling(explain(&cause)))?;
        let pin = perf::pin_events_to_thread().map_err(|cause| Problem::NoSampling(explain(&cause)))?;
        log::debug!("sampling {} CPUs: period {period:?}, context switches {switches}", rings.len());
        let (stop, stopped) = mpsc::channel();
        let (batch_sender, batches) = mpsc::sync_channel(MAX_QUEUED_BATCHES);
        let period = period.unwrap_or_default();
        let shared = control.clone();
        let fast_timers = FastTimers::new(timers.into_iter().flatten().collect(), period);
        let interval = (SAMPLES_PER_DRAIN * period).clamp(DRAIN_INTERVAL.0, DRAIN_INTERVAL.1);
        spawn("sampler", move || {
            drain(rings, interval, fast_timers, &shared, &stopped, &batch_sender);
            drop(pin);
        })?;
        Ok(Self { batches, stop, period, control })
    }

    /// Hands the samples of this process and its descendants to the recorder.
    pub fn attach(self, pid: u32, messages: Sender<RecorderMessage>) -> Result<SamplerThread, Problem> {
        let Self { batches, stop, period, control } = self;
        let unwinder = spawn("unwinder", move || {
            let mut tree = ProcessTree::new(pid, period);
            for events in batches {
                let mut samples = CpuSampleBatch::default();
                events.into_iter().for_each(|event| tree.apply(event, &mut samples));
                if !control.state().is_capturing() {
                    tree.short_threads.discard_held();
                }
                if messages.send(RecorderMessage::CpuSamples(samples)).is_err() {
                    return;
                }
            }
        })?;
        Ok(SamplerThread::new(stop, unwinder))
    }
}

fn drain(
    rings: Vec<PerfRing>,
    interval: Duration,
    mut fast_timers: FastTimers,
    control: &ControlPage,
    stopped: &Receiver<()>,
    batches: &SyncSender<Vec<PerfEvent>>,
) {
    let mut bytes = Vec::new();
    let mut waiting = Vec::new();
    loop {
        let timeout = if fast_timers.is_on() { FAST_DRAIN_INTERVAL } else { interval };
        let is_last = stopped.recv_timeout(timeout) != Err(RecvTimeoutError::Timeout);
        // A ring that is drained early may still get records that are older than the newest of a later ring.
        let settled = if is_last { u64::MAX } else { gpuscope_wire::now() };
        let is_capturing = control.state().is_capturing();
        for ring in &rings {
            ring.drain_into(&mut bytes);
            waiting.extend(events::parse(&bytes).filter(|event| {
                is_capturing || !matches!(event.event_kind, PerfEventKind::Sample(_) | PerfEventKind::Switched { .. })
            }));
        }
        waiting.sort_by_key(|event| event.time);
        let ready = Vec::from_iter(waiting.drain(..waiting.partition_point(|event| event.time < settled)));
        fast_timers.adjust(&ready, is_capturing);
        if !ready.is_empty() && batches.send(ready).is_err() || is_last {
            return;
        }
    }
}

fn explain(cause: &io::Error) -> String {
    let level = procfs::read("/proc/sys/kernel/perf_event_paranoid").and_then(|level| level.trim().parse::<i32>().ok());
    match (cause.kind(), level) {
        (ErrorKind::OutOfMemory, _) => {
            "this user may lock no more memory. Raise `ulimit -l`, or kernel.perf_event_mlock_kb".into()
        }
        (ErrorKind::PermissionDenied, Some(level @ 3..)) => {
            format!("kernel.perf_event_paranoid is {level}. Run `sudo sysctl kernel.perf_event_paranoid=2`")
        }
        (ErrorKind::PermissionDenied, _) => {
            "perf_event_open is forbidden here. In Docker, start the container with `--cap-add PERFMON`".into()
        }
        _ => format!("perf_event_open failed: {cause}"),
    }
}
