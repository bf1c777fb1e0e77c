//! The thread that drains the rings and is the only writer of files.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use gpuscope_format::{Result, Writer};
use gpuscope_model::LossKind;
use gpuscope_model::tables::loss;
use gpuscope_wire::{AttachedProcess, ControlPage, QueueConsumer, RingConsumer};

use crate::convert::{HostCalls, Process, ProfiledLaunch, Recording};
use crate::counters::Progress;
use crate::gpu_metrics::Readings;
use crate::output::{Disk, SharedReport};
use crate::python_sampling::PythonSample;
use crate::sampling::Samples;
use crate::system_calls::SystemCall;
use crate::{Problem, Summary, Update, procfs};

const DRAIN_INTERVAL: Duration = Duration::from_millis(10);
/// With the collector's own interval this keeps the one-second promise. More often would only make small frames.
const WRITE_INTERVAL: Duration = Duration::from_millis(500);
/// How long processes that are still running get to hand over their last records.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(5);

pub enum Message {
    Attached(AttachedProcess),
    Problem(Problem),
    /// A loss that has no message of its own.
    Lost(LossKind),
    Profiled(Vec<ProfiledLaunch>),
    Sampled(Samples),
    PythonSampled(Vec<PythonSample>),
    GpuSampled(Readings),
    Called(SystemCall),
    /// The timeline was paused from one time to the other.
    Paused(u64, u64),
    /// It passes through here to keep its place among the problems.
    Progress(Progress),
    Order(Order),
}

/// Each is answered, if only by dropping its sender, once it has been carried out.
pub enum Order {
    /// Start another file.
    Open(SharedReport, Sender<()>),
    /// Take in all that has been handed over.
    Drain(Sender<()>),
    /// Finish the file. After the last one, the recorder ends.
    Close { is_last: bool, summary: Sender<Summary> },
}

/// What the user is to hear.
pub enum Alert {
    Problem(Problem),
    Progress(Progress),
    Replaced { report: PathBuf, inputs: Vec<PathBuf> },
}

impl Alert {
    pub fn update(&self) -> Update<'_> {
        match self {
            Self::Problem(problem) => Update::Problem(problem),
            Self::Progress(progress) => Update::Progress(progress),
            Self::Replaced { report, inputs } => Update::Replaced { report, inputs },
        }
    }
}

struct Source {
    ring: RingConsumer,
    process: Process,
}

pub struct Recorder {
    control: Arc<ControlPage>,
    recording: Recording,
    /// Between two files, records only keep the names up to date.
    writer: Option<Writer<Disk>>,
    /// The capture windows that had been opened before the present file.
    earlier_windows: u32,
    sources: Vec<Source>,
    host: Option<HostCalls>,
    /// The present file's [`Message::Lost`], and how many of them it has been given.
    losses: Vec<LossKind>,
    written_losses: usize,
    bytes: Vec<u8>,
    next_write: Instant,
    /// Where problems go as soon as they are known.
    alerts: Sender<Alert>,
    alerted: usize,
}

impl Recorder {
    pub fn new(
        control: Arc<ControlPage>,
        recording: Recording,
        queue: Option<QueueConsumer>,
        alerts: Sender<Alert>,
    ) -> Self {
        let (writer, earlier_windows, sources, losses, written_losses, bytes, alerted) = Default::default();
        let (host, next_write) = (queue.map(HostCalls::new), Instant::now());
        Self {
            control,
            recording,
            writer,
            earlier_windows,
            sources,
            host,
            losses,
            written_losses,
            bytes,
            next_write,
            alerts,
            alerted,
        }
    }

    /// Records until its last order. If a file fails before that, all recording ends, and this is what it holds.
    pub fn run(mut self, first: Option<SharedReport>, messages: &Receiver<Message>) -> Option<Summary> {
        let cause = self.record(first, messages).err()?;
        self.control.finish();
        self.recording.report(Problem::WriteFailed(cause.to_string()));
        self.alert();
        let mut summary = self.recording.summary();
        summary.loss.unclosed = true;
        Some(summary)
    }

    fn record(&mut self, first: Option<SharedReport>, messages: &Receiver<Message>) -> Result<()> {
        first.map(|file| self.open(file)).transpose()?;
        loop {
            match self.receive(messages, DRAIN_INTERVAL) {
                Some(Order::Open(file, _done)) => {
                    self.drain()?;
                    self.recording.restart();
                    (self.losses, self.written_losses) = Default::default();
                    (self.earlier_windows, self.alerted) =
                        (self.control.state().windows, self.recording.problems().len());
                    self.open(file)?;
                }
                Some(Order::Drain(_done)) => self.drain()?,
                Some(Order::Close { is_last, summary }) => {
                    self.close(is_last, messages)?;
                    let mut finished = self.recording.summary();
                    self.losses.iter().for_each(|kind| finished.loss.add(*kind, 1));
                    let _ = summary.send(finished);
                    if is_last {
                        return Ok(());
                    }
                }
                None => {}
            }
            self.drain()?;
            if Instant::now() >= self.next_write {
                self.write_all()?;
            }
        }
    }

