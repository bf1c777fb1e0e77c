//! Puts the dumps of a hang together, and says in sentences where each process is.

use std::collections::BTreeMap;

use gpuscope_model::{Result, Trace};
use serde::Serialize;

use super::contents::{DumpContents, HungProcess, StreamProgress, read_processes};
use super::deadlock::{Suspect, WaitGraph, blocked_calls, describe_call, list_numbers};

/// Dumps belong to the latest hang if they are at most this much older than its last dump, in nanoseconds.
const SAME_HANG_NS: i64 = 120_000_000_000;

/// Where the processes of a job hang, and which of them the others wait for.
#[derive(Debug, Serialize)]
pub struct HangDiagnosis {
    pub suspects: Vec<Suspect>,
    /// By rank.
    pub processes: Vec<HungProcess>,
}

impl HangDiagnosis {
    /// Diagnoses the latest hang among dumps, from the latest state of each run.
    pub fn of_dumps(dumps: &[DumpContents]) -> Option<Self> {
        let since = dumps
            .iter()
            .filter(|dump| dump.shows_hang())
            .map(|dump| dump.time_ns)
            .max()?
            .map(|time| time.saturating_sub(SAME_HANG_NS));
        let mut recent =
            Vec::from_iter(dumps.iter().filter(|dump| dump.time_ns >= since && !dump.processes.is_empty()));
        recent.sort_by_key(|dump| dump.time_ns);
        let latest = BTreeMap::from_iter(recent.into_iter().map(|dump| (&dump.run, dump)));
        Some(Self::new(latest.into_values().flat_map(|dump| dump.processes.clone()).collect()))
    }

    /// Diagnoses the processes of one trace.
    pub(crate) fn of_state(trace: &dyn Trace) -> Result<Self> {
        read_processes(trace).map(Self::new)
    }

    fn new(mut processes: Vec<HungProcess>) -> Self {
        processes.sort_by_key(|process| (process.rank.is_none(), process.rank, process.pid));
        Self { suspects: WaitGraph::new(&processes).suspects(), processes }
    }

    /// The processes that are in the same state, each group with its name and the sentences that describe it.
    pub fn groups(&self) -> Vec<(String, Vec<String>, &HungProcess)> {
        let mut groups = BTreeMap::<_, Vec<&HungProcess>>::new();
        for process in
            self.processes.iter().filter(|process| !process.streams.is_empty() || !process.threads.is_empty())
        {
            groups.entry((process.rank.is_none().then_some(process.pid), describe(process))).or_default().push(process);
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, members)| (members[0].rank.is_none(), members[0].rank));
        let named = groups.into_iter().map(|((_, sentences), members)| {
            let ranks = Vec::from_iter(members.iter().filter_map(|process| process.rank));
            (
                if members.len() > 1 { format!("Ranks {}", list_numbers(&ranks)) } else { members[0].name() },
                sentences,
                members[0],
            )
        });
        named.collect()
    }
}

fn describe(process: &HungProcess) -> Vec<String> {
    let waits = blocked_calls(process).first().map(|call| format!("Waits in {}.", describe_call(call)));
    let mut sentences = Vec::from_iter(waits.into_iter().chain(process.streams.iter().filter_map(describe_stream)));
    if sentences.is_empty() && !process.streams.is_empty() {
        sentences.push("No work is known to be left on the GPU.".to_owned());
    }
    sentences.extend(process.place().map(|place| format!("Python is at {place}")));
    sentences
}

fn describe_stream(
    StreamProgress { stream, last_finished, first_unfinished, candidates }: &StreamProgress,
) -> Option<String> {
    let next = first_unfinished.as_ref()?;
    let finished = last_finished.as_deref().unwrap_or("nothing");
    Some(match candidates {
        Some(1) => format!("In stream {stream}, {finished} finished last, and {next} did not finish."),
        Some(count) => format!(
            "In stream {stream}, {finished} finished, and one of the {count} launches after it did not. The first is {next}."
        ),
        None => {
            format!("In stream {stream}, {finished} finished, and {next} or a launch that was not recorded did not.")
        }
    })
}
