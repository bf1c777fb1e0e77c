//! Joins GPU work to the calls that launched it, on process and correlation id.

use std::sync::atomic::{AtomicUsize, Ordering};

use gpuscope_model::tables::api_call;
use gpuscope_model::{ProcessId, StringId, ThreadId};
use rustc_hash::FxHashMap;

use super::{GpuOp, GpuOps};
use crate::summary::concat;
use crate::{Error, Events, Result, View};

/// A real op has one call, or two where a runtime call wraps a driver call. Without a limit, a file whose ids are all
/// equal would pair every call with every op.
const MAX_CALLS_PER_OP: usize = 8;
/// This many pairs are allowed beyond that limit, so that no small trace is refused.
const SPARE_PAIRS: usize = 1 << 20;

/// The most pairs of a call and an op that a trace with this many ops may have.
pub(super) fn max_pairs(ops: usize) -> usize {
    ops * MAX_CALLS_PER_OP + SPARE_PAIRS
}

/// A call and one op that it launched. A graph launch has many ops, and nested calls share theirs.
#[derive(Clone, Copy, Debug)]
pub struct LaunchCall {
    pub start: i64,
    pub end: i64,
    pub thread: ThreadId,
    pub name: StringId,
    /// An index into [`GpuOps::ops`].
    pub op: u32,
}

impl LaunchCall {
    pub fn duration(&self) -> i64 {
        self.end - self.start
    }

    /// The time from the call's return to the start of its op, or `None` if the op started first.
    pub fn queue_time(&self, op: &GpuOp) -> Option<i64> {
        (op.start >= self.end).then(|| op.start.saturating_sub(self.end))
    }

    /// The time from the start of the call until both it and its op have ended.
    pub fn total_time(&self, op: &GpuOp) -> i64 {
        op.end.max(self.end).saturating_sub(self.start)
    }
}

/// Splits a part of [`GpuOps::launches`] into the calls of each op.
pub fn by_op(launches: &[LaunchCall]) -> impl Iterator<Item = &[LaunchCall]> {
    launches.chunk_by(|a, b| a.op == b.op)
}

/// The correlation id and the index of each op of a process, sorted.
type OpsById = Vec<(u32, u32)>;

impl<D: Copy + Send + Sync> GpuOps<'_, D> {
    /// Every pair of an op and a call with its id, in parts. All pairs of one op are next to each other.
    pub fn launches(&self, view: &View) -> Result<Vec<Vec<LaunchCall>>> {
        let index = self.index();
        let pairs = AtomicUsize::new(0);
        let max_pairs = max_pairs(self.ops.len());
        let columns = [api_call::THREAD.name, api_call::CORRELATION.name, api_call::NAME.name];
        let parts = view.scan(api_call::TABLE, &columns, |calls| {
            let launches = pair_up(calls, &index, max_pairs.checked_sub(pairs.load(Ordering::Relaxed))?)?;
            (pairs.fetch_add(launches.len(), Ordering::Relaxed) + launches.len() <= max_pairs).then_some(launches)
        })?;
        let parts: Vec<Vec<LaunchCall>> =
            parts.into_iter().collect::<Option<_>>().ok_or(Error::RepeatedCorrelationIds)?;
        if !self.has_op_in_several_parts(&parts) {
            return Ok(parts);
        }
        let mut launches = concat(parts);
        launches.sort_by_key(|launch| launch.op);
        Ok(vec![launches])
    }

    fn has_op_in_several_parts(&self, parts: &[Vec<LaunchCall>]) -> bool {
        let ends = parts.iter().flat_map(|part| Some([part.first()?.op, part.last()?.op]));
        if ends.is_sorted_by(|[_, last], [first, _]| last < first) {
            return false;
        }
        let mut seen = vec![false; self.ops.len()];
        parts.iter().any(|part| by_op(part).any(|calls| std::mem::replace(&mut seen[calls[0].op as usize], true)))
    }

    pub fn op(&self, launch: &LaunchCall) -> &GpuOp {
        &self.ops[launch.op as usize]
    }

    fn index(&self) -> FxHashMap<ProcessId, OpsById> {
        let mut index: FxHashMap<ProcessId, OpsById> = FxHashMap::default();
        let mut first = 0;
        for ops in self.ops.chunk_by(|a, b| self.kind(a).process == self.kind(b).process) {
            let ids = ops.iter().map(|op| op.correlation).zip(first..).filter(|(id, _)| *id != 0);
            index.entry(self.kind(&ops[0]).process).or_default().extend(ids);
            first += ops.len() as u32;
        }
        index.values_mut().for_each(|ids| ids.sort());
        index
    }
}

/// Pairs each call with its ops. It returns `None` if there are more than `max_pairs` pairs.
fn pair_up(calls: &Events, index: &FxHashMap<ProcessId, OpsById>, max_pairs: usize) -> Option<Vec<LaunchCall>> {
    let (threads, names) = (calls.column(api_call::THREAD), calls.column(api_call::NAME));
    let correlations = calls.column(api_call::CORRELATION);
    let mut launches = Vec::new();
    let mut near = 0;
    let mut process = None;
    let mut ops = &[][..];
    for call in calls.iter() {
        let thread = threads.value(call.row);
        let id = correlations.value(call.row);
        if process.replace(thread.process()) != process {
            ops = index.get(&thread.process()).map_or(&[], Vec::as_slice);
        }
        near = first_at_least(ops, id, near);
        for &(_, op) in ops[near..].iter().take_while(|(op_id, _)| *op_id == id) {
            launches.push(LaunchCall { start: call.start, end: call.end, thread, name: names.value(call.row), op });
        }
        if launches.len() > max_pairs {
            return None;
        }
    }
    launches.sort_by_key(|launch| launch.op);
    Some(launches)
}

/// The index of the first op whose id is at least `id`. Ids rise from call to call, so it is nearly always the last
/// answer, `near`, or the next index.
#[inline]
fn first_at_least(ops: &[(u32, u32)], id: u32, near: usize) -> usize {
    let is_answer = |at: usize| {
        ops.get(at).is_some_and(|op| op.0 >= id) && at.checked_sub(1).is_none_or(|before| ops[before].0 < id)
    };
    (near..near + 2).find(|at| is_answer(*at)).unwrap_or_else(|| ops.partition_point(|op| op.0 < id))
}