    /// Takes messages for this long, or until an order or a launch comes, which cannot wait.
    fn receive(&mut self, messages: &Receiver<Message>, duration: Duration) -> Option<Order> {
        let deadline = Instant::now() + duration;
        loop {
            match messages.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok()? {
                Message::Order(order) => return Some(order),
                Message::Attached(attachment) => self.attach(attachment),
                Message::Problem(problem) => self.recording.report(problem),
                Message::Lost(kind) => self.losses.push(kind),
                Message::Profiled(launches) => {
                    launches.into_iter().for_each(|launch| self.recording.add_launch(launch));
                    self.next_write = Instant::now();
                    return None;
                }
                Message::Sampled(samples) => self.recording.add_samples(samples),
                Message::PythonSampled(samples) => {
                    samples.into_iter().for_each(|one| self.recording.add_python_sample(one))
                }
                Message::GpuSampled(readings) => self.recording.add_gpu_metrics(readings),
                Message::Paused(start, end) => self.recording.add_pause(start, end),
                Message::Called(call) => self.recording.add_system_call(call),
                Message::Progress(progress) => {
                    self.alert();
                    let _ = self.alerts.send(Alert::Progress(progress));
                }
            }
        }
    }

    fn open(&mut self, file: SharedReport) -> Result<()> {
        self.writer = Some(Writer::new(Disk::start(file)?)?);
        self.next_write = Instant::now();
        Ok(())
    }

    fn close(&mut self, is_last: bool, messages: &Receiver<Message>) -> Result<()> {
        let round = (!is_last).then(|| self.control.request_flush());
        if is_last {
            self.control.finish();
        }
        if self.writer.is_none() {
            return Ok(());
        }
        let deadline = Instant::now() + HANDOVER_PATIENCE;
        let is_awaited =
            |source: &Source| source.process.owes_records(round) && procfs::is_running(source.process.pid());
        // The samplers run on, and what they have seen is still on its way.
        self.receive(messages, if is_last { Duration::ZERO } else { 3 * DRAIN_INTERVAL });
        self.drain()?;
        while self.sources.iter().any(is_awaited) && Instant::now() < deadline {
            self.receive(messages, Duration::from_millis(2));
            self.drain()?;
        }
        self.retire(|process| is_last || !procfs::is_running(process.pid()));
        self.sources.iter_mut().for_each(|source| source.process.close(round, &mut self.recording));
        self.host.iter_mut().for_each(|host| host.close(&mut self.recording));
        self.recording.explain_if_empty(&self.control, self.control.state().windows > self.earlier_windows);
        self.recording.end();
        self.alert();
        self.write_all()?;
        self.writer.take().map_or(Ok(()), |writer| Ok(writer.close()?.finish()?))
    }

    fn attach(&mut self, AttachedProcess { pid, name, ring }: AttachedProcess) {
        // The same pid again is a process that has called `exec`, or a new one under an old number.
        self.retire(|process| process.pid() == pid);
        self.sources.push(Source { ring, process: Process::new(pid, name.as_deref(), &mut self.recording) });
    }

    fn drain(&mut self) -> Result<()> {
        self.control.record_heartbeat();
        for source in &mut self.sources {
            source.drain(&mut self.bytes, &mut self.recording);
            self.recording.write_full_tables(self.writer.as_mut())?;
        }
        self.host.iter_mut().for_each(|host| host.drain(&mut self.recording));
        self.alert();
        self.recording.write_full_tables(self.writer.as_mut())
    }

    fn write_all(&mut self) -> Result<()> {
        self.next_write = Instant::now() + WRITE_INTERVAL;
        self.retire(|process| !procfs::is_running(process.pid()));
        for source in &mut self.sources {
            source.process.count_dropped(source.ring.take_dropped(), &mut self.recording);
            source.process.refresh_threads(&mut self.recording);
        }
        if let Some(writer) = &mut self.writer {
            let row = |kind: &LossKind| loss::Row { kind: kind.name().to_owned(), count: 1, process: None };
            writer.write_rows(&Vec::from_iter(self.losses[self.written_losses..].iter().map(row)))?;
            self.written_losses = self.losses.len();
        }
        let open = self.sources.iter().flat_map(|source| source.process.open_ranges());
        self.recording.write_all(self.writer.as_mut(), open)
    }

    fn retire(&mut self, has_ended: impl Fn(&Process) -> bool) {
        for mut source in self.sources.extract_if(.., |source| has_ended(&source.process)) {
            source.drain(&mut self.bytes, &mut self.recording);
            source.process.count_dropped(source.ring.take_dropped(), &mut self.recording);
            source.process.finish(&mut self.recording);
        }
    }

    fn alert(&mut self) {
        for problem in &self.recording.problems()[self.alerted..] {
            let _ = self.alerts.send(Alert::Problem(problem.clone()));
        }
        self.alerted = self.recording.problems().len();
    }
}

impl Source {
    fn drain(&mut self, bytes: &mut Vec<u8>, recording: &mut Recording) {
        self.ring.drain_into(bytes);
        self.process.consume(bytes, recording);
    }
}
