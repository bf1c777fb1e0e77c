//! Tracks the program's processes, from perf events or, where those are forbidden, from scans of `/proc`.

use std::sync::Arc;
use std::time::Duration;

use gpuscope_wire::now;
use rustc_hash::{FxHashMap, FxHashSet};

use super::events::{ProcessEvent, ProcessEventKind, ProcessEvents, thread_time};
use super::image::{ProcessImage, StartState};
use super::inspect;
use super::inspect::{ExpectedVariables, ProcessStatus};
use crate::launch::signals;
use crate::system::procfs;

/// How soon and for how long a process is inspected again when it was still in its `exec`.
const RETRY_INTERVAL: Duration = Duration::from_millis(1);
const RETRY_TIMEOUT_NS: u64 = 1_000_000_000;
const MIN_SCAN_INTERVAL: Duration = Duration::from_millis(5);
const MAX_SCAN_INTERVAL: Duration = Duration::from_millis(250);
/// Within the limits above, scans take one part in this many of a core.
const SCAN_SHARE: u32 = 50;
/// With more new ids than this between two scans, they are not looked up one by one.
const MAX_NEW_IDS: u32 = 256;

/// The program's processes at one time, and those that have ended since the last snapshot.
pub struct ProcessSnapshot {
    /// The images that have ended since the last snapshot come first, and then those that are running.
    pub images: Vec<ProcessImage>,
    /// Whether a process may have come and gone unseen.
    pub has_gaps: bool,
}

struct TrackedProcess {
    image: ProcessImage,
    /// The number of threads. It is zero once the kernel has stopped reporting on the process.
    threads: u32,
    /// The address layout that the last scan found.
    layout: [u64; 2],
}

/// The running processes, and the images that have ended and have not been checked yet.
pub struct ProcessTable {
    pub events: Option<Arc<ProcessEvents>>,
    /// Events that are held back, as earlier ones may still come from another CPU.
    waiting: Vec<ProcessEvent>,
    expected: ExpectedVariables,
    has_root: bool,
    running: FxHashMap<u32, TrackedProcess>,
    ended: Vec<ProcessImage>,
    has_gaps: bool,
    /// The processes of the machine at the last scan.
    scanned: FxHashSet<u32>,
    last_id: Option<u32>,
}

impl ProcessTable {
    /// Creates the table. The next process that this thread starts must be the program.
    pub fn new(expected: ExpectedVariables) -> Self {
        let events = ProcessEvents::open().ok().map(Arc::new);
        let scanned = if events.is_some() { FxHashSet::default() } else { procfs::process_ids().collect() };
        log::debug!(
            "finding the program's processes {}",
            if events.is_some() { "with perf events" } else { "in /proc" }
        );
        Self {
            events,
            waiting: Vec::new(),
            expected,
            has_root: false,
            running: FxHashMap::default(),
            ended: Vec::new(),
            has_gaps: false,
            scanned,
            last_id: inspect::last_id(),
        }
    }

    /// Adds the launched process if there are no perf events, as scans would miss a program that ends at once.
    pub fn set_root(&mut self, pid: u32) {
        if self.events.is_none() {
            self.add(ProcessImage {
                start: StartState::Without(Vec::new()),
                ..ProcessImage::new(pid, String::new(), 0, false)
            });
            self.has_root = true;
        }
    }

    /// Applies new events, or scans `/proc`. Returns how long the next call can wait if no event comes.
    pub fn update(&mut self) -> Option<Duration> {
        let Some(events) = &self.events else {
            let used = thread_time();
            if self.has_root {
                self.scan();
            }
            return Some(((thread_time() - used) * SCAN_SHARE).clamp(MIN_SCAN_INTERVAL, MAX_SCAN_INTERVAL));
        };
        let began = now();
        let mut waiting = std::mem::take(&mut self.waiting);
        events.drain_into(&mut waiting);
        waiting.sort_by_key(|event| event.time);
        self.waiting = waiting.split_off(waiting.partition_point(|event| event.time < began));
        waiting.into_iter().for_each(|event| self.apply(event));
        let mut is_pending = false;
        for TrackedProcess { image, .. } in self.running.values_mut() {
            if image.start == StartState::Unknown && !image.is_fork && began < image.since + RETRY_TIMEOUT_NS {
                image.start = inspect::start_of(image.pid, &self.expected);
                is_pending |= image.start == StartState::Unknown;
            }
        }
        let has_more = !self.waiting.is_empty() || self.events.is_none();
        if has_more { Some(Duration::ZERO) } else { is_pending.then_some(RETRY_INTERVAL) }
    }

    pub fn take_snapshot(&mut self) -> ProcessSnapshot {
        self.update();
        for pid in Vec::from_iter(self.running.keys().copied()) {
            match self.running.get_mut(&pid) {
                Some(TrackedProcess { image, .. }) if self.events.is_none() => add_mapped_files(image),
                Some(TrackedProcess { threads: 0, .. }) if !procfs::is_running(pid) => self.exit(pid),
                Some(TrackedProcess { threads: 0, image, .. }) => {
                    ProcessStatus::read(pid).into_iter().for_each(|status| image.name = status.name);
                }
                _ => {}
            }
        }
        let running = self.running.values().map(|process| process.image.clone());
        ProcessSnapshot {
            images: self.ended.drain(..).chain(running).collect(),
            has_gaps: std::mem::take(&mut self.has_gaps),
        }
    }

