//! The CUDA and MPI calls that block a thread, so that it cannot launch work.

use gpuscope_model::tables::{api_call, mpi_call};
use gpuscope_model::{StringId, ThreadId};
use gpuscope_stats::nvtx::NvtxRanges;
use gpuscope_stats::summary::Groups;
use gpuscope_stats::{Result, View};
use rustc_hash::FxHashMap;

/// An asynchronous call has blocked if it took at least this long.
const MIN_BLOCKED_NS: i64 = 50_000;

/// The reason why a call blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockingCause {
    Sync,
    Copy,
    Allocation,
    Mpi,
}

/// One call that blocked its thread, from `start` to `end` in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct BlockingCall {
    pub start: i64,
    pub end: i64,
    pub cause: BlockingCause,
}

/// The blocking calls of each thread. A thread's calls are in order, and do not overlap.
pub struct BlockingCalls(FxHashMap<ThreadId, Vec<BlockingCall>>);

/// Returns why a call of this name can block, and the least duration at which it counts as blocking.
fn cause_of(call: &str) -> Option<(BlockingCause, i64)> {
    const ALLOCATING: [&str; 7] = ["Malloc", "Alloc", "Free", "HostRegister", "HostUnregister", "MemCreate", "MemMap"];
    let least = if call.contains("Async") { MIN_BLOCKED_NS } else { 0 };
    match call {
        _ if !call.starts_with("cu") || call.contains("Graph") => None,
        _ if call.contains("Synchronize") => Some((BlockingCause::Sync, 0)),
        _ if call.contains("Memcpy") => Some((BlockingCause::Copy, least)),
        _ => ALLOCATING.iter().any(|word| call.contains(word)).then_some((BlockingCause::Allocation, least)),
    }
}

impl BlockingCalls {
    pub fn load(view: &View, ranges: &NvtxRanges) -> Result<Self> {
        let causes = view.strings()?.iter().filter_map(|(id, name)| Some((id, cause_of(name)?)));
        let causes: FxHashMap<StringId, _> = causes.collect();
        let mut parts: Vec<Groups<ThreadId, BlockingCall>> =
            view.scan(api_call::TABLE, &[api_call::THREAD.name, api_call::NAME.name], |calls| {
                let (threads, names) = (calls.column(api_call::THREAD), calls.column(api_call::NAME));
                let waits = calls.iter().filter_map(|call| {
                    let (cause, _) =
                        causes.get(&names.value(call.row)).filter(|(_, least)| call.duration() >= *least)?;
                    Some((threads.value(call.row), BlockingCall { start: call.start, end: call.end, cause: *cause }))
                });
                waits.collect()
            })?;
        let mpi = |start, end| BlockingCall { start, end, cause: BlockingCause::Mpi };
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

    /// Returns the thread's blocking calls that overlap a span.
    pub fn overlapping(&self, thread: ThreadId, start: i64, end: i64) -> &[BlockingCall] {
        let waits = self.0.get(&thread).map_or(&[][..], Vec::as_slice);
        let later = &waits[waits.partition_point(|wait| wait.end <= start)..];
        &later[..later.iter().take_while(|wait| wait.start < end).count()]
    }
}
