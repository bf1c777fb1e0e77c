//! The monitor's main loop, which joins what the processes report to the budget, the hang detector and the outputs.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use gpuscope_model::MemoryTrace;
use gpuscope_record::{DumpClient, Observation, RecorderHandle};
use gpuscope_timeline::Families;
use gpuscope_wire::{ControlPage, now};

use crate::budget::Budget;
use crate::hang::detector::HangDetector;
use crate::hang::{HangDiagnosis, state};
use crate::output::account;
use crate::output::files::{FileRequest, FileWriter, WrittenFile};
use crate::output::prometheus::Metrics;
use crate::overhead::governor::Governor;
use crate::process::MonitoredProcess;
use crate::program::ProgramState;
use crate::steps::{JudgedStep, StepPolicy};
use crate::time::{MILLISECOND, SECOND, nanoseconds};
use crate::triggers::{Trigger, Triggers};
use crate::{MonitorOptions, MonitorUpdate, Reason};

const TICK: u64 = 20 * MILLISECOND;
/// How often costs are estimated, hangs are looked for and metrics are set, and how often the summary is written.
const REVIEW_INTERVAL: u64 = 250 * MILLISECOND;
const SUMMARY_INTERVAL: u64 = 60 * SECOND;
/// A longer time between two ticks means that the monitor was suspended.
const SUSPENDED: u64 = 2 * SECOND;
/// A tick reads records for at most this long, so that signals are still forwarded.
const MAX_RECEIVE_TIME: u64 = 100 * MILLISECOND;
/// A marker after each step, and its polling, cost about this many nanoseconds, and may take a quarter of the budget.
const STEP_MARKER_NS: f64 = 4000.0;
/// How long a failed allocation waits for a retry.
const RETRY_TIME: u64 = SECOND;
/// How long processes get to deliver CUPTI's last records.
const FLUSH_TIMEOUT: u64 = SECOND;
/// The program gets this many times the timeout of a hang to start CUDA, before the user is told that it has not.
const START_UP_FACTOR: u32 = 12;

/// The connections of a monitor to its run and its outputs.
pub struct Links<'a> {
    pub options: &'a MonitorOptions,
    pub families: &'a Families,
    pub control: Arc<ControlPage>,
    pub recorder: RecorderHandle,
    pub observations: Receiver<Observation>,
    pub files: FileWriter,
    pub metrics: Option<Metrics>,
}

/// The state of a monitor.
pub struct Watch<'a> {
    links: Links<'a>,
    program: ProgramState,
    budget: Budget,
    hangs: HangDetector,
    triggers: Triggers,
    clients: Vec<DumpClient>,
    started: u64,
    last_tick: u64,
    suspended_until: u64,
    next_review: u64,
    next_summary: u64,
    /// How long the first process may take to connect. It is `None` once one has, or the user has been told.
    start_up_limit: Option<Duration>,
}

impl<'a> Watch<'a> {
    pub fn new(links: Links<'a>, governor: Governor, started: u64) -> Self {
        Self {
            program: ProgramState::default(),
            budget: Budget::new(governor),
            hangs: HangDetector::new(nanoseconds(links.options.hang_after)),
            triggers: Triggers::new(nanoseconds(links.options.dump_interval)),
            clients: Vec::new(),
            started,
            last_tick: started,
            suspended_until: 0,
            next_review: 0,
            next_summary: started + SUMMARY_INTERVAL,
            start_up_limit: Some(START_UP_FACTOR * links.options.hang_after),
            links,
        }
    }

    /// Does all that is due. The supervising thread calls this every few milliseconds.
    pub fn advance(&mut self, update: &mut impl FnMut(MonitorUpdate)) {
        let time = now();
        if time - self.last_tick < TICK {
            return;
        }
        if time - self.last_tick > SUSPENDED {
            self.suspended_until = time;
        }
        if self.receive(time + MAX_RECEIVE_TIME) {
            for pid in Vec::from_iter(self.program.processes.keys().copied()) {
                self.follow(pid, time);
            }
            if time >= self.next_review {
                self.next_review = time + REVIEW_INTERVAL;
                self.review(time, update);
            }
        }
        if let Some(limit) = self.start_up_limit.take_if(|limit| time - self.started > nanoseconds(*limit)) {
            update(MonitorUpdate::NoProcessYet(limit));
        }
        self.budget.set_detail(&self.links.control, time);
        for client in std::mem::take(&mut self.clients) {
            self.dump_state(Reason::Request, "A dump was asked for.".to_owned(), Some(client));
        }
        let due = self.triggers.take_slow_step(now(), false).into_iter().chain(self.triggers.take_failure(now()));
        due.for_each(|trigger| self.links.files.submit(self.dump(trigger, MemoryTrace::default())));
        if time >= self.next_summary {
            self.next_summary = time + SUMMARY_INTERVAL;
            self.summary(false).into_iter().for_each(|summary| self.links.files.submit(summary));
        }
        self.links.files.take_written().for_each(|written| announce(&written, update));
        self.last_tick = now();
    }

