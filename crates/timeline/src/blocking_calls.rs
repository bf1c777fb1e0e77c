//! The CUDA, HIP, Vulkan, OpenGL, MPI and gloo calls that block a thread, so that it cannot launch work.

use std::collections::BTreeMap;

use gpuscope_model::tables::{api_call, mpi_call};
use gpuscope_model::{CallKind, ProcessId, StringId, ThreadId};
use gpuscope_stats::graphics_calls::{GraphicsCall, calls_of, is_wait};
use gpuscope_stats::nvtx::NvtxRanges;
use gpuscope_stats::summary::Groups;
use gpuscope_stats::{Result, View};
use rustc_hash::FxHashMap;

use crate::collectives::HostCollectives;

/// An asynchronous call has blocked if it took at least this long.
const MIN_BLOCKED_NS: i64 = 50_000;

/// The reason why a call blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockingCause {
    Sync,
    Copy {
        is_async: bool,
    },
    Allocation,
    /// A call of MPI, or a collective of gloo.
    Communication,
}

/// One call that blocked its thread, from `start` to `end` in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct BlockingCall {
    pub start: i64,
    pub end: i64,
    pub thread: ThreadId,
    pub cause: BlockingCause,
    /// The `stack` of the call's frames, if they were recorded.
    pub callchain: Option<i64>,
}

/// The blocking calls of each thread. A thread's calls are in order, and do not overlap.
pub struct BlockingCalls(BTreeMap<ThreadId, Vec<BlockingCall>>);

/// Returns why a call of this name can block, and the least duration at which it counts as blocking.
fn cause_of(call: &str) -> Option<(BlockingCause, i64)> {
    let least = |is_async| if is_async { MIN_BLOCKED_NS } else { 0 };
    match CallKind::of(call) {
        CallKind::Copy { is_async } => Some((BlockingCause::Copy { is_async }, least(is_async))),
        CallKind::Allocation { is_async } => Some((BlockingCause::Allocation, least(is_async))),
        kind => kind.is_sync().then_some((BlockingCause::Sync, 0)),
    }
}

impl BlockingCalls {
    pub fn load(view: &View, ranges: &NvtxRanges, on_host: &HostCollectives) -> Result<Self> {
        let causes = view.strings()?.iter().filter_map(|(id, name)| Some((id, cause_of(name)?)));
        let causes: FxHashMap<StringId, _> = causes.collect();
        let columns = [api_call::THREAD.name, api_call::NAME.name, api_call::CALLCHAIN.name];
        let mut parts: Vec<Groups<ThreadId, BlockingCall>> = view.scan(api_call::TABLE, &columns, |calls| {
            let (threads, names) = (calls.column(api_call::THREAD), calls.column(api_call::NAME));
            let callchains = calls.column(api_call::CALLCHAIN);
            let waits = calls.iter().filter_map(|call| {
                let (cause, _) = *causes.get(&names.value(call.row)).filter(|(_, least)| call.duration() >= *least)?;
                let (thread, callchain) = (threads.value(call.row), callchains.get(call.row));
                Some((thread, BlockingCall { start: call.start, end: call.end, thread, cause, callchain }))
            });
            waits.collect()
        })?;
        let communication = |thread, start, end| {
            (thread, BlockingCall { start, end, thread, cause: BlockingCause::Communication, callchain: None })
        };
        parts.extend(view.scan_open_ended(mpi_call::TABLE, &[mpi_call::THREAD.name], i64::MIN, |calls| {
            let threads = calls.column(mpi_call::THREAD);
            calls.iter().map(|call| communication(threads.value(call.row), call.start, call.end)).collect()
        })?);
        let of_graphics = calls_of(view, is_wait)?.into_iter().filter(|call| call.end - call.start >= MIN_BLOCKED_NS);
        let as_sync = |GraphicsCall { start, end, thread, .. }| {
            (thread, BlockingCall { start, end, thread, cause: BlockingCause::Sync, callchain: None })
        };
        parts.push(of_graphics.map(as_sync).collect());
        // Old releases of nsys record MPI as ranges.
        let of_mpi = ranges.all.iter().filter(|range| ranges.label(range.label).domain() == "MPI");
        parts.push(of_mpi.map(|range| communication(range.thread, range.start, range.end)).collect());
        parts.push(on_host.of_gloo().map(|own| communication(own.thread, own.start, own.end)).collect());

        let threads = Groups::merge(parts).reduce(|mut waits| {
            waits.sort_by_key(|wait| wait.start);
            waits.dedup_by(|inner, outer| inner.start < outer.end);
            Some(waits)
        });
        Ok(Self(threads.into_iter().collect()))
    }

    /// Returns the thread's blocking calls that end after a moment.
    pub fn after(&self, thread: ThreadId, time: i64) -> &[BlockingCall] {
        let waits = self.0.get(&thread).map_or(&[][..], Vec::as_slice);
        &waits[waits.partition_point(|wait| wait.end <= time)..]
    }

    /// Returns the blocking calls of all threads of a process, in the order of their starts.
    pub fn of_process(&self, process: ProcessId) -> Vec<BlockingCall> {
        let threads = self.0.range(process.thread(0)..=process.thread(u32::MAX));
        let mut calls = Vec::from_iter(threads.flat_map(|(_, calls)| calls).copied());
        calls.sort_by_key(|call| call.start);
        calls
    }
}
