//! What the threads of the launcher send to the recorder thread, and what that thread sends back.

use std::any::Any;
use std::path::PathBuf;
use std::sync::mpsc::{self, Sender};

use gpuscope_model::LossKind;
use gpuscope_wire::AttachedProcess;

use crate::convert::launches::ProfiledLaunch;
use crate::sink::disk::SharedReport;
use crate::sink::history::HistorySnapshot;
use crate::sources::data::{CpuSampleBatch, GpuSamples, MemorySample, PythonSample, SystemCall};
use crate::{Problem, RunSummary, RunUpdate};

/// What the other threads of the launcher send to the recorder thread.
pub enum RecorderMessage {
    Attached(AttachedProcess),
    Problem(Problem),
    /// A loss that has no message of its own.
    Lost(LossKind),
    ProfiledLaunches(Vec<ProfiledLaunch>),
    CpuSamples(CpuSampleBatch),
    PythonSamples(Vec<PythonSample>),
    GpuSamples(GpuSamples),
    MemorySample(MemorySample),
    SystemCall(SystemCall),
    /// The timeline was paused from the first time to the second.
    Paused(u64, u64),
    /// A value of the caller's, which passes through the recorder so that it keeps its order among the problems.
    Forwarded(Box<dyn Any + Send>),
    Command(RecorderCommand),
}

/// A command to the recorder thread. Each is answered once it has been carried out, if only by dropping its sender.
pub enum RecorderCommand {
    /// Start another file.
    Open(SharedReport, Sender<()>),
    /// Convert all records that are in the rings.
    Drain(Sender<()>),
    /// Wait until every process that uses CUDA has followed the control page.
    AwaitCollectors(Sender<()>),
    /// Return what the history holds.
    Snapshot(Sender<HistorySnapshot>),
    /// Finish the file. After the last one, the recorder ends.
    Close { is_last: bool, summary: Sender<RunSummary> },
}

/// The owned form of an update, which other threads send to the supervising thread.
pub enum Notification {
    Problem(Problem),
    Forwarded(Box<dyn Any + Send>),
    Replaced { report: PathBuf, inputs: Vec<PathBuf> },
}

impl Notification {
    pub fn update(&self) -> RunUpdate<'_> {
        match self {
            Self::Problem(problem) => RunUpdate::Problem(problem),
            Self::Forwarded(value) => RunUpdate::Forwarded(&**value),
            Self::Replaced { report, inputs } => RunUpdate::Replaced { report, inputs },
        }
    }
}

/// A handle through which any thread of the caller adds rows and problems to a [`Run`](crate::Run)'s report.
///
/// Once writing the report has failed, all that is sent is dropped. The recorder reports that failure itself.
#[derive(Clone)]
pub struct RecorderHandle(pub(crate) Sender<RecorderMessage>);

impl RecorderHandle {
    /// Stores a problem in the report and tells the user, unless the same one has been reported before.
    pub fn report(&self, problem: impl Into<Problem>) {
        let _ = self.0.send(RecorderMessage::Problem(problem.into()));
    }

    /// Writes the rows of these launches to the file at once.
    pub fn add_launches(&self, launches: Vec<ProfiledLaunch>) {
        let _ = self.0.send(RecorderMessage::ProfiledLaunches(launches));
    }

    /// Records that the timeline was paused between these times, which are on the clock of the records.
    pub fn add_pause(&self, start: u64, end: u64) {
        let _ = self.0.send(RecorderMessage::Paused(start, end));
    }

    /// Has a value delivered as [`RunUpdate::Forwarded`], after the problems that were reported before it.
    pub fn forward(&self, value: impl Any + Send) {
        let _ = self.0.send(RecorderMessage::Forwarded(Box::new(value)));
    }

    /// Returns the records that a run with a history has kept, unless recording has failed.
    pub fn snapshot(&self) -> Option<HistorySnapshot> {
        let (snapshot, taken) = mpsc::channel();
        let _ = self.0.send(RecorderMessage::Command(RecorderCommand::Snapshot(snapshot)));
        taken.recv().ok()
    }

    /// Waits until all records that are in the rings have been converted.
    pub fn drain(&self) {
        let (done, drained) = mpsc::channel();
        let _ = self.0.send(RecorderMessage::Command(RecorderCommand::Drain(done)));
        let _ = drained.recv();
    }
}
