//! Finds the processes of the program that could not be recorded.
//!
//! A process that lacks our variables never connects, so it has to be found from outside. [`ProcessWatcher`] keeps a
//! table of what each process ran, how it started and which code it loaded. [`ProcessCoverage`] decides from that
//! whether the process might have produced records.

mod events;
mod image;
pub mod inspect;
mod rules;
mod table;
pub mod watcher;

use std::time::{Duration, Instant};

use gpuscope_wire::{CaptureTrigger, ControlPage, Settings};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Problem;
use crate::launch::embedded;
use crate::launch::program::Program;
use crate::system::procfs;
use image::ProcessImage;
use rules::CoverageRules;
use watcher::ProcessWatcher;

/// Checks run often at first, for the sake of short programs, and then slow down.
const MIN_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const MAX_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// How long the processes that the program leaves behind get to exit by themselves, as its helper processes do.
const EXIT_TIMEOUT: Duration = Duration::from_millis(200);

/// Decides which processes are missing from the present file.
pub struct ProcessCoverage {
    watcher: Option<ProcessWatcher>,
    rules: CoverageRules,
    /// The time at which each process last connected.
    attached: FxHashMap<u32, u64>,
    /// The running processes that the present file has counted.
    counted: FxHashSet<u32>,
    /// Whether a watcher of the present file may have missed a process.
    has_gaps: bool,
    next_check: Instant,
    interval: Duration,
}

impl ProcessCoverage {
    pub fn new(settings: &Settings) -> Self {
        Self {
            watcher: None,
            rules: CoverageRules::new(settings),
            attached: FxHashMap::default(),
            counted: FxHashSet::default(),
            has_gaps: false,
            next_check: Instant::now() + MIN_CHECK_INTERVAL,
            interval: MIN_CHECK_INTERVAL,
        }
    }

    /// Takes the watcher of a new launch. Each launch of the program has its own.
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

    /// Forgets the processes that have ended, as a file that starts now does not lack them.
    pub fn restart(&mut self) {
        self.watcher.iter().for_each(|watcher| drop(watcher.take_snapshot()));
        self.counted.clear();
        self.has_gaps = false;
        self.next_check = Instant::now() + MIN_CHECK_INTERVAL;
    }

    pub fn has_gaps(&self) -> bool {
        self.has_gaps
    }

    /// Returns one problem for each process that is newly known to be missing.
    pub fn check(&mut self, control: &ControlPage) -> Vec<Problem> {
        self.interval = MAX_CHECK_INTERVAL.min(self.interval * 3 / 2);
        let settings = control.settings();
        if settings.has_timeline() && settings.trigger == CaptureTrigger::None && control.state().windows == 0 {
            // A process that ends during --delay would not have been recorded anyway.
            self.restart();
            return Vec::new();
        }
        self.next_check = Instant::now() + self.interval;
        let Some(snapshot) = self.watcher.as_ref().map(ProcessWatcher::take_snapshot) else {
            return Vec::new();
        };
        self.has_gaps |= snapshot.has_gaps;
        let mut problems = Vec::new();
        for image in snapshot.images {
            if !self.counted.contains(&image.pid)
                && let Some(problem) = self.check_image(&image)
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

    fn check_image(&mut self, image: &ProcessImage) -> Option<Problem> {
        let is_attached = self.attached.get(&image.pid).is_some_and(|time| *time >= image.since);
        self.rules.check_image(image, is_attached).or_else(|| {
            // This finds a process that started with our variables and has removed them itself.
            let may_use_cuda = self.rules.traces_cuda() && !is_attached && !image.has_ended;
            (may_use_cuda && procfs::uses_cuda_without(image.pid, embedded::COLLECTOR.file_name))
                .then_some(Problem::CollectorNotLoaded { pid: image.pid })
        })
    }

    /// Returns one problem for each process that the program has left running, and whose further work is not recorded.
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
