//! The titles of GPUs, processes, threads and streams.

use std::fmt::Display;

use gpuscope_engine::model::codes::RANK_PROPERTY;
use gpuscope_engine::model::tables::{gpu, process, property, resource_name, thread};
use gpuscope_engine::model::{ProcessId, ThreadId};
use gpuscope_engine::stats::readable::system_id;
use gpuscope_engine::stats::{Result, View};
use rustc_hash::FxHashMap;

/// The names that a trace gives to GPUs, processes, threads and streams.
pub struct TrackNames {
    gpus: FxHashMap<u32, String>,
    processes: FxHashMap<ProcessId, String>,
    ranks: FxHashMap<ProcessId, String>,
    threads: FxHashMap<ThreadId, String>,
    streams: FxHashMap<(ProcessId, u32), String>,
}

impl TrackNames {
    pub fn load(view: &View) -> Result<Self> {
        let trace = view.trace();
        let strings = view.strings()?;
        let processes = trace.rows::<process::Row>()?.into_iter();
        let threads = trace.rows::<thread::Row>()?.into_iter();
        let streams = trace.rows::<resource_name::Row>()?.into_iter();
        let ranks = trace.rows::<property::Row>()?.into_iter().filter(|row| row.name == RANK_PROPERTY);
        Ok(Self {
            ranks: ranks.filter_map(|row| Some((row.process?, format!("rank {}", row.value)))).collect(),
            gpus: trace.rows::<gpu::Row>()?.into_iter().filter_map(|row| Some((row.device, row.name?))).collect(),
            processes: processes.filter_map(|row| Some((row.process, row.name?))).collect(),
            threads: threads.map(|row| (row.thread, strings.text(row.name).to_owned())).collect(),
            streams: streams.filter_map(|row| Some(((row.process, row.stream?), row.name))).collect(),
        })
    }

    pub fn gpu(&self, device: u32) -> String {
        titled("GPU", device, self.gpus.get(&device))
    }

    pub fn stream(&self, process: ProcessId, stream: u32) -> String {
        titled("Stream", stream, self.streams.get(&(process, stream)))
    }

    pub fn process(&self, process: ProcessId) -> String {
        titled("Process", system_id(process.pid().into()), self.rank(process).or(self.processes.get(&process)))
    }

    /// The rank of a process, as in `rank 3`, in a file that holds several.
    pub fn rank(&self, process: ProcessId) -> Option<&String> {
        self.ranks.get(&process).filter(|_| self.ranks.len() > 1)
    }

    pub fn thread(&self, thread: ThreadId) -> String {
        titled("Thread", system_id(thread.tid().into()), self.threads.get(&thread))
    }
}

fn titled(kind: &str, id: impl Display, name: Option<&String>) -> String {
    match name.and_then(|name| name.rsplit('/').next()).filter(|name| !name.is_empty()) {
        Some(name) => format!("{kind} {id} · {name}"),
        None => format!("{kind} {id}"),
    }
}