    /// Writes the last files. `end` is the reason and the headline of a dump, if the program's end calls for one.
    pub fn finish(mut self, end: Option<(Reason, String)>, update: &mut impl FnMut(MonitorUpdate)) {
        // With a long backlog, the recorder would leave the last records in their rings.
        self.receive_backlog();
        self.links.recorder.drain();
        self.receive_backlog();
        Vec::from_iter(self.program.processes.keys().copied()).into_iter().for_each(|pid| self.end_process(pid, false));
        let last = self.triggers.take_last(end, self.program.last_launches.clone().into());
        let triggers = self.triggers.take_slow_step(now(), true).into_iter().chain(last);
        let dumps = triggers.map(|trigger| self.dump(trigger, MemoryTrace::default()));
        let files = Vec::from_iter(dumps.chain(self.summary(true)));
        self.links.files.finish(files).iter().for_each(|written| announce(written, update));
    }

    /// Takes in what has come, until a deadline. Returns whether that was all.
    fn receive(&mut self, deadline: u64) -> bool {
        while now() < deadline {
            let Ok(observation) = self.links.observations.try_recv() else { return true };
            self.observe(observation);
        }
        false
    }

    /// Takes in all that has come so far, and no more, as processes that outlive the program may never stop.
    fn receive_backlog(&mut self) {
        for observation in Vec::from_iter(self.links.observations.try_iter()) {
            self.observe(observation);
        }
    }

    fn observe(&mut self, observation: Observation) {
        let processes = &mut self.program.processes;
        match observation {
            Observation::Attached { pid, boundary } => {
                self.start_up_limit = None;
                self.end_process(pid, false);
                self.program.processes.insert(pid, MonitoredProcess::new(pid, boundary));
            }
            Observation::Records { pid, records } => {
                if let Some(process) = processes.get_mut(&pid) {
                    process.consume(&records.bytes, self.links.families);
                }
            }
            Observation::Ended { pid } => self.end_process(pid, true),
            Observation::PythonSample(sample) => {
                if let Some(process) = processes.get_mut(&sample.pid) {
                    process.add_sample(sample);
                }
            }
            Observation::Memory(sample) => {
                self.links.metrics.iter().for_each(|metrics| metrics.set_memory(&sample));
                self.program.add_memory(sample);
            }
            Observation::DumpRequested(client) => self.clients.push(client),
        }
    }

    fn end_process(&mut self, pid: u32, is_gone: bool) {
        self.follow(pid, u64::MAX);
        let Some(process) = self.program.end(pid, nanoseconds(self.links.options.keep)) else { return };
        self.links.metrics.iter_mut().for_each(|metrics| metrics.remove(pid));
        if is_gone && process.is_using_cuda {
            self.triggers.failure((Reason::Crash, account::crash(&process)), now());
        }
    }

