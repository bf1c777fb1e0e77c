//! The calls in which a thread cannot launch work.

use gpuscope_model::tables::{api_call, mpi_call};
use gpuscope_model::{StringId, ThreadId};
use gpuscope_stats::nvtx::Ranges;
use gpuscope_stats::summary::Groups;
use gpuscope_stats::{Result, View};
use rustc_hash::FxHashMap;

/// A call that should return at once has blocked if it took more nanoseconds than this.
const BLOCKED: i64 = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Sync,
    Copy,
    Allocation,
    Mpi,
}

#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub start: i64,
    pub end: i64,
    pub cause: Cause,
}

/// Those of each thread are in order, and do not overlap.
pub struct Waits(FxHashMap<ThreadId, Vec<Wait>>);

/// With the least duration at which such a call counts.
fn cause_of(call: &str) -> Option<(Cause, i64)> {
    const ALLOCATING: [&str; 7] = ["Malloc", "Alloc", "Free", "HostRegister", "HostUnregister", "MemCreate", "MemMap"];
    let least = if call.contains("Async") { BLOCKED } else { 0 };
    match call {
        _ if !call.starts_with("cu") || call.contains("Graph") => None,
        _ if call.contains("Synchronize") => Some((Cause::Sync, 0)),
        _ if call.contains("Memcpy") => Some((Cause::Copy, least)),
        _ => ALLOCATING.iter().any(|word| call.contains(word)).then_some((Cause::Allocation, least)),
    }
}

impl Waits {
    pub fn load(view: &View, ranges: &Ranges) -> Result<Self> {
        let causes = view.strings()?.iter().filter_map(|(id, name)| Some((id, cause_of(name)?)));
        let causes: FxHashMap<StringId, _> = causes.collect();
        let mut parts: Vec<Groups<ThreadId, Wait>> =
            view.scan(api_call::TABLE, &[api_call::THREAD.name, api_call::NAME.name], |calls| {
                let (threads, names) = (calls.column(api_call::THREAD), calls.column(api_call::NAME));
                let waits = calls.iter().filter_map(|call| {
                    let (cause, _) =
                        causes.get(&names.value(call.row)).filter(|(_, least)| call.duration() >= *least)?;
                    Some((threads.value(call.row), Wait { start: call.start, end: call.end, cause: *cause }))
                });
                waits.collect()
            })?;
        let mpi = |start, end| Wait { start, end, cause: Cause::Mpi };
        parts.extend(view.scan_open_ended(mpi_call::TABLE, &[mpi_call::THREAD.name], i64::MIN, |calls| {
            let threads = calls.column(mpi_call::THREAD);
            calls.iter().map(|call| (threads.value(call.row), mpi(call.start, call.end))).collect()
        })?);
        // Old releases of nsys record MPI as ranges.
        let of_mpi = ranges.all.iter().filter(|range| ranges.label(range.label).domain() == "MPI");
        parts.push(of_mpi.map(|range| (range.thread, mpi(range.start, range.end))).collect());

        let threads = Groups::merge(parts).reduce(|mut waits| {
            waits.sort_by_key(|wait| wait.start);
            waits.dedup_by(|inner, outer| inner.start < outer.end);
            Some(waits)
        });
        Ok(Self(threads.into_iter().collect()))
    }

    pub fn overlapping(&self, thread: ThreadId, start: i64, end: i64) -> &[Wait] {
        let waits = self.0.get(&thread).map_or(&[][..], Vec::as_slice);
        let later = &waits[waits.partition_point(|wait| wait.end <= start)..];
        &later[..later.iter().take_while(|wait| wait.start < end).count()]
    }
}
