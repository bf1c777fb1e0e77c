//! The processes and threads of a trace.

use std::collections::BTreeMap;

use gpuscope_model::tables::{api_call, process, thread};
use gpuscope_model::{Interner, ProcessId, ThreadId, Trace};
use rustc_hash::FxHashMap;

use super::event::KinetoEvent;
use crate::Result;

const ID_LIMIT: u32 = 1 << 24;

/// The processes and threads that the events have named so far.
#[derive(Debug, Default)]
pub(super) struct ThreadRegistry {
    /// Synthetic ids for labels, and for numbers that are too large to be a PID or TID.
    synthetic_ids: FxHashMap<Vec<u8>, u32>,
    /// How many events each thread has. GPUs and their streams also have a `pid` and `tid`, but no events here.
    threads: BTreeMap<ThreadId, u64>,
    process_names: FxHashMap<ProcessId, String>,
    thread_names: FxHashMap<ThreadId, String>,
}

impl ThreadRegistry {
    /// The thread on which a CPU event happened.
    pub fn thread_of(&mut self, event: &KinetoEvent) -> ThreadId {
        let thread = self.identify(event);
        *self.threads.entry(thread).or_default() += 1;
        thread
    }

    pub fn add_metadata(&mut self, event: &KinetoEvent) {
        let thread = self.identify(event);
        match event.name.as_str() {
            "process_name" => self.process_names.insert(thread.process(), event.given_name.clone()),
            "thread_name" => self.thread_names.insert(thread, thread_name(&event.given_name).to_owned()),
            _ => None,
        };
    }

    /// The thread that an event names, which does not become one of the trace's by this.
    pub fn identify(&mut self, event: &KinetoEvent) -> ThreadId {
        ProcessId::local(self.number(&event.pid)).thread(self.number(&event.tid))
    }

    fn number(&mut self, id: &[u8]) -> u32 {
        let number = str::from_utf8(id).ok().and_then(|id| id.parse().ok()).filter(|id| *id < ID_LIMIT);
        number.or_else(|| self.synthetic_ids.get(id).copied()).unwrap_or_else(|| {
            // Linux gives out ids only up to 2^22, so the top of the range is free.
            let synthetic_id = ID_LIMIT - 1 - self.synthetic_ids.len() as u32 % ID_LIMIT;
            self.synthetic_ids.insert(id.to_owned(), synthetic_id);
            synthetic_id
        })
    }

    fn events_by_process(&self) -> BTreeMap<ProcessId, u64> {
        let mut counts = BTreeMap::new();
        for (thread, events) in &self.threads {
            *counts.entry(thread.process()).or_default() += events;
        }
        counts
    }

    /// Returns a function that moves a thread of no known process into the busiest one.
    pub fn adopter(&self) -> impl Fn(ThreadId) -> ThreadId + use<> {
        let processes = self.events_by_process();
        let busiest = processes.iter().max_by_key(|(_, events)| **events).map(|(id, _)| *id);
        move |thread| {
            busiest
                .filter(|_| !processes.contains_key(&thread.process()))
                .map_or(thread, |process| process.thread(thread.tid()))
        }
    }

    pub fn process_rows(&self) -> Vec<process::Row> {
        let row = |process| process::Row { process, name: self.process_names.get(&process).cloned() };
        self.events_by_process().into_keys().map(row).collect()
    }

    pub fn thread_rows(&self, strings: &mut Interner) -> Vec<thread::Row> {
        let named = self.threads.keys().filter_map(|thread| Some((*thread, self.thread_names.get(thread)?)));
        named.map(|(thread, name)| thread::Row { thread, name: strings.intern(name), priority: None }).collect()
    }

    /// Prepares to tell which process each GPU event belongs to, which the trace does not say.
    pub fn owners(&self, calls: &dyn Trace) -> Result<LaunchOwners> {
        let processes = self.events_by_process();
        let busiest = processes.iter().max_by_key(|(_, events)| **events).map_or(ProcessId::local(0), |(id, _)| *id);
        let mut launches = Vec::new();
        if processes.len() > 1 {
            let columns = [api_call::CORRELATION.name, api_call::START.name, api_call::THREAD.name];
            let parts = calls.map_batches(api_call::TABLE, &columns, |batch| {
                let (correlation, start) = (batch.column(api_call::CORRELATION), batch.column(api_call::START));
                let thread = batch.column(api_call::THREAD);
                let launch = |row| Some((correlation.get(row)?, start.value(row), thread.value(row).process()));
                Vec::from_iter((0..batch.len()).filter_map(launch))
            })?;
            launches = parts.concat();
            launches.sort_unstable();
        }
        Ok(LaunchOwners { busiest, launches })
    }
}

/// Extracts `python` from `thread 237 (python)`.
fn thread_name(label: &str) -> &str {
    let inner = || label.strip_prefix("thread ")?.split_once(" (")?.1.strip_suffix(')');
    inner().unwrap_or(label)
}

/// Finds the process that launched a GPU event, by its correlation id.
pub(super) struct LaunchOwners {
    busiest: ProcessId,
    /// Sorted correlation ids and starts of all calls; empty if there is only one process.
    launches: Vec<(u32, i64, ProcessId)>,
}

impl LaunchOwners {
    /// The process of a GPU event. Where several processes used its correlation id, it is the last to do so before the
    /// work began.
    pub fn of(&self, correlation: Option<u32>, start: i64) -> ProcessId {
        let owner = || {
            let correlation = correlation?;
            let after = self.launches.partition_point(|launch| (launch.0, launch.1) <= (correlation, start));
            let mut nearest = [after.checked_sub(1), Some(after)].into_iter().filter_map(|at| self.launches.get(at?));
            nearest.find(|launch| launch.0 == correlation).map(|launch| launch.2)
        };
        owner().unwrap_or(self.busiest)
    }
}
