//! Samples the Python stacks of the program's processes. py-spy reads them from memory without stopping the processes.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use gpuscope_wire::ControlPage;
use gpuscope_wire::operators::is_compiler;
use gpuscope_wire::stacks::Frame;
use py_spy::config::LockingStrategy;
use py_spy::{Config, PythonSpy, StackTrace};
use rustc_hash::FxHashMap;

use super::data::PythonSample;
use super::sampler_thread::SamplerThread;
use crate::message::RecorderMessage;
use crate::system::procfs;
use crate::{Problem, RunOptions};

/// The search for new processes runs often at first, for the sake of short programs, and then slows down.
const MIN_SEARCH_INTERVAL: Duration = Duration::from_millis(20);
const MAX_SEARCH_INTERVAL: Duration = Duration::from_millis(500);
/// How often to try attaching to a process. An interpreter that is still starting cannot be read yet.
const MAX_ATTEMPTS: u32 = 12;
/// A read fails when the stack changes under it. This many in a row mean that the process has ended or called `exec`.
const MAX_FAILURES: u32 = 20;

/// The time between the samples that come with operators.
const HOST_WORK_PERIOD: Duration = Duration::from_millis(10);
/// Taking those samples uses at most one part in this many of a core.
const HOST_WORK_SHARE: u32 = 10;

/// What the samples are for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// A profile of all running threads of all processes, with this time between samples.
    Profile(Duration),
    /// Naming what the host does while the GPU is idle. Only processes that use CUDA are sampled, and their main threads
    /// also while they are blocked. The frames inside `torch.compile` and inside imports are left out.
    HostWork,
}

impl Mode {
    pub fn of(options: &RunOptions) -> Option<Self> {
        let names_host_work = options.collector.operators || options.collector.monitor;
        options.python_sampling_period.map(Self::Profile).or(names_host_work.then_some(Self::HostWork))
    }
}

enum PythonProcess {
    Waiting { attempts: u32 },
    Sampled { spy: Box<PythonSpy>, failures: u32 },
}

/// Starts the thread that samples. Sampling ends when the result is dropped.
pub fn start(
    mode: Mode,
    control: Arc<ControlPage>,
    messages: Sender<RecorderMessage>,
) -> Result<SamplerThread, Problem> {
    let (stop, stopped) = mpsc::channel();
    let sample = move || {
        let mut processes = FxHashMap::default();
        let mut due = Instant::now();
        let mut cost = Duration::ZERO;
        let mut next_search = due;
        let mut search_interval = MIN_SEARCH_INTERVAL;
        while stopped.recv_timeout(due.saturating_duration_since(Instant::now())) == Err(RecvTimeoutError::Timeout) {
            let period = match mode {
                Mode::Profile(period) => period,
                Mode::HostWork => HOST_WORK_PERIOD.max(HOST_WORK_SHARE * cost),
            };
            due = Instant::now().max(due + period);
            if !control.state().is_capturing() {
                continue;
            }
            if Instant::now() >= next_search {
                search(mode, &mut processes, &messages);
                next_search = Instant::now() + search_interval;
                search_interval = MAX_SEARCH_INTERVAL.min(search_interval * 5 / 4);
            }
            let began = Instant::now();
            let samples = Vec::from_iter(processes.values_mut().flat_map(|process| process.sample(mode)));
            // One sample that was preempted must not leave a long gap.
            cost = (7 * cost + began.elapsed()) / 8;
            if !samples.is_empty() {
                let _ = messages.send(RecorderMessage::PythonSamples(samples));
            }
        }
    };
    let spawned = std::thread::Builder::new().name("python".into()).spawn(sample);
    spawned
        .map(|sampler| SamplerThread::new(stop, sampler))
        .map_err(|cause| Problem::NoPythonSamples(cause.to_string()))
}

fn config() -> Config {
    Config {
        blocking: LockingStrategy::NonBlocking,
        full_filenames: true,
        collect_thread_names: false,
        ..Config::default()
    }
}

fn frame_of(frame: py_spy::Frame) -> Frame {
    Frame::Python { function: frame.name, file: frame.filename, line: frame.line.max(0) as u32 }
}

