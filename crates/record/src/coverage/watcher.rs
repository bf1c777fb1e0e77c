//! The thread that inspects each new process at once, as it may be gone a millisecond later.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, mpsc};

use gpuscope_wire::Settings;

use super::events;
use super::inspect::Expected;
use super::table::{Observations, Table};
use super::verdict::Rules;
use crate::counters::lock;

/// Follows the processes of one launch until it is dropped.
pub struct ProcessWatcher {
    table: Arc<Mutex<Table>>,
    /// The thread ends when this closes.
    _stop: UnixStream,
}

impl ProcessWatcher {
    /// The next process that this thread starts must be the program.
    ///
    /// `None` if no source needs a library in the processes, or if no thread can start.
    pub fn start(expected: Expected, settings: &Settings) -> Option<Self> {
        Rules::new(settings).has_sources().then(|| Self::spawn(expected).ok())?
    }

    fn spawn(expected: Expected) -> io::Result<Self> {
        let ((stop, stopped), (give, given)) = (UnixStream::pair()?, mpsc::channel::<Arc<Mutex<Table>>>());
        std::thread::Builder::new().name("processes".into()).spawn(move || {
            events::ask_for_low_latency();
            let Ok(table) = given.recv() else { return };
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
        // After the thread has started, so that it is no new id to a scan.
        let table = Arc::new(Mutex::new(Table::new(expected)));
        let _ = give.send(table.clone());
        Ok(Self { table, _stop: stop })
    }

    pub fn set_root(&self, pid: u32) {
        lock(&self.table).set_root(pid);
    }

    pub(super) fn take_observations(&self) -> Observations {
        lock(&self.table).take_observations()
    }
}
