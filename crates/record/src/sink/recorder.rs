//! The thread that drains the rings and is the only writer of files.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use gpuscope_format::{Result, Writer};
use gpuscope_model::LossKind;
use gpuscope_model::tables::loss;
use gpuscope_wire::{AttachedProcess, ControlPage, QueueConsumer, RingConsumer};

use super::disk::{DiskWriter, SharedReport};
use super::history::{History, HistorySnapshot, MemoryFile};
use crate::convert::host::HostCallConverter;
use crate::convert::process::ProcessConverter;
use crate::convert::recording::Recording;
use crate::message::{Notification, RecorderCommand, RecorderMessage};
use crate::system::procfs;
use crate::{HistoryOptions, Observation, Problem, RunSummary};

const DRAIN_INTERVAL: Duration = Duration::from_millis(10);
/// Together with the collector's flush interval, this gets each record into the file within a second. Writing more
/// often would only make small frames.
const WRITE_INTERVAL: Duration = Duration::from_millis(500);
/// How long processes that are still running get to flush their last records.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// The ring buffer of one process, and the converter of its records.
struct ProcessRing {
    consumer: RingConsumer,
    process: ProcessConverter,
}

/// Where the frames go.
enum Output {
    Disk(DiskWriter),
    Segment(MemoryFile),
}

impl Write for Output {
    fn write(&mut self, frame: &[u8]) -> io::Result<usize> {
        match self {
            Self::Disk(disk) => disk.write(frame),
            Self::Segment(segment) => segment.write(frame),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Disk(disk) => disk.finish(),
            Self::Segment(_) => Ok(()),
        }
    }
}

/// The state of the recorder thread.
pub struct Recorder {
    control: Arc<ControlPage>,
    recording: Recording,
    /// `None` between two files, when records only keep the names up to date.
    writer: Option<Writer<Output>>,
    history: Option<History>,
    /// The number of capture windows that were opened before the current file.
    earlier_windows: u32,
    rings: Vec<ProcessRing>,
    host: Option<HostCallConverter>,
    /// The current file's losses from [`RecorderMessage::Lost`]. The first `written_losses` of them are in the file.
    losses: Vec<LossKind>,
    written_losses: usize,
    bytes: Vec<u8>,
    next_write: Instant,
    /// The channel that gets each problem as soon as it is known.
    notifications: Sender<Notification>,
    notified_problems: usize,
}

impl Recorder {
    pub fn new(
        control: Arc<ControlPage>,
        recording: Recording,
        queue: Option<QueueConsumer>,
        history: Option<HistoryOptions>,
        notifications: Sender<Notification>,
    ) -> Self {
        Self {
            control,
            recording,
            writer: None,
            history: history.map(History::new),
            earlier_windows: 0,
            rings: Vec::new(),
            host: queue.map(HostCallConverter::new),
            losses: Vec::new(),
            written_losses: 0,
            bytes: Vec::new(),
            next_write: Instant::now(),
            notifications,
            notified_problems: 0,
        }
    }

    /// Records until the last file is closed. If writing fails before that, all recording ends, and the result is the
    /// summary of the failed file.
    pub fn run(mut self, first: Option<SharedReport>, messages: &Receiver<RecorderMessage>) -> Option<RunSummary> {
        let cause = self.record(first, messages).err()?;
        self.control.finish();
        self.recording.report(Problem::WriteFailed(cause.to_string()));
        self.notify();
        let mut summary = self.recording.summary();
        summary.loss.unclosed = true;
        Some(summary)
    }