    /// Takes a process's steps that are complete at this time, and an allocation that has failed for good. The maximum
    /// stands for the end of the process.
    fn follow(&mut self, pid: u32, time: u64) {
        let has_peers = self.program.processes.len() > 1;
        let Some(process) = self.program.processes.get_mut(&pid) else { return };
        let policy = StepPolicy {
            slow_factor: self.links.options.slow_factor,
            marker_spacing: (4.0 * STEP_MARKER_NS / self.links.options.overhead) as u64,
            is_training: process.is_training,
            started: self.started,
            suspended_until: self.suspended_until,
        };
        let steps = process.steps.advance(time, policy);
        if process.steps.take_has_new_boundary() {
            self.links.control.wake();
        }
        for judged in steps {
            self.links.metrics.iter_mut().for_each(|metrics| metrics.add_step(process, &judged));
            let JudgedStep { step, median, slow } = judged;
            let Some((added, cause)) = slow else {
                self.budget.add_step(pid, &step);
                continue;
            };
            log::debug!("step {} of process {pid} is slow, by {added} ns: {:?}", step.number, cause.sentences);
            match cause.wanted_detail {
                Some(detail) if self.triggers.is_news(&cause, added) => self.budget.governor.raise(detail, now()),
                Some(_) => {}
                // No dump has this explanation, so the next slow step needs the same detail.
                None if self.triggers.is_rate_limited(&cause, added, now()) => {}
                None => self.budget.governor.lower(cause.is_on_host),
            }
            let account = account::slow_step(process, &step, median, &cause);
            self.triggers.slow_step(cause, added, account, has_peers, now());
        }
        if let Some(failed) = process.failed_allocation.take_if(|failed| time.saturating_sub(failed.time) >= RETRY_TIME)
        {
            let account = account::out_of_memory(process, &failed, self.program.memory.values());
            self.triggers.failure((Reason::OutOfMemory, account), now());
        }
    }

    fn review(&mut self, now: u64, update: &mut impl FnMut(MonitorUpdate)) {
        let processes = &self.program.processes;
        self.budget.review(processes, now);
        if let Some(stall) = self.hangs.take_resumed(processes) {
            update(MonitorUpdate::Resumed(Duration::from_nanos(stall)));
        }
        if let Some(metrics) = &mut self.links.metrics {
            metrics.set_state(&self.budget.governor, self.hangs.is_hung());
            processes.values().for_each(|process| metrics.set_typical_step(process));
        }
        if let Some(headline) = self.hangs.check(processes, now, self.suspended_until) {
            self.dump_state(Reason::Hang, headline, None);
        }
    }

    /// Writes a dump with the state of each process.
    fn dump_state(&mut self, reason: Reason, headline: String, client: Option<DumpClient>) {
        // A forced flush loses the times of running work, so a request makes none while a process is busy.
        let is_busy = self.program.processes.values().any(|process| process.is_busy(now()));
        let round = (reason == Reason::Hang || !is_busy).then(|| self.flush());
        let tables = state::take(self.program.processes.values(), round);
        let mut account = vec![headline];
        account.extend(HangDiagnosis::of_state(&tables).iter().flat_map(account::hang));
        if reason == Reason::Request {
            account.extend(self.summary_sentences());
        }
        self.links.files.submit(FileRequest { client, ..self.dump((reason, account), tables) });
    }

    /// Makes the processes deliver all that CUPTI holds, and returns the number of that request.
    fn flush(&mut self) -> u32 {
        let (round, deadline) = (self.links.control.request_flush(), now() + FLUSH_TIMEOUT);
        let is_awaited = |process: &MonitoredProcess| process.is_using_cuda && process.flushed_round != round;
        while now() < deadline && self.program.processes.values().any(is_awaited) {
            std::thread::sleep(Duration::from_millis(10));
            self.receive(deadline);
        }
        round
    }

    fn dump(&self, (reason, account): Trigger, mut tables: MemoryTrace) -> FileRequest {
        self.links.metrics.iter().for_each(|metrics| metrics.count_dump(reason));
        self.program.add_step_times(&mut tables);
        let timeline = self.links.recorder.snapshot().map(|snapshot| (snapshot, self.program.untraced()));
        FileRequest { reason, account, tables, timeline, client: None, is_announced: true }
    }

    fn summary_sentences(&self) -> Vec<String> {
        self.program.describe_loops().chain(account::overhead(&self.budget.governor)).collect()
    }

    /// The summary, unless there is nothing to say.
    fn summary(&self, is_announced: bool) -> Option<FileRequest> {
        let account = Some(self.summary_sentences()).filter(|account| !account.is_empty())?;
        let mut tables = MemoryTrace::default();
        self.program.add_step_times(&mut tables);
        Some(FileRequest { reason: Reason::Summary, account, tables, timeline: None, client: None, is_announced })
    }
}

fn announce(WrittenFile { account, file }: &WrittenFile, update: &mut impl FnMut(MonitorUpdate)) {
    update(MonitorUpdate::Written { account, file: file.as_deref().map_err(String::as_str) });
}
