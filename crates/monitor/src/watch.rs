//! Joins what the processes report to the governor, the hang detector and the outputs.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use gpuscope_model::codes::RANK_PROPERTY;
use gpuscope_model::tables::{property, step_time};
use gpuscope_model::{MemoryTrace, ProcessId};
use gpuscope_record::{DumpClient, MemorySample, NativeStacks, Observation, RecorderHandle};
use gpuscope_timeline::Families;
use gpuscope_wire::{ControlPage, now};

use crate::hang::detector::HangDetector;
use crate::hang::{HangDiagnosis, state};
use crate::output::account;
use crate::output::files::{FileRequest, FileWriter, WrittenFile};
use crate::output::prometheus::Metrics;
use crate::overhead::cost::Costs;
use crate::overhead::governor::{Governor, Workload};
use crate::overhead::measurement::StepTimes;
use crate::process::{MonitoredProcess, traced_spans};
use crate::steps::{JudgedStep, StepPolicy};
use crate::time::{MILLISECOND, SECOND};
use crate::triggers::DumpRate;
use crate::{MonitorOptions, MonitorUpdate, Reason};

const TICK: u64 = 20 * MILLISECOND;
/// How often costs are estimated and metrics are set, and how often the summary is written.
const REVIEW_INTERVAL: u64 = 250 * MILLISECOND;
const SUMMARY_INTERVAL: u64 = 60 * SECOND;
/// A longer time between two ticks means that the monitor was suspended.
const SUSPENDED: u64 = 2 * SECOND;
/// Costs hold once a process has run its loop this long, or has been busy this long without one.
const SETTLED: (u64, u64) = (SECOND / 2, 5 * SECOND);
/// A marker after each step, and its polling, cost about this many nanoseconds, and may take a quarter of the budget.
const STEP_MARKER_NS: f64 = 4000.0;
/// How long a failed allocation waits for a retry, and a process's death for that of the whole program.
const GRACE: u64 = SECOND;
/// How long processes get to deliver CUPTI's last records.
const FLUSH_TIMEOUT: u64 = SECOND;
/// The summary keeps this many processes that have ended.
const MAX_ENDED: usize = 64;
const MAX_LAST_LAUNCHES: usize = 8;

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
    processes: BTreeMap<u32, MonitoredProcess>,
    step_times: BTreeMap<u32, StepTimes>,
    ended: VecDeque<EndedProcess>,
    /// A sentence for each of the processes that have ended last.
    last_launches: VecDeque<String>,
    governor: Governor,
    workload: Workload,
    prefers_wait: bool,
    hangs: HangDetector,
    rate: DumpRate,
    /// The first and the latest sample of each GPU's memory.
    memory: BTreeMap<u32, [MemorySample; 2]>,
    /// The spans in which the kernels of processes that have ended were traced.
    traced_of_ended: Vec<Range<u64>>,
    /// The dump that waits for what follows a process's death, with when it is due.
    deferred: Option<(u64, Reason, Vec<String>)>,
    slow: Option<SlowStep>,
    clients: Vec<DumpClient>,
    refused: Vec<WrittenFile>,
    started: u64,
    last_tick: u64,
    suspended_until: u64,
    next_review: u64,
    next_summary: u64,
}

/// A slow step whose dump waits for the same step of the other ranks.
struct SlowStep {
    due: u64,
    signature: String,
    added: u64,
    is_waiting: bool,
    account: Vec<String>,
}

/// What the summary keeps of a process that has ended.
struct EndedProcess {
    sentences: Vec<String>,
    step_times: Vec<step_time::Row>,
}

impl<'a> Watch<'a> {
    pub fn new(links: Links<'a>, governor: Governor, started: u64) -> Self {
        let nanoseconds = |duration: Duration| duration.as_nanos().try_into().unwrap_or(u64::MAX / 8);
        Self {
            processes: BTreeMap::new(),
            step_times: BTreeMap::new(),
            ended: VecDeque::new(),
            last_launches: VecDeque::new(),
            workload: Workload::default(),
            prefers_wait: false,
            hangs: HangDetector::new(nanoseconds(links.options.hang_after)),
            rate: DumpRate::new(nanoseconds(links.options.dump_interval)),
            memory: BTreeMap::new(),
            traced_of_ended: Vec::new(),
            governor,
            deferred: None,
            slow: None,
            clients: Vec::new(),
            refused: Vec::new(),
            started,
            last_tick: started,
            suspended_until: 0,
            next_review: 0,
            next_summary: started + SUMMARY_INTERVAL,
            links,
        }
    }

