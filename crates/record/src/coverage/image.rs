//! What is known of one program that a process ran.

use std::sync::Arc;

/// How a process started, as far as that decides whether our libraries can get into it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Start {
    /// It has not been inspected yet, or ended before that.
    Unknown,
    /// These of our variables were missing or overwritten. None, if all is well.
    Without(Vec<&'static str>),
    /// It has our variables, but cannot open the queue through `/proc` from its namespace.
    Isolated,
    OtherUser,
    /// It is setuid or has otherwise closed itself to inspection, so the kernel tells us nothing more about it.
    Hidden,
}

/// A process from its `fork` or `exec` to its next `exec` or its end.
#[derive(Clone, Debug)]
pub struct Image {
    pub pid: u32,
    pub name: String,
    /// On the clock of the records.
    pub since: u64,
    /// It has not called `exec`, and so shares its parent's start and files.
    pub is_fork: bool,
    pub start: Start,
    /// The files that it has mapped as code.
    pub files: Arc<Vec<Arc<str>>>,
    /// Whether the kernel reports each of them. Otherwise `files` has those that `/proc` has shown.
    pub has_all_files: bool,
    /// When this very process loaded the collector.
    pub collector_loaded: Option<u64>,
    /// It has ended or called `exec`.
    pub has_ended: bool,
    pub has_exited: bool,
}

impl Image {
    pub fn new(pid: u32, name: String, since: u64, has_all_files: bool) -> Self {
        let (is_fork, files, collector_loaded, has_ended, has_exited) = Default::default();
        let start = Start::Unknown;
        Self { pid, name, since, is_fork, start, files, has_all_files, collector_loaded, has_ended, has_exited }
    }

    pub fn fork(&self, pid: u32, since: u64) -> Self {
        Self { pid, since, is_fork: true, collector_loaded: None, ..self.clone() }
    }

    pub fn add_file(&mut self, path: &str, time: u64) {
        // Anonymous code is named `//anon`.
        if path.starts_with('/') && !path.starts_with("//") && !self.files.iter().any(|known| **known == *path) {
            Arc::make_mut(&mut self.files).push(path.into());
            if path.ends_with(crate::embedded::COLLECTOR.file_name) {
                self.collector_loaded = Some(time);
            }
        }
    }

    /// Whether the name of one of its files starts with one of these.
    pub fn has_loaded(&self, prefixes: &[&str]) -> bool {
        self.files.iter().any(|path| prefixes.iter().any(|prefix| file_name(path).starts_with(prefix)))
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
