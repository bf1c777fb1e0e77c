//! Finds the processes of the program that could not be recorded.
//!
//! A process that lacks our variables never gets in touch, so it has to be found from outside. [`ProcessWatcher`] keeps
//! a table of what each process ran, how it started and which code it loaded. [`Coverage`] decides from that whether
//! it might have given records.

mod events;
mod image;
mod inspect;
mod table;
mod verdict;
mod watcher;

use std::time::{Duration, Instant};

use gpuscope_wire::{CaptureTrigger, ControlPage, Settings};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Problem, Program, embedded, procfs};
use image::Image;
pub use inspect::Expected;
use verdict::Rules;
pub use watcher::ProcessWatcher;

/// Checks start often, for short programs, and then slow down.
const FIRST_CHECK: Duration = Duration::from_millis(100);
const SLOWEST_CHECK: Duration = Duration::from_secs(5);
/// How long the processes that the program leaves behind get to end by themselves, as its helpers do.
const EXIT_TIMEOUT: Duration = Duration::from_millis(200);

/// Decides which processes are missing from the present file.
pub struct Coverage {
    watcher: Option<ProcessWatcher>,
    rules: Rules,
    /// When each process last connected.
    attached: FxHashMap<u32, u64>,
    /// The running processes that the present file has counted.
    counted: FxHashSet<u32>,
    /// Whether a watcher of the present file may have missed a process.
    has_gaps: bool,
    next_check: Instant,
    interval: Duration,
}

impl Coverage {
    pub fn new(settings: &Settings) -> Self {
        let (watcher, attached, counted, has_gaps) = Default::default();
        let (rules, next_check) = (Rules::new(settings), Instant::now() + FIRST_CHECK);
        Self { watcher, rules, attached, counted, has_gaps, next_check, interval: FIRST_CHECK }
    }

    /// Each launch of the program has its own watcher.
    pub fn watch(&mut self, watcher: Option<ProcessWatcher>) {
        self.has_gaps |= watcher.is_none() && self.rules.has_sources();
        self.watcher = watcher;
    }

    pub fn note_attached(&mut self, pid: u32) {
        self.attached.insert(pid, gpuscope_wire::now());
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.next_check
    }

    /// Forgets the processes that have ended, which a file that starts now does not lack.
    pub fn restart(&mut self) {
        self.watcher.iter().for_each(|watcher| drop(watcher.take_observations()));
        (self.counted, self.has_gaps) = Default::default();
        self.next_check = Instant::now() + FIRST_CHECK;
    }

    pub fn has_gaps(&self) -> bool {
        self.has_gaps
    }

    /// One problem for each process that is newly known to be missing.
    pub fn check(&mut self, control: &ControlPage) -> Vec<Problem> {
        self.interval = SLOWEST_CHECK.min(self.interval * 3 / 2);
        let settings = control.settings();
        if settings.has_timeline() && settings.trigger == CaptureTrigger::None && control.state().windows == 0 {
            // What ends during --delay would not have been recorded anyway.
            self.restart();
            return Vec::new();
        }
        self.next_check = Instant::now() + self.interval;
        let Some(observations) = self.watcher.as_ref().map(ProcessWatcher::take_observations) else {
            return Vec::new();
        };
        self.has_gaps |= observations.has_gaps;
        let mut problems = Vec::new();
        for image in observations.images {
            if !self.counted.contains(&image.pid)
                && let Some(problem) = self.judge(&image)
            {
                self.counted.insert(image.pid);
                problems.push(problem);
            }
            if image.has_exited {
                self.counted.remove(&image.pid);
            }
        }
        problems
    }

    fn judge(&mut self, image: &Image) -> Option<Problem> {
        let is_attached = self.attached.get(&image.pid).is_some_and(|time| *time >= image.since);
        self.rules.judge(image, is_attached).or_else(|| {
            // This finds a process that started with our variables and has removed them itself.
            let may_use_cuda = self.rules.traces_cuda() && !is_attached && !image.has_ended;
            (may_use_cuda && procfs::uses_cuda_without(image.pid, embedded::COLLECTOR.file_name))
                .then_some(Problem::CollectorNotLoaded { pid: image.pid })
        })
    }

    /// One problem for each process that the program has left running, and whose further work is not recorded.
    pub fn left_running(&mut self, program: &Program) -> Vec<Problem> {
        let deadline = Instant::now() + EXIT_TIMEOUT;
        let mut left = if self.rules.has_sources() { program.processes() } else { Vec::new() };
        while !left.is_empty() && Instant::now() < deadline {
            std::thread::sleep(EXIT_TIMEOUT / 10);
            left = program.processes();
        }
        let uncounted = left.into_iter().filter(|(pid, _)| self.counted.insert(*pid));
        let problem = |(pid, name)| Problem::LeftRunning { pid, name, was_recorded: self.attached.contains_key(&pid) };
        uncounted.map(problem).collect()
    }
}
