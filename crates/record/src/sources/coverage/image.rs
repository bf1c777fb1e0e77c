//! What is known about a process between two calls of `exec`.

use std::sync::Arc;

use crate::launch::embedded::COLLECTOR;

/// How a process started, as far as that decides whether our libraries can get into it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StartState {
    /// The process has not been inspected yet, or ended before it could be.
    Unknown,
    /// These of our variables were missing or overwritten. The list is empty if the process has them all.
    Without(Vec<&'static str>),
    /// The process has our variables, but cannot open the queue through `/proc` from its namespace.
    Isolated,
    OtherUser,
    /// The process is setuid or otherwise not dumpable, so the kernel tells us nothing more about it.
    Uninspectable,
}

/// A process from its `fork` or `exec` to its next `exec` or its end.
#[derive(Clone, Debug)]
pub struct ProcessImage {
    pub pid: u32,
    pub name: String,
    /// The time of the `fork` or `exec`, on the clock of the records.
    pub since: u64,
    /// Whether the process has not called `exec`, and so shares its parent's start state and files.
    pub is_fork: bool,
    pub start: StartState,
    /// The files that the process has mapped as code.
    pub files: Arc<Vec<Arc<str>>>,
    /// Whether the kernel reports each mapped file. Otherwise `files` has only those that `/proc` has shown.
    pub has_all_files: bool,
    /// The time at which this process, and not its parent, loaded the collector.
    pub collector_loaded: Option<u64>,
    /// Whether the process has exited or called `exec`.
    pub has_ended: bool,
    pub has_exited: bool,
}

impl ProcessImage {
    pub fn new(pid: u32, name: String, since: u64, has_all_files: bool) -> Self {
        Self {
            pid,
            name,
            since,
            is_fork: false,
            start: StartState::Unknown,
            files: Arc::default(),
            has_all_files,
            collector_loaded: None,
            has_ended: false,
            has_exited: false,
        }
    }

    pub fn fork(&self, pid: u32, since: u64) -> Self {
        Self { pid, since, is_fork: true, collector_loaded: None, ..self.clone() }
    }

    pub fn add_file(&mut self, path: &str, time: u64) {
        // Anonymous code is named `//anon`.
        if path.starts_with('/') && !path.starts_with("//") && !self.files.iter().any(|known| **known == *path) {
            Arc::make_mut(&mut self.files).push(path.into());
            if path.ends_with(COLLECTOR.file_name) {
                self.collector_loaded = Some(time);
            }
        }
    }

    /// Returns whether the name of a mapped file starts with one of these prefixes.
    pub fn has_loaded(&self, prefixes: &[&str]) -> bool {
        self.files.iter().any(|path| prefixes.iter().any(|prefix| file_name(path).starts_with(prefix)))
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
