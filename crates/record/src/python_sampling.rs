//! The Python stacks of the program's processes, which py-spy reads from their memory without stopping them.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use gpuscope_wire::ControlPage;
use gpuscope_wire::stacks::Frame;
use py_spy::config::LockingStrategy;
use py_spy::{Config, PythonSpy, StackTrace};
use rustc_hash::FxHashMap;

use crate::recorder::Message;
use crate::sampling::Running;
use crate::{Problem, procfs};

/// Searches for new processes start often, for short programs, and then slow down.
const FIRST_SEARCH: Duration = Duration::from_millis(20);
const SLOWEST_SEARCH: Duration = Duration::from_millis(500);
/// An interpreter that is still starting cannot be read yet.
const MOST_ATTEMPTS: u32 = 12;
/// A read fails when the stack changes under it. This many in a row mean that the process has ended or called `exec`.
const MOST_FAILURES: u32 = 20;

pub struct PythonSample {
    pub time: u64,
    pub pid: u32,
    pub tid: u32,
    pub frames: Vec<Frame>,
}

enum Target {
    Waiting { attempts: u32 },
    Sampled { spy: Box<PythonSpy>, failures: u32 },
}

pub fn start(period: Duration, control: Arc<ControlPage>, messages: Sender<Message>) -> Result<Running, Problem> {
    let (stop, stopped) = mpsc::channel();
    let sample = move || {
        let (mut targets, mut due) = (FxHashMap::default(), Instant::now());
        let (mut next_search, mut search_interval) = (due, FIRST_SEARCH);
        while stopped.recv_timeout(due.saturating_duration_since(Instant::now())) == Err(RecvTimeoutError::Timeout) {
            due = Instant::now().max(due + period);
            if !control.state().is_capturing() {
                continue;
            }
            if Instant::now() >= next_search {
                search(&mut targets, &messages);
                (next_search, search_interval) =
                    (Instant::now() + search_interval, SLOWEST_SEARCH.min(search_interval * 5 / 4));
            }
            let _ = messages.send(Message::PythonSampled(targets.values_mut().flat_map(Target::sample).collect()));
        }
    };
    let spawned = std::thread::Builder::new().name("python".into()).spawn(sample);
    spawned.map(|sampler| Running::new(stop, sampler)).map_err(|cause| Problem::NoPythonSamples(cause.to_string()))
}

fn search(targets: &mut FxHashMap<u32, Target>, messages: &Sender<Message>) {
    let running = Vec::from_iter(procfs::descendants(&[]).into_iter().map(|(pid, _)| pid));
    targets.retain(|pid, _| running.contains(pid));
    let config = Config {
        blocking: LockingStrategy::NonBlocking,
        full_filenames: true,
        collect_thread_names: false,
        ..Config::default()
    };
    for pid in running {
        let target = targets.entry(pid).or_insert(Target::Waiting { attempts: 0 });
        let Target::Waiting { attempts: attempts @ ..MOST_ATTEMPTS } = target else { continue };
        if !runs_python(pid) {
            continue;
        }
        *attempts += 1;
        match PythonSpy::new(pid as i32, &config) {
            Ok(spy) => *target = Target::Sampled { spy: Box::new(spy), failures: 0 },
            Err(cause) if *attempts == MOST_ATTEMPTS => {
                let _ = messages.send(Message::Problem(Problem::NoPythonSamples(format!("process {pid}: {cause}"))));
            }
            Err(_) => {}
        }
    }
}

fn runs_python(pid: u32) -> bool {
    let maps = procfs::read(&format!("/proc/{pid}/maps")).unwrap_or_default();
    let is_python = |file: &str| file.starts_with("python") || file.starts_with("libpython");
    maps.lines().any(|line| line.rsplit_once('/').is_some_and(|(_, file)| is_python(file)))
}

impl Target {
    fn sample(&mut self) -> Vec<PythonSample> {
        let Self::Sampled { spy, failures } = self else { return Vec::new() };
        let time = gpuscope_wire::now();
        let Ok(threads) = spy.get_stack_traces() else {
            *failures += 1;
            if *failures >= MOST_FAILURES {
                *self = Self::Waiting { attempts: 0 };
            }
            return Vec::new();
        };
        *failures = 0;
        let sample = |thread: StackTrace| {
            let frames = thread.frames.into_iter().map(|frame| Frame::Python {
                function: frame.name,
                file: frame.filename,
                line: frame.line.max(0) as u32,
            });
            let pid = thread.pid as u32;
            PythonSample { time, pid, tid: thread.os_thread_id.map_or(pid, |tid| tid as u32), frames: frames.collect() }
        };
        // Before 3.11 Python does not keep the system's id, without which only the GIL tells that a thread runs.
        let runs = |thread: &StackTrace| {
            if thread.os_thread_id.is_some() { thread.active } else { thread.active && thread.owns_gil }
        };
        threads.into_iter().filter(|thread| runs(thread) && !thread.frames.is_empty()).map(sample).collect()
    }
}