    /// Does all that is due. The supervising thread calls this every few milliseconds.
    pub fn advance(&mut self, update: &mut impl FnMut(MonitorUpdate)) {
        let now = now();
        if now - self.last_tick < TICK {
            return;
        }
        if now - self.last_tick > SUSPENDED {
            self.suspended_until = now;
        }
        self.receive();
        for pid in Vec::from_iter(self.processes.keys().copied()) {
            self.follow_steps(pid, now);
            self.check_allocation(pid, now);
        }
        if now >= self.next_review {
            self.next_review = now + REVIEW_INTERVAL;
            self.review(now);
            self.hangs
                .take_resumed(&self.processes)
                .into_iter()
                .for_each(|stall| update(MonitorUpdate::Resumed(Duration::from_nanos(stall))));
            if let Some(headline) = self.hangs.check(&self.processes, now, self.suspended_until) {
                self.dump_state(Reason::Hang, headline, None);
            }
        }
        self.set_detail(now);
        for client in std::mem::take(&mut self.clients) {
            self.dump_state(Reason::Request, "A dump was asked for.".to_owned(), Some(client));
        }
        self.dump_slow_step(now);
        if let Some((_, reason, account)) = self.deferred.take_if(|(due, ..)| now >= *due) {
            self.dump(reason, account);
        }
        if now >= self.next_summary {
            self.next_summary = now + SUMMARY_INTERVAL;
            self.summary(false).and_then(|summary| self.links.files.submit(summary));
        }
        std::mem::take(&mut self.refused)
            .into_iter()
            .chain(self.links.files.take_written())
            .for_each(|written| announce(&written, update));
        self.last_tick = gpuscope_wire::now();
    }

    /// Writes the last files. `end` is the reason and the headline of a dump, if the program's end calls for one.
    pub fn finish(mut self, end: Option<(Reason, String)>, update: &mut impl FnMut(MonitorUpdate)) {
        self.links.recorder.drain();
        self.receive();
        let pids = Vec::from_iter(self.processes.keys().copied());
        pids.iter().for_each(|pid| self.follow_steps(*pid, u64::MAX));
        self.dump_slow_step(u64::MAX);
        pids.into_iter().for_each(|pid| self.end_process(pid, false));
        let last_launches = Vec::from(std::mem::take(&mut self.last_launches));
        let last = match (self.deferred.take(), end) {
            (Some((_, Reason::OutOfMemory, account)), _) => Some((Reason::OutOfMemory, account)),
            (deferred, Some((reason, headline))) => {
                Some((reason, [vec![headline], deferred.map_or(last_launches, |(_, _, account)| account)].concat()))
            }
            (deferred, None) => deferred.map(|(_, reason, account)| (reason, account)),
        };
        let dump = last.map(|(reason, account)| self.request(reason, account, MemoryTrace::default(), None));
        let summary = self.summary(true);
        let written = self.links.files.finish(dump.into_iter().chain(summary));
        self.refused.iter().chain(&written).for_each(|written| announce(written, update));
    }

    fn receive(&mut self) {
        while let Ok(observation) = self.links.observations.try_recv() {
            match observation {
                Observation::Attached { pid, boundary } => {
                    self.end_process(pid, false);
                    self.processes.insert(pid, MonitoredProcess::new(pid, boundary));
                }
                Observation::Records { pid, bytes } => self
                    .processes
                    .get_mut(&pid)
                    .into_iter()
                    .for_each(|process| process.consume(&bytes, self.links.families)),
                Observation::Ended { pid } => self.end_process(pid, true),
                Observation::PythonSample(sample) => self
                    .processes
                    .get_mut(&sample.pid)
                    .into_iter()
                    .zip([sample])
                    .for_each(|(process, sample)| process.add_sample(sample)),
                Observation::Memory(sample) => {
                    self.links.metrics.iter().for_each(|metrics| metrics.set_memory(&sample));
                    let samples = self.memory.entry(sample.device).or_insert_with(|| [sample.clone(), sample.clone()]);
                    samples[1] = sample;
                }
                Observation::DumpRequested(client) => self.clients.push(client),
            }
        }
    }

    fn end_process(&mut self, pid: u32, is_gone: bool) {
        self.follow_steps(pid, u64::MAX);
        self.check_allocation(pid, u64::MAX);
        let Some(process) = self.processes.remove(&pid) else { return };
        self.step_times.remove(&pid);
        self.links.metrics.iter_mut().for_each(|metrics| metrics.remove(pid));
        // One process's death often takes the others with it, and the first is the one that matters.
        if is_gone && process.is_using_cuda && self.deferred.is_none() && self.rate.admit("crash", 1, now()) {
            let headline = format!("{} ended without running its exit handlers.", process.name());
            self.deferred = Some((
                now() + GRACE,
                Reason::Crash,
                [headline].into_iter().chain(account::last_launch(&process)).collect(),
            ));
        }
        let oldest = now().saturating_sub(2 * self.links.options.keep.as_nanos() as u64 + SECOND);
        self.traced_of_ended.extend(process.traced.iter().map(|span| span.start..span.end.min(now() + 2 * GRACE)));
        self.traced_of_ended.retain(|span| span.end > oldest);
        self.last_launches.extend(account::last_launch(&process));
        (self.last_launches.len() > MAX_LAST_LAUNCHES).then(|| self.last_launches.pop_front());
        let sentences = account::loops(&process);
        if !sentences.is_empty() {
            self.ended.push_back(EndedProcess { sentences, step_times: account::step_times(&process).collect() });
            (self.ended.len() > MAX_ENDED).then(|| self.ended.pop_front());
        }
    }

