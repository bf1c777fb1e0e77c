//! Reads what the monitor has added to a dump.

use std::collections::BTreeMap;

use gpuscope_model::codes::{HOST_PROPERTY, RANK_PROPERTY};
use gpuscope_model::tables::{dump, entered_collective, graph_run, kernel, last_work, property, session, thread_stack};
use gpuscope_model::{ProcessId, Result, Trace};
use gpuscope_record::is_users_file;
use serde::Serialize;

use crate::Reason;
use crate::process::process_name;

/// A line of Python, or a native function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CodePlace {
    pub file: String,
    pub line: Option<u32>,
    pub function: Option<String>,
    pub code: Option<String>,
}

impl std::fmt::Display for CodePlace {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { file, line, function, code } = self;
        let Some(line) = line else {
            return write!(
                formatter,
                "{} in {}",
                function.as_deref().unwrap_or_default(),
                file.rsplit('/').next().unwrap_or(file)
            );
        };
        write!(formatter, "{file}:{line}")?;
        function.iter().try_for_each(|function| write!(formatter, " in {function}"))?;
        code.iter().try_for_each(|code| write!(formatter, ": {code}"))
    }
}

/// The stacks of one thread, each from the innermost frame.
#[derive(Clone, Debug, Default, Serialize)]
pub struct HungThread {
    pub tid: u32,
    pub python: Vec<CodePlace>,
    pub native: Vec<CodePlace>,
}

/// A row of `last_work`.
#[derive(Clone, Debug, Serialize)]
pub struct StreamProgress {
    pub stream: u32,
    pub last_finished: Option<String>,
    pub first_unfinished: Option<String>,
    pub candidates: Option<i64>,
}

/// The state of one process in a dump.
#[derive(Clone, Debug, Default, Serialize)]
pub struct HungProcess {
    pub host: Option<String>,
    pub pid: u32,
    pub rank: Option<u32>,
    pub streams: Vec<StreamProgress>,
    /// The main thread comes first.
    pub threads: Vec<HungThread>,
    #[serde(skip)]
    pub(super) collectives: Vec<entered_collective::Row>,
}

impl HungProcess {
    pub fn name(&self) -> String {
        process_name(self.pid, self.rank)
    }

    /// The innermost line of the user's own code in the first thread that has one, or else the innermost of all.
    pub fn place(&self) -> Option<&CodePlace> {
        let mut frames = self.threads.iter().flat_map(|thread| &thread.python);
        frames.clone().find(|frame| is_users_file(&frame.file)).or_else(|| frames.next())
    }
}

/// The account of a dump or a summary, and the state of its processes.
#[derive(Clone, Debug, Serialize)]
pub struct DumpContents {
    pub file: String,
    #[serde(skip)]
    pub run: String,
    pub reason: String,
    pub account: Vec<String>,
    /// When it was taken, in nanoseconds since 1970.
    pub time_ns: Option<i64>,
    #[serde(skip)]
    pub has_gpu_work: bool,
    #[serde(skip)]
    pub(super) processes: Vec<HungProcess>,
}

impl DumpContents {
    /// Whether it was written for a hang, or on request while a stream did not finish.
    pub fn shows_hang(&self) -> bool {
        let mut streams = self.processes.iter().flat_map(|process| &process.streams);
        self.reason == Reason::Hang.name() || streams.any(|stream| stream.first_unfinished.is_some())
    }

    /// Returns `None` for a trace that no monitor has written.
    pub fn read(trace: &dyn Trace, file: String) -> Result<Option<Self>> {
        let lines = trace.rows::<dump::Row>()?;
        let Some(dump::Row { run, reason, .. }) = lines.first().cloned() else { return Ok(None) };
        let session = trace.rows::<session::Row>()?.pop();
        Ok(Some(Self {
            file,
            run,
            reason,
            account: lines.into_iter().map(|line| line.text).collect(),
            time_ns: session.and_then(|session| session.utc_epoch?.checked_add(session.duration?)),
            has_gpu_work: trace.part_count(kernel::TABLE.name) + trace.part_count(graph_run::TABLE.name) > 0,
            processes: read_processes(trace)?,
        }))
    }
}

pub fn read_processes(trace: &dyn Trace) -> Result<Vec<HungProcess>> {
    let mut processes = BTreeMap::<ProcessId, HungProcess>::new();
    for row in trace.rows::<last_work::Row>()? {
        let last_work::Row {
            process,
            stream_number: stream,
            finished: last_finished,
            unfinished: first_unfinished,
            candidates,
        } = row;
        processes.entry(process).or_default().streams.push(StreamProgress {
            stream,
            last_finished,
            first_unfinished,
            candidates,
        });
    }
    trace
        .rows::<entered_collective::Row>()?
        .into_iter()
        .for_each(|row| processes.entry(row.process).or_default().collectives.push(row));
    let mut frames = trace.rows::<thread_stack::Row>()?;
    frames.sort_by_key(|row| (row.thread.process(), row.thread.tid() != row.thread.pid(), row.thread, row.depth));
    for rows in frames.chunk_by(|a, b| a.thread == b.thread) {
        let of_kind =
            |is_python: bool| {
                Vec::from_iter(rows.iter().filter(|row| (row.is_python != 0) == is_python).cloned().map(|row| {
                    CodePlace { file: row.file, line: row.line, function: Some(row.function), code: row.code }
                }))
            };
        let thread = HungThread { tid: rows[0].thread.tid(), python: of_kind(true), native: of_kind(false) };
        processes.entry(rows[0].thread.process()).or_default().threads.push(thread);
    }
    let properties = trace.rows::<property::Row>()?;
    let stated =
        |name, process| properties.iter().rfind(|row| row.name == name && row.process == process).map(|row| &row.value);
    let complete = |(id, process): (ProcessId, HungProcess)| {
        let by_nccl = process.collectives.iter().max_by_key(|row| row.members).and_then(|row| row.member);
        let rank = stated(RANK_PROPERTY, Some(id)).and_then(|rank| rank.parse().ok()).or(by_nccl);
        HungProcess { host: stated(HOST_PROPERTY, None).cloned(), pid: id.pid(), rank, ..process }
    };
    Ok(processes.into_iter().map(complete).collect())
}
