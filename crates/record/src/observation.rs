//! What a run passes on to a caller that watches the program while it runs.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::Sender;
use std::time::Duration;

use gpuscope_wire::StepBoundarySlot;

use crate::sources::data::{MemorySample, PythonSample};

/// The options of a run that writes no file. It keeps its latest records in memory, and passes all to an observer.
#[derive(Clone, Debug)]
pub struct HistoryOptions {
    pub keep: Duration,
    /// The limit of the kept records, once they are compressed.
    pub max_bytes: u64,
    pub observer: Sender<Observation>,
}

/// One event of such a run.
pub enum Observation {
    /// A process has connected, perhaps again after `exec`.
    Attached {
        pid: u32,
        boundary: StepBoundarySlot,
    },
    /// Whole [records](gpuscope_wire::records) of a process.
    Records {
        pid: u32,
        records: QueuedRecords,
    },
    /// A process is gone, and all its records have come.
    Ended {
        pid: u32,
    },
    PythonSample(PythonSample),
    Memory(MemorySample),
    DumpRequested(DumpClient),
}

/// Records on their way to the observer. They count towards its backlog until they are dropped.
pub struct QueuedRecords {
    pub bytes: Vec<u8>,
    backlog: Arc<AtomicUsize>,
}

impl QueuedRecords {
    pub(crate) fn new(bytes: Vec<u8>, backlog: Arc<AtomicUsize>) -> Self {
        backlog.fetch_add(bytes.len(), Ordering::Relaxed);
        Self { bytes, backlog }
    }
}

impl Drop for QueuedRecords {
    fn drop(&mut self) {
        self.backlog.fetch_sub(self.bytes.len(), Ordering::Relaxed);
    }
}

/// Answers the shell that waits for a dump, with the dump's path and its account, or the reason why there is none.
pub type DumpClient = Box<dyn FnOnce(Result<(PathBuf, Vec<String>), String>) + Send>;