    fn record(&mut self, first: Option<SharedReport>, messages: &Receiver<RecorderMessage>) -> Result<()> {
        first.map(|file| self.open(file)).transpose()?;
        self.begin_segment()?;
        loop {
            match self.receive(messages, DRAIN_INTERVAL) {
                Some(RecorderCommand::Open(file, _done)) => {
                    self.drain()?;
                    self.recording.restart();
                    self.losses.clear();
                    self.written_losses = 0;
                    self.earlier_windows = self.control.state().windows;
                    self.notified_problems = self.recording.problems().len();
                    self.open(file)?;
                }
                Some(RecorderCommand::Drain(_done)) => self.drain()?,
                Some(RecorderCommand::AwaitCollectors(_done)) => {
                    self.await_flushes(Some(self.control.request_flush()), messages)?;
                }
                Some(RecorderCommand::Snapshot(taken)) => {
                    self.snapshot()?.into_iter().for_each(|own| _ = taken.send(own))
                }
                Some(RecorderCommand::Close { is_last, summary }) => {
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
                let (_, now) = self.recording.zero_and_now();
                if self.history.as_ref().is_some_and(|history| history.needs_new_segment(now)) {
                    self.begin_segment()?;
                }
            }
        }
    }

    /// Begins a segment of the history, if there is one. All rows must have been written.
    fn begin_segment(&mut self) -> Result<()> {
        let Some(history) = &mut self.history else { return Ok(()) };
        self.recording.end_segment();
        self.writer = Some(Writer::new(Output::Segment(history.begin_segment(self.recording.zero_and_now().1)?))?);
        Ok(())
    }

    fn snapshot(&mut self) -> Result<Option<HistorySnapshot>> {
        self.drain()?;
        self.write_all()?;
        self.recording.end_segment();
        let names = MemoryFile::create()?;
        let open = self.rings.iter().flat_map(|ring| ring.process.open_ranges());
        let (zero, now) = self.recording.zero_and_now();
        self.recording.write_names(&mut Writer::new(names.clone())?, open, now)?;
        let snapshot =
            self.history.as_ref().map(|history| history.snapshot(names, zero, now, self.recording.utc_epoch()));
        self.begin_segment()?;
        Ok(snapshot)
    }

    /// Handles messages for this long. It returns early for a command or a profiled launch, as neither can wait.
    fn receive(&mut self, messages: &Receiver<RecorderMessage>, duration: Duration) -> Option<RecorderCommand> {
        let deadline = Instant::now() + duration;
        loop {
            match messages.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok()? {
                RecorderMessage::Command(command) => return Some(command),
                RecorderMessage::Attached(attachment) => self.attach(attachment),
                RecorderMessage::Problem(problem) => self.recording.report(problem),
                RecorderMessage::Lost(kind) => self.losses.push(kind),
                RecorderMessage::ProfiledLaunches(launches) => {
                    launches.into_iter().for_each(|launch| self.recording.add_launch(launch));
                    self.next_write = Instant::now();
                    return None;
                }
                RecorderMessage::CpuSamples(samples) => self.recording.add_samples(samples),
                RecorderMessage::PythonSamples(samples) => {
                    samples.iter().for_each(|one| observe(&self.history, || Observation::PythonSample(one.clone())));
                    samples.into_iter().for_each(|one| self.recording.add_python_sample(one))
                }
                RecorderMessage::GpuSamples(samples) => self.recording.add_gpu_metrics(samples),
                // A history has no allocations that would explain the samples.
                RecorderMessage::MemorySample(sample) if self.history.is_some() => {
                    observe(&self.history, || Observation::Memory(sample))
                }
                RecorderMessage::MemorySample(sample) => self.recording.add_memory_sample(sample),
                RecorderMessage::Paused(start, end) => self.recording.add_pause(start, end),
                RecorderMessage::SystemCall(call) => self.recording.add_system_call(call),
                RecorderMessage::Forwarded(value) => {
                    self.notify();
                    let _ = self.notifications.send(Notification::Forwarded(value));
                }
            }
        }
    }

    fn open(&mut self, file: SharedReport) -> Result<()> {
        self.writer = Some(Writer::new(Output::Disk(DiskWriter::start(file)?))?);
        self.next_write = Instant::now();
        Ok(())
    }

    fn close(&mut self, is_last: bool, messages: &Receiver<RecorderMessage>) -> Result<()> {
        let round = (!is_last).then(|| self.control.request_flush());
        if is_last {
            self.control.finish();
        }
        if self.history.is_some() {
            self.drain()?;
            self.recording.explain_if_empty(&self.control, true);
            self.notify();
            return Ok(());
        }
        if self.writer.is_none() {
            // The last records may hold problems.
            return self.drain();
        }
        // The samplers keep running, and their latest samples are still in the channel.
        self.receive(messages, if is_last { Duration::ZERO } else { 3 * DRAIN_INTERVAL });
        let late = self.await_flushes(round, messages)?;
        log::debug!("closing the report; {late} processes have not flushed their records");
        self.retire(|process| is_last || !procfs::is_running(process.pid()));
        self.rings.iter_mut().for_each(|ring| ring.process.close(round, &mut self.recording));
        self.host.iter_mut().for_each(|host| host.close(&mut self.recording));
        self.recording.explain_if_empty(&self.control, self.control.state().windows > self.earlier_windows);
        self.recording.end();
        self.notify();
        self.write_all()?;
        self.writer.take().map_or(Ok(()), |writer| writer.close().map(drop))
    }

    /// Waits for the answers to a flush request, or with `None` for the last records. Returns how many are missing.
    fn await_flushes(&mut self, round: Option<u32>, messages: &Receiver<RecorderMessage>) -> Result<usize> {
        let deadline = Instant::now() + FLUSH_TIMEOUT;
        let is_awaited =
            |ring: &ProcessRing| ring.process.owes_records(round) && procfs::is_running(ring.process.pid());
        self.drain()?;
        while self.rings.iter().any(is_awaited) && Instant::now() < deadline {
            self.receive(messages, Duration::from_millis(2));
            self.drain()?;
        }
        Ok(self.rings.iter().filter(|ring| is_awaited(ring)).count())
    }

    fn attach(&mut self, AttachedProcess { pid, name, ring }: AttachedProcess) {
        // A pid that connects again belongs to a process that has called `exec`, or to a new process that reuses it.
        self.retire(|process| process.pid() == pid);
        log::debug!("process {pid} ({}) has connected", name.as_deref().unwrap_or_default().escape_debug());
        observe(&self.history, || Observation::Attached { pid, boundary: ring.step_boundary_slot() });
        self.rings.push(ProcessRing {
            consumer: ring,
            process: ProcessConverter::new(pid, name.as_deref(), &mut self.recording),
        });
    }

    fn drain(&mut self) -> Result<()> {
        self.control.record_heartbeat();
        let has_backlog = self.history.as_ref().is_some_and(History::has_backlog);
        for ring in self.rings.iter_mut().filter(|_| !has_backlog) {
            ring.drain(&mut self.bytes, &mut self.recording, &self.history);
            self.recording.write_full_tables(self.writer.as_mut())?;
        }
        self.host.iter_mut().for_each(|host| host.drain(&mut self.recording));
        self.notify();
        self.recording.write_full_tables(self.writer.as_mut())
    }

    fn write_all(&mut self) -> Result<()> {
        self.next_write = Instant::now() + WRITE_INTERVAL;
        self.retire(|process| !procfs::is_running(process.pid()));
        for ring in &mut self.rings {
            ring.process.count_dropped(ring.consumer.take_dropped(), &mut self.recording);
            ring.process.refresh_threads(&mut self.recording);
        }
        if let Some(writer) = &mut self.writer {
            let row = |kind: &LossKind| loss::Row { kind: kind.name().to_owned(), count: 1, process: None };
            writer.write_rows(&Vec::from_iter(self.losses[self.written_losses..].iter().map(row)))?;
            self.written_losses = self.losses.len();
        }
        if self.history.is_some() {
            // A snapshot adds the ranges that are open by then.
            let (_, now) = self.recording.zero_and_now();
            self.recording.close_ranges(now);
            return self.recording.write_all(self.writer.as_mut(), std::iter::empty());
        }
        let open = self.rings.iter().flat_map(|ring| ring.process.open_ranges());
        self.recording.write_all(self.writer.as_mut(), open)
    }

    fn retire(&mut self, has_ended: impl Fn(&ProcessConverter) -> bool) {
        for mut ring in self.rings.extract_if(.., |ring| has_ended(&ring.process)) {
            ring.drain(&mut self.bytes, &mut self.recording, &self.history);
            if !procfs::is_running(ring.process.pid()) {
                observe(&self.history, || Observation::Ended { pid: ring.process.pid() });
            }
            ring.process.count_dropped(ring.consumer.take_dropped(), &mut self.recording);
            log::debug!("process {} has sent its last records", ring.process.pid());
            ring.process.finish(&mut self.recording);
        }
    }

    fn notify(&mut self) {
        for problem in &self.recording.problems()[self.notified_problems..] {
            let _ = self.notifications.send(Notification::Problem(problem.clone()));
        }
        self.notified_problems = self.recording.problems().len();
    }
}

impl ProcessRing {
    fn drain(&mut self, bytes: &mut Vec<u8>, recording: &mut Recording, history: &Option<History>) {
        self.consumer.drain_into(bytes);
        self.process.consume(bytes, recording);
        history.iter().for_each(|history| history.pass_on_records(self.process.pid(), bytes));
    }
}

/// Tells the observer of a history, if there is one.
fn observe(history: &Option<History>, observation: impl FnOnce() -> Observation) {
    if let Some(history) = history {
        history.tell_observer(observation());
    }
}