    /// Takes the steps of a process that are complete by now. With the maximum for `now`, those are all that have ended.
    fn follow_steps(&mut self, pid: u32, now: u64) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let policy = StepPolicy {
            slow_factor: self.links.options.slow_factor,
            marker_spacing: (4.0 * STEP_MARKER_NS / self.links.options.overhead) as u64,
            prefers_wait: self.prefers_wait,
            is_training: process.is_training,
            started: self.started,
            suspended_until: self.suspended_until,
        };
        let steps = if now == u64::MAX {
            process.steps.complete_steps(now, policy)
        } else {
            process.steps.advance(now, policy)
        };
        process.steps.take_has_new_boundary().then(|| self.links.control.wake());
        for judged in steps {
            self.links.metrics.iter_mut().for_each(|metrics| metrics.add_step(&self.processes[&pid], &judged));
            self.judge(pid, judged);
        }
    }

    fn judge(&mut self, pid: u32, JudgedStep { step, median, slow }: JudgedStep) {
        let Some((added, cause)) = slow else { return self.step_times.entry(pid).or_default().add(&step) };
        log::debug!("step {} of process {pid} is slow, by {added} ns: {:?}", step.number, cause.sentences);
        match cause.wanted_detail {
            Some(detail) if self.rate.is_news(&cause.signature, added) => self.governor.raise(detail, now()),
            Some(_) => {}
            None => self.governor.lower(),
        }
        let account = account::slow_step(&self.processes[&pid], &step, median, &cause);
        let due = now() + if self.processes.len() > 1 { GRACE } else { 0 };
        // The ranks that wait for a slow one are slow too, and one dump has them all.
        let is_better = |other: &SlowStep| other.is_waiting && !cause.is_waiting;
        if self.slow.as_ref().is_none_or(is_better) && self.rate.is_news(&cause.signature, added) {
            let due = self.slow.as_ref().map_or(due, |other| other.due);
            self.slow =
                Some(SlowStep { due, signature: cause.signature, added, is_waiting: cause.is_waiting, account });
        }
        self.dump_slow_step(now());
    }

    fn dump_slow_step(&mut self, now: u64) {
        if let Some(slow) = self.slow.take_if(|slow| now >= slow.due)
            && self.rate.admit(&slow.signature, slow.added, gpuscope_wire::now())
        {
            self.dump(Reason::SlowStep, slow.account);
        }
    }

    fn check_allocation(&mut self, pid: u32, now: u64) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let Some(failed) = process.failed_allocation.take_if(|failed| now.saturating_sub(failed.time) >= GRACE) else {
            return;
        };
        let account = account::out_of_memory(process, &failed, self.memory.values());
        let now = gpuscope_wire::now();
        if self.deferred.as_ref().is_none_or(|(_, reason, _)| *reason != Reason::OutOfMemory)
            && self.rate.admit("out of memory", 1, now)
        {
            self.deferred = Some((now + GRACE, Reason::OutOfMemory, account));
        }
    }

    /// Estimates the costs of the busy processes, and sets the metrics that follow no event.
    fn review(&mut self, now: u64) {
        let busy = Vec::from_iter(self.processes.values().filter(|process| process.is_busy(now)));
        let costs_of = |process: &&MonitoredProcess| {
            let estimate = process.meter.costs(process.steps.ends_with_wait())?;
            Some(self.step_times.get(&process.pid).map_or(estimate, |times| times.correct(estimate, now)))
        };
        let is_settled = |process: &&MonitoredProcess| {
            let has_loop = !process.steps.is_searching(now) && process.steps.time_in_loop() >= SETTLED.0;
            has_loop || process.meter.active_time >= SETTLED.1
        };
        let measured = Vec::from_iter(busy.iter().filter(|process| costs_of(process).is_some()));
        self.workload = Workload {
            costs: busy.iter().filter_map(costs_of).reduce(Costs::max),
            is_settled: measured.iter().all(|process| is_settled(process)),
            is_searching: busy.iter().any(|process| process.steps.is_searching(now)),
            step_time: busy.iter().map(|process| process.steps.median()).max().unwrap_or(0),
        };
        self.prefers_wait = self.workload.costs.is_some_and(|costs| self.governor.are_calls_too_costly(&costs));
        if let Some(metrics) = &mut self.links.metrics {
            metrics.set_state(&self.governor, self.hangs.is_hung());
            for process in busy {
                process
                    .steps
                    .current()
                    .and_then(|record| record.baseline.most_detailed())
                    .into_iter()
                    .for_each(|step| metrics.set_typical_step(process, step));
            }
        }
    }

    fn set_detail(&mut self, now: u64) {
        let (before, detail) = (self.governor.detail, self.governor.advance(now, self.workload));
        if detail != before {
            log::debug!("the detail is now {detail:?}, with {:?}", self.workload.costs);
            self.links.control.set_detail(detail);
        }
    }

    /// Writes a dump with the state of each process.
    fn dump_state(&mut self, reason: Reason, headline: String, client: Option<DumpClient>) {
        let is_stalled = |process: &MonitoredProcess| process.last_progress > 0 && !process.is_busy(now());
        // A forced flush loses the times of the work that is still running, so it must not reach a busy process.
        let round = (reason == Reason::Hang || !self.processes.values().any(|process| process.is_busy(now())))
            .then(|| self.flush());
        let (mut tables, mut stacks) = (MemoryTrace::default(), NativeStacks::default());
        for process in self.processes.values() {
            match is_stalled(process) {
                true => state::add_stalled(&mut tables, process, round == Some(process.flushed_round), &mut stacks),
                false => state::add_collectives(&mut tables, process),
            }
            let rank = |rank: u32| property::Row {
                name: RANK_PROPERTY.to_owned(),
                value: rank.to_string(),
                process: Some(ProcessId::local(process.pid)),
            };
            tables.push_rows(&Vec::from_iter(process.stated_rank.map(rank)));
        }
        let state = HangDiagnosis::of_state(&tables).map(|diagnosis| account::hang(&diagnosis)).unwrap_or_default();
        let request = self.request(reason, [vec![headline], state].concat(), tables, client);
        self.refused.extend(self.links.files.submit(request));
    }

    /// Makes the processes deliver all that CUPTI holds, and returns the number of that request.
    fn flush(&mut self) -> u32 {
        let (round, deadline) = (self.links.control.request_flush(), now() + FLUSH_TIMEOUT);
        while now() < deadline
            && self.processes.values().any(|process| process.is_using_cuda && process.flushed_round != round)
        {
            std::thread::sleep(Duration::from_millis(10));
            self.receive();
        }
        round
    }

    fn dump(&mut self, reason: Reason, account: Vec<String>) {
        let request = self.request(reason, account, MemoryTrace::default(), None);
        self.refused.extend(self.links.files.submit(request));
    }

    fn request(
        &self,
        reason: Reason,
        mut account: Vec<String>,
        mut tables: MemoryTrace,
        client: Option<DumpClient>,
    ) -> FileRequest {
        self.links.metrics.iter().for_each(|metrics| metrics.count_dump(reason));
        if reason == Reason::Request {
            account.extend(self.summary_sentences());
        }
        self.add_step_times(&mut tables);
        let traced = self
            .processes
            .values()
            .flat_map(|process| process.traced.iter())
            .chain(self.traced_of_ended.iter().cloned());
        let timeline = self.links.recorder.snapshot().map(|snapshot| (snapshot, traced_spans::gaps(traced)));
        FileRequest { reason, account, tables, timeline, client, is_announced: true }
    }

    fn summary_sentences(&self) -> Vec<String> {
        let ended = self.ended.iter().flat_map(|process| process.sentences.iter().cloned());
        ended.chain(self.processes.values().flat_map(account::loops)).chain(account::overhead(&self.governor)).collect()
    }

    fn add_step_times(&self, tables: &mut MemoryTrace) {
        self.ended.iter().for_each(|process| tables.push_rows(&process.step_times));
        self.processes.values().for_each(|process| tables.push_rows(&Vec::from_iter(account::step_times(process))));
    }

    /// The summary, unless there is nothing to say.
    fn summary(&self, is_announced: bool) -> Option<FileRequest> {
        let (account, mut tables) =
            (Some(self.summary_sentences()).filter(|account| !account.is_empty())?, MemoryTrace::default());
        self.add_step_times(&mut tables);
        Some(FileRequest { reason: Reason::Summary, account, tables, timeline: None, client: None, is_announced })
    }
}

fn announce(WrittenFile { account, file }: &WrittenFile, update: &mut impl FnMut(MonitorUpdate)) {
    update(MonitorUpdate::Written { account, file: file.as_deref().map_err(String::as_str) });
}