/// The id and the frames of each Python thread of a process, whether it runs or not. The main thread comes first.
pub fn stacks_of(pid: u32) -> Vec<(u32, Vec<Frame>)> {
    let spy = runs_python(pid).then(|| PythonSpy::new(pid as i32, &config()).ok()).flatten();
    let threads = spy.and_then(|mut spy| (0..MAX_FAILURES).find_map(|_| spy.get_stack_traces().ok()));
    // Before 3.11, Python does not keep the OS thread id. Those threads get ids that Linux never gives out.
    let unknown_ids = [pid].into_iter().chain(1 << 23..);
    let stack = |(thread, unknown): (StackTrace, u32)| {
        (thread.os_thread_id.map_or(unknown, |tid| tid as u32), thread.frames.into_iter().map(frame_of).collect())
    };
    threads.into_iter().flatten().rev().zip(unknown_ids).map(stack).collect()
}

fn search(mode: Mode, processes: &mut FxHashMap<u32, PythonProcess>, messages: &Sender<RecorderMessage>) {
    let running = Vec::from_iter(procfs::descendants(&[]).into_iter().map(|(pid, _)| pid));
    processes.retain(|pid, _| running.contains(pid));
    for pid in running {
        let process = processes.entry(pid).or_insert(PythonProcess::Waiting { attempts: 0 });
        let PythonProcess::Waiting { attempts: attempts @ ..MAX_ATTEMPTS } = process else { continue };
        if (mode == Mode::HostWork && !traces_cuda(pid)) || !runs_python(pid) {
            continue;
        }
        *attempts += 1;
        match PythonSpy::new(pid as i32, &config()) {
            Ok(spy) => {
                log::debug!("sampling the Python stacks of process {pid}");
                *process = PythonProcess::Sampled { spy: Box::new(spy), failures: 0 };
            }
            Err(cause) if *attempts == MAX_ATTEMPTS => {
                let _ = messages
                    .send(RecorderMessage::Problem(Problem::NoPythonSamples(format!("process {pid}: {cause}"))));
            }
            Err(_) => {}
        }
    }
}

/// Whether a process has the collector's thread, which starts with CUDA and which a forked child lacks.
fn traces_cuda(pid: u32) -> bool {
    let mut threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.any(|thread| std::fs::read(thread.path().join("comm")).is_ok_and(|name| name == b"gpuscope\n"))
}

fn runs_python(pid: u32) -> bool {
    let maps = procfs::read(&format!("/proc/{pid}/maps")).unwrap_or_default();
    let is_python = |file: &str| file.starts_with("python") || file.starts_with("libpython");
    maps.lines().any(|line| line.rsplit_once('/').is_some_and(|(_, file)| is_python(file)))
}

impl PythonProcess {
    fn sample(&mut self, mode: Mode) -> Vec<PythonSample> {
        let Self::Sampled { spy, failures } = self else { return Vec::new() };
        let time = gpuscope_wire::now();
        let Ok(threads) = spy.get_stack_traces() else {
            *failures += 1;
            if *failures >= MAX_FAILURES {
                *self = Self::Waiting { attempts: 0 };
            }
            return Vec::new();
        };
        *failures = 0;
        let sample = |thread: StackTrace| {
            let compiler = thread.frames.iter().rposition(|frame| is_compiler(&frame.filename, &frame.name));
            let import = thread.frames.iter().rposition(|frame| frame.filename.starts_with("<frozen importlib"));
            let [compiler, import] = [compiler, import].map(|depth| depth.filter(|_| mode == Mode::HostWork));
            let frames = thread.frames.into_iter().skip(compiler.max(import).unwrap_or(0)).map(frame_of);
            let pid = thread.pid as u32;
            PythonSample {
                time,
                pid,
                tid: thread.os_thread_id.map_or(pid, |tid| tid as u32),
                frames: frames.collect(),
                is_compiling: compiler > import,
            }
        };
        // Before 3.11, Python does not keep the OS thread id. Without that, only the GIL tells whether a thread runs.
        // Python lists its threads from the newest, so the main thread is the last.
        let oldest = threads.last().map(|thread| thread.thread_id);
        let runs = |thread: &StackTrace| {
            let is_main = thread.os_thread_id.map_or(Some(thread.thread_id) == oldest, |tid| tid == thread.pid as u64);
            if mode == Mode::HostWork && is_main {
                true
            } else if thread.os_thread_id.is_some() {
                thread.active
            } else {
                thread.active && thread.owns_gil
            }
        };
        threads.into_iter().filter(|thread| runs(thread) && !thread.frames.is_empty()).map(sample).collect()
    }
}
