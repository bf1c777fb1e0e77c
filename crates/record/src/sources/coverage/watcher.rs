//! The thread that inspects each new process at once, as it may be gone a millisecond later.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, mpsc};

use gpuscope_wire::Settings;

use super::events;
use super::inspect::ExpectedVariables;
use super::rules::CoverageRules;
use super::table::{ProcessSnapshot, ProcessTable};
use crate::system::mutex::lock;

/// Follows the processes of one launch until it is dropped.
pub struct ProcessWatcher {
    table: Arc<Mutex<ProcessTable>>,
    /// The thread ends when this socket closes.
    _stop: UnixStream,
}

impl ProcessWatcher {
    /// Starts watching. The next process that this thread starts must be the program.
    ///
    /// Returns `None` if no source needs a library in the processes, or if no thread can start.
    pub fn start(expected: ExpectedVariables, settings: &Settings) -> Option<Self> {
        CoverageRules::new(settings).has_sources().then(|| Self::spawn(expected).ok())?
    }

    fn spawn(expected: ExpectedVariables) -> io::Result<Self> {
        let (stop, stopped) = UnixStream::pair()?;
        let (table_sender, table_receiver) = mpsc::channel::<Arc<Mutex<ProcessTable>>>();
        std::thread::Builder::new().name("processes".into()).spawn(move || {
            events::ask_for_low_latency();
            let Ok(table) = table_receiver.recv() else { return };
            loop {
                let (timeout, source) = {
                    let mut table = lock(&table);
                    (table.update(), table.events.clone())
                };
                if events::wait(source.as_deref(), stopped.as_fd(), timeout) {
                    return;
                }
            }
        })?;
        // The table is made after the thread has started, so that a scan does not take the thread's id for a new
        // process.
        let table = Arc::new(Mutex::new(ProcessTable::new(expected)));
        let _ = table_sender.send(table.clone());
        Ok(Self { table, _stop: stop })
    }

    pub fn set_root(&self, pid: u32) {
        lock(&self.table).set_root(pid);
    }

    pub(super) fn take_snapshot(&self) -> ProcessSnapshot {
        lock(&self.table).take_snapshot()
    }
}
