//! CPU samples and context switches of the program's processes. All of it happens in the launcher, so the program is not changed.

mod events;
mod perf;
mod remainders;
mod space;
mod tree;

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread::JoinHandle;
use std::time::Duration;

use events::{Event, What};
use gpuscope_wire::ControlPage;
use perf::Ring;
use remainders::Remainders;
use tree::Tree;

use crate::recorder::Message;
use crate::{Problem, procfs};

/// A ring holds 15 samples. Emptying it may take the program's core, so that waits for three, within these bounds.
const SAMPLES_A_ROUND: u32 = 3;
const DRAIN_INTERVAL: (Duration, Duration) = (Duration::from_millis(3), Duration::from_millis(6));
/// A ring holds about 10 ms of the samples of a fast timer.
const FAST_DRAIN_INTERVAL: Duration = Duration::from_millis(2);
/// While the symbols of a large library load, this many rounds can wait. Beyond them the kernel drops and counts.
const WAITING_ROUNDS: usize = 1000;

pub struct Frame {
    pub address: u64,
    pub module: Arc<str>,
    pub function: Option<Arc<str>>,
}

pub struct Owner {
    pub pid: u32,
    pub tid: u32,
    pub thread_name: Option<Arc<str>>,
    pub process_name: Option<Arc<str>>,
}

pub struct Sample {
    pub time: u64,
    pub cpu: u32,
    /// From the running function outwards.
    pub frames: Vec<Frame>,
}

pub struct Switch {
    pub time: u64,
    pub cpu: u32,
    pub is_in: bool,
    pub is_preempted: bool,
}

#[derive(Default)]
pub struct Samples {
    pub samples: Vec<(Owner, Sample)>,
    pub switches: Vec<(Owner, Switch)>,
    pub lost: u64,
}

pub struct Sampler {
    rounds: Receiver<Vec<Event>>,
    stop: Sender<()>,
    period: Duration,
    remainders: Remainders,
    control: Arc<ControlPage>,
}

/// Sampling ends when this is dropped, which waits until all that was sampled has been sent.
pub struct Running {
    stop: Option<Sender<()>>,
    sender: Option<JoinHandle<()>>,
}

impl Running {
    pub fn new(stop: Sender<()>, sender: JoinHandle<()>) -> Self {
        Self { stop: Some(stop), sender: Some(sender) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop = None;
        let _ = self.sender.take().map(JoinHandle::join);
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, Problem> {
    let spawned = std::thread::Builder::new().name(name.into()).spawn(work);
    spawned.map_err(|cause| Problem::NoSampling(format!("no thread could start: {cause}")))
}

impl Sampler {
    /// Samples the processes that this thread starts from now on. The thread must live until sampling ends.
    pub fn start(period: Option<Duration>, switches: bool, control: Arc<ControlPage>) -> Result<Self, Problem> {
        let open = |in_kernel_too| -> io::Result<(Vec<_>, Vec<_>)> {
            online_cpus().into_iter().map(|cpu| Ring::open(cpu, period, switches, in_kernel_too)).collect()
        };
        let (rings, timers) =
            open(true).or_else(|_| open(false)).map_err(|cause| Problem::NoSampling(explain(&cause)))?;
        let pin = perf::pin_events_to_thread().map_err(|cause| Problem::NoSampling(explain(&cause)))?;
        let ((stop, stopped), (round, rounds)) = (mpsc::channel(), mpsc::sync_channel(WAITING_ROUNDS));
        let (period, is_fast, shared) = (period.unwrap_or_default(), Arc::<AtomicBool>::default(), control.clone());
        let remainders = Remainders::new(timers.into_iter().flatten().collect(), period, is_fast.clone());
        let interval = move || match is_fast.load(Ordering::Relaxed) {
            true => FAST_DRAIN_INTERVAL,
            false => (SAMPLES_A_ROUND * period).clamp(DRAIN_INTERVAL.0, DRAIN_INTERVAL.1),
        };
        spawn("sampler", move || {
            drain(rings, interval, &shared, &stopped, &round);
            drop(pin);
        })?;
        Ok(Self { rounds, stop, period, remainders, control })
    }

    /// Hands the samples of this process and its descendants to the recorder.
    pub fn follow(self, pid: u32, messages: Sender<Message>) -> Result<Running, Problem> {
        let Self { rounds, stop, period, remainders, control } = self;
        let unwinder = spawn("unwinder", move || {
            let mut tree = Tree::new(pid, period, remainders);
            for events in rounds {
                let mut samples = Samples::default();
                events.into_iter().for_each(|event| tree.follow(event, &mut samples));
                tree.remainders.adjust(control.state().is_capturing());
                if messages.send(Message::Sampled(samples)).is_err() {
                    return;
                }
            }
        })?;
        Ok(Running::new(stop, unwinder))
    }
}

fn drain(
    mut rings: Vec<Ring>,
    interval: impl Fn() -> Duration,
    control: &ControlPage,
    stopped: &Receiver<()>,
    rounds: &SyncSender<Vec<Event>>,
) {
    let (mut bytes, mut waiting) = (Vec::new(), Vec::new());
    loop {
        let is_last = stopped.recv_timeout(interval()) != Err(RecvTimeoutError::Timeout);
        // A ring that is read early in the round may still get what is older than the newest of a later one.
        let settled = if is_last { u64::MAX } else { gpuscope_wire::now() };
        let is_capturing = control.state().is_capturing();
        for ring in &mut rings {
            ring.drain_into(&mut bytes);
            waiting.extend(
                events::parse(&bytes)
                    .filter(|event| is_capturing || !matches!(event.what, What::Sample(_) | What::Switched { .. })),
            );
        }
        waiting.sort_by_key(|event| event.time);
        let ready = Vec::from_iter(waiting.drain(..waiting.partition_point(|event| event.time < settled)));
        if !ready.is_empty() && rounds.send(ready).is_err() || is_last {
            return;
        }
    }
}

/// From a list such as `0-3,8`. Without one, as many as we may use.
fn online_cpus() -> Vec<i32> {
    let span = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    match procfs::read("/sys/devices/system/cpu/online") {
        Some(list) => list.trim().split(',').filter_map(span).flatten().collect(),
        None => (0..std::thread::available_parallelism().map_or(1, |count| count.get() as i32)).collect(),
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
