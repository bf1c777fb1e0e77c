//! Writes the names of processes and threads. Any source of records may be the first to see one.

use std::collections::hash_map::Entry;

use gpuscope_model::tables::{process, thread};
use gpuscope_model::{ProcessId, ThreadId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::recording::Recording;
use crate::system::procfs::TaskStat;

/// The name that was last written for each process and thread.
#[derive(Default)]
pub struct KnownNames {
    processes: FxHashMap<u32, Option<String>>,
    threads: FxHashMap<ThreadId, Option<thread::Row>>,
    /// The collector's own threads, whose calls are left out of the report.
    pub own_threads: FxHashSet<u32>,
}

impl KnownNames {
    pub fn retain_threads(&mut self, is_kept: impl Fn(ThreadId) -> bool) {
        self.threads.retain(|thread, _| is_kept(*thread));
    }

    pub fn thread_rows(&self) -> impl Iterator<Item = thread::Row> {
        self.threads.values().flatten().cloned()
    }
}

impl Recording {
    pub(super) fn name_process(&mut self, pid: u32, name: Option<&str>) {
        let known = self.names.processes.get(&pid);
        self.summary.counts.processes += u64::from(known.is_none());
        if known.is_none_or(|known| name.is_some() && known.as_deref() != name) {
            self.names.processes.insert(pid, name.map(str::to_owned));
            self.pending.process.push(process::Row { process: ProcessId::local(pid), name: name.map(str::to_owned) });
        }
    }

    /// Writes a thread's row if it has changed. If no priority is given, it is looked up only for a new name.
    pub(super) fn name_thread(&mut self, thread: ThreadId, name: &str, priority: Option<i64>) {
        let name = self.strings.intern(name);
        let known = self.names.threads.entry(thread).or_default();
        if known.as_ref().is_none_or(|known| known.name != name || priority.is_some() && known.priority != priority) {
            let priority = priority.or_else(|| TaskStat::thread(thread.pid(), thread.tid()).map(|task| task.priority));
            self.pending.thread.push(known.insert(thread::Row { thread, name, priority }).clone());
        }
    }

    /// Returns a thread's id, for a source that has no names. It looks them up on first sight, while the thread may
    /// still exist.
    pub(super) fn register_thread(&mut self, pid: u32, tid: u32) -> ThreadId {
        let thread = ProcessId::local(pid).thread(tid);
        if let Entry::Vacant(unknown) = self.names.threads.entry(thread) {
            unknown.insert(None);
            self.name_process(pid, TaskStat::process(pid).map(|task| task.name).as_deref());
            TaskStat::thread(pid, tid).inspect(|task| self.name_thread(thread, &task.name, Some(task.priority)));
        }
        thread
    }
}