    fn apply(&mut self, ProcessEvent { time, pid, kind }: ProcessEvent) {
        match (kind, self.running.get_mut(&pid)) {
            (ProcessEventKind::Lost, _) => {
                // The counts of threads are wrong from here on, so scans take over.
                log::debug!("process events were lost, so /proc is scanned from here on");
                self.events = None;
                self.has_gaps = true;
                self.running.values_mut().for_each(|process| process.image.has_all_files = false);
            }
            (ProcessEventKind::Forked { parent }, process) if parent == pid => {
                process.into_iter().for_each(|own| own.threads += 1)
            }
            (ProcessEventKind::Forked { parent }, _) if parent == std::process::id() && !self.has_root => {
                self.has_root = true;
                // The empty name marks the launched process before its first `exec`.
                self.add(ProcessImage { is_fork: true, ..ProcessImage::new(pid, String::new(), time, true) });
            }
            (ProcessEventKind::Forked { parent }, _) => {
                let image = self.running.get(&parent).map(|parent| parent.image.fork(pid, time));
                image.into_iter().for_each(|image| self.add(image));
            }
            (_, None) => {}
            (ProcessEventKind::Executed { name }, Some(process)) => {
                let is_launch = process.image.is_fork && process.image.name.is_empty();
                let start = if is_launch { StartState::Without(Vec::new()) } else { StartState::Unknown };
                self.exec(ProcessImage { start, ..ProcessImage::new(pid, name, time, true) });
            }
            (ProcessEventKind::Mapped { path }, Some(process)) => process.image.add_file(&path, time),
            (ProcessEventKind::ThreadEnded, Some(TrackedProcess { threads: threads @ 2.., .. })) => *threads -= 1,
            (ProcessEventKind::ThreadEnded, Some(_)) => {
                match ProcessStatus::read(pid).filter(|status| !status.is_exiting) {
                    // The kernel reports the `exec` of a setuid program as an exit.
                    Some(status) => {
                        self.exec(ProcessImage {
                            start: StartState::Uninspectable,
                            ..ProcessImage::new(pid, status.name, time, false)
                        });
                        self.running.entry(pid).and_modify(|process| process.threads = 0);
                    }
                    None => self.exit(pid),
                }
            }
        }
    }

    fn scan(&mut self) {
        let last_id = inspect::last_id();
        let all = FxHashSet::from_iter(procfs::process_ids());
        self.has_gaps |= match (std::mem::replace(&mut self.last_id, last_id), last_id) {
            (Some(old), Some(new)) if new.wrapping_sub(old) <= MAX_NEW_IDS => (old + 1..=new)
                .any(|id| !self.running.contains_key(&id) && ProcessStatus::read(id).is_none_or(|new| new.is_exiting)),
            _ => true,
        };
        let new = all.difference(&self.scanned).filter(|pid| !self.running.contains_key(pid));
        let mut new: Vec<_> = new.filter_map(|pid| Some((*pid, ProcessStatus::read(*pid)?))).collect();
        // Parents come before their children.
        new.sort_by_key(|(pid, _)| *pid);
        self.scanned = all;
        for (pid, status) in new {
            let is_orphan = || {
                status.parent == std::process::id() && !signals::is_sentinel(pid) && !procfs::helpers().contains(&pid)
            };
            match self.running.get(&status.parent).map(|parent| (parent.image.fork(pid, now()), parent.layout)) {
                Some((image, layout)) => drop(self.running.insert(pid, TrackedProcess { image, threads: 1, layout })),
                None if is_orphan() => {
                    self.add(ProcessImage { is_fork: true, ..ProcessImage::new(pid, status.name, 0, false) })
                }
                None => {}
            }
        }
        Vec::from_iter(self.running.keys().copied()).into_iter().for_each(|pid| self.rescan(pid));
    }

    fn rescan(&mut self, pid: u32) {
        let Some(process) = self.running.get_mut(&pid) else { return };
        let status = ProcessStatus::read(pid).filter(|status| !status.is_exiting || procfs::is_running(pid));
        let Some(status) = status else {
            // The process may have loaded anything since the last scan.
            self.has_gaps |= process.image.start != StartState::Without(Vec::new());
            return self.exit(pid);
        };
        if !status.is_fork && !status.is_exiting && status.layout != process.layout {
            // The time of the `exec` is unknown, and the process may have connected before this scan.
            let since = if process.image.is_fork { 0 } else { process.image.since };
            self.exec(ProcessImage::new(pid, status.name, since, false));
        }
        let Some(TrackedProcess { image, layout, .. }) = self.running.get_mut(&pid) else { return };
        *layout = status.layout;
        if image.start == StartState::Unknown && !image.is_fork {
            image.start = inspect::start_of(pid, &self.expected);
            add_mapped_files(image);
        } else if image.start != StartState::Without(Vec::new()) {
            add_mapped_files(image);
        }
    }

    fn add(&mut self, image: ProcessImage) {
        self.running.insert(image.pid, TrackedProcess { image, threads: 1, layout: [0; 2] });
    }

    fn exec(&mut self, image: ProcessImage) {
        // What a child does between `fork` and `exec` is of no interest.
        let old = self.running.remove(&image.pid).filter(|old| !old.image.is_fork);
        self.ended.extend(old.map(|old| ProcessImage { has_ended: true, ..old.image }));
        self.add(image);
    }

    fn exit(&mut self, pid: u32) {
        let old = self.running.remove(&pid);
        self.ended.extend(old.map(|old| ProcessImage { has_ended: true, has_exited: true, ..old.image }));
    }
}

fn add_mapped_files(image: &mut ProcessImage) {
    let time = now();
    let collector_loaded = image.collector_loaded;
    inspect::files_of(image.pid).iter().for_each(|path| image.add_file(path, time));
    if image.is_fork {
        // Its parent may have loaded the collector just before the `fork`.
        image.collector_loaded = collector_loaded;
    }
}
