//! Decides whether a program that makes no progress hangs, or only has nothing to do.

use std::collections::BTreeMap;

use gpuscope_record::NativeStacks;
use rustc_hash::FxHashMap;

use crate::process::MonitoredProcess;
use crate::time::readable;

/// A stall must last this many steps, and this many times as long as the longest one that the program has come out of.
const STALL_STEPS: u64 = 5;
const RESUMED_FACTOR: u64 = 2;
/// A training loop that waits for nothing on the GPU gets this many times as long, as it may be saving a checkpoint.
const HOST_FACTOR: u64 = 3;
/// A thread counts as waiting for the GPU if it is in the driver in this many looks at it.
const LOOKS: usize = 3;

/// The watch over all processes for a hang.
pub struct HangDetector {
    timeout: u64,
    /// The stalled processes of the hang that has been reported, each with its last progress.
    reported: Vec<(u32, u64)>,
    reported_at: u64,
    /// For each process, the last progress after which its threads have been looked at.
    inspected: FxHashMap<u32, u64>,
}

impl HangDetector {
    pub fn new(timeout: u64) -> Self {
        Self { timeout, reported: Vec::new(), reported_at: 0, inspected: FxHashMap::default() }
    }

    pub fn is_hung(&self) -> bool {
        !self.reported.is_empty()
    }

    /// Returns how long a reported hang has lasted, if the program has just come out of it.
    pub fn take_resumed(&mut self, processes: &BTreeMap<u32, MonitoredProcess>) -> Option<u64> {
        self.reported.retain(|(pid, _)| processes.contains_key(pid));
        // CUPTI's late records tell of progress before the hang.
        let stalls = self.reported.iter().map(|(pid, since)| {
            Some(processes[pid].last_progress)
                .filter(|progress| *progress > self.reported_at)
                .map(|progress| progress - since)
        });
        let stall = stalls.min()??;
        self.timeout = self.timeout.max(RESUMED_FACTOR * stall);
        self.reported.clear();
        Some(stall)
    }

    /// Returns a sentence for a new hang. Stalls count from `not_before` at the earliest.
    pub fn check(&mut self, processes: &BTreeMap<u32, MonitoredProcess>, now: u64, not_before: u64) -> Option<String> {
        self.inspected.retain(|pid, _| processes.contains_key(pid));
        let stall = |process: &MonitoredProcess| now.saturating_sub(process.last_progress.max(not_before));
        let timeout = self.timeout;
        let timeout = |process: &MonitoredProcess| timeout.max(STALL_STEPS * process.steps.median());
        let is_stalled = |process: &MonitoredProcess| {
            process.last_progress > 0 && !process.is_busy(now) && stall(process) >= timeout(process)
        };
        // Ranks rightly wait for one that is still at work, as when it evaluates the model alone.
        let has_busy_peer = |process: &MonitoredProcess| {
            processes.values().any(|other| {
                other.last_progress > 0
                    && !is_stalled(other)
                    && other.collectives.shares_communicator_with(&process.collectives)
            })
        };
        let stalled = processes
            .values()
            .filter(|process| self.reported.is_empty() && is_stalled(process) && !has_busy_peer(process));
        let stalled = Vec::from_iter(stalled);
        let (process, evidence) = stalled.iter().find_map(|process| {
            let is_long = stall(process) >= HOST_FACTOR * timeout(process);
            Some((process, self.evidence(process, is_long)?))
        })?;
        let is_involved = |other: &&&MonitoredProcess| {
            other.pid == process.pid || other.collectives.shares_communicator_with(&process.collectives)
        };
        self.reported_at = now;
        self.reported =
            stalled.iter().filter(is_involved).map(|process| (process.pid, process.last_progress)).collect();
        Some(format!("{} has made no progress for {}, {evidence}.", process.name(), readable(stall(process))))
    }

    fn evidence(&mut self, process: &MonitoredProcess, is_long: bool) -> Option<&'static str> {
        let mut unfinished = process.streams.first_unfinished().peekable();
        if unfinished.peek().is_some() {
            let awaits_request =
                !process.is_training && unfinished.all(|call| process.collectives.only_receives(call.correlation));
            return (!awaits_request).then_some("and its GPU has work that does not finish");
        }
        if process.collectives.is_in_call() {
            return Some("and is inside NCCL");
        }
        let is_new = self.inspected.insert(process.pid, process.last_progress) != Some(process.last_progress);
        if is_new && waits_in_driver(process) {
            return Some("and waits for its GPU");
        }
        (is_long && process.is_training && process.steps.current().is_some())
            .then_some("although it was training and its GPU is idle")
    }
}

/// Whether a file is the CUDA driver.
pub fn is_driver(file: &str) -> bool {
    file.contains("/libcuda.so")
}

/// Whether a thread that launches work stays inside the driver.
pub fn waits_in_driver(process: &MonitoredProcess) -> bool {
    let (mut stacks, mut threads) = (NativeStacks::default(), Vec::from_iter(process.cuda_threads.iter().copied()));
    for _ in 0..LOOKS {
        let inside = stacks.of(process.pid, |tid| threads.contains(&tid)).into_iter();
        threads = inside
            .filter(|stack| stack.frames.iter().any(|frame| is_driver(&frame.file)))
            .map(|stack| stack.tid)
            .collect();
    }
    !threads.is_empty()
}
