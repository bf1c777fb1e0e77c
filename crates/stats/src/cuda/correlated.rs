//! All GPU work in a packed form, in which the calls of a long trace find their ops one part of the table at a time.

use std::sync::atomic::{AtomicUsize, Ordering};

use gpuscope_model::ProcessId;
use gpuscope_model::tables::api_call;
use rustc_hash::FxHashMap;

use super::launches::max_pairs;
use super::work::OpKind;
use super::{GpuOp, GpuWorkDetail, LaunchCall, OpBatch, activity};
use crate::numbering::Numbering;
use crate::packed::{Packable, Packed, partition_point};
use crate::{Error, Events, Result, View};

impl Packable for GpuOp {
    type Fields = [i64; 4];

    #[inline]
    fn to_fields(&self) -> [i64; 4] {
        [self.correlation.into(), self.start, self.duration(), self.kind.into()]
    }

    #[inline]
    fn from_fields([correlation, start, duration, kind]: [i64; 4]) -> Self {
        Self { start, end: start.wrapping_add(duration), correlation: correlation as u32, kind: kind as u32 }
    }
}

/// The ops of one process in one part of a table.
pub struct OpRun {
    pub process: ProcessId,
    /// The ops, sorted by correlation id. There is at least one, and its kind is an index into `kinds`.
    pub ops: Packed<GpuOp>,
    /// Indices into [`CorrelatedOps::kinds`].
    pub kinds: Vec<u32>,
}

/// All kernels, copies, memsets and whole graphs of a view.
pub struct CorrelatedOps<'v> {
    /// No two kinds are equal.
    pub kinds: Vec<OpKind<'v, GpuWorkDetail>>,
    /// The runs, in stored order.
    pub runs: Vec<OpRun>,
}

/// Splits a part by process. The kinds of each run are indices into those of the part.
fn runs_of(OpBatch { ops, kinds }: &mut OpBatch<GpuWorkDetail>) -> Vec<OpRun> {
    let process = |op: &GpuOp| kinds[op.kind as usize].0;
    ops.sort_by_key(|op| (process(op), op.correlation));
    let runs = ops.chunk_by(|a, b| process(a) == process(b)).map(|ops| {
        let (mut numbers, mut used) = (vec![None; kinds.len()], Vec::new());
        let renumbered = ops.iter().map(|op| {
            let kind = numbers[op.kind as usize].get_or_insert_with(|| {
                used.push(op.kind);
                used.len() as u32 - 1
            });
            GpuOp { kind: *kind, ..*op }
        });
        OpRun { process: process(&ops[0]), ops: renumbered.collect(), kinds: used }
    });
    runs.collect()
}

impl<'v> CorrelatedOps<'v> {
    pub fn load(view: &'v View) -> Result<Self> {
        let strings = view.strings()?;
        let parts = activity::scan(view, |mut part| (runs_of(&mut part), part.kinds))?;
        let (mut stored, mut runs) = (Numbering::default(), Vec::new());
        for (own, kinds) in parts {
            let numbers = Vec::from_iter(kinds.into_iter().map(|kind| stored.number(kind)));
            for mut run in own {
                run.kinds.iter_mut().for_each(|kind| *kind = numbers[*kind as usize]);
                runs.push(run);
            }
        }
        // Several strings can have one text.
        let named = stored.into_keys().into_iter().map(|(process, name, detail)| (process, name.text(strings), detail));
        let (named, mut distinct) = (Vec::from_iter(named), Numbering::default());
        let numbers = Vec::from_iter(named.iter().map(|kind| distinct.number(kind)));
        runs.iter_mut().flat_map(|run| &mut run.kinds).for_each(|kind| *kind = numbers[*kind as usize]);
        let kinds = distinct.into_keys().into_iter().cloned();
        Ok(Self { kinds: kinds.map(|(process, name, detail)| OpKind { process, name, detail }).collect(), runs })
    }

    /// Pairs the calls with their ops. `reduce` gets a run with the pairs that one part of the calls has with it, sorted
    /// by op. For each run, its results are returned in the stored order of the calls.
    pub fn join<T: Send>(
        &self,
        view: &View,
        reduce: impl Fn(&OpRun, &[LaunchCall]) -> T + Sync,
    ) -> Result<Vec<Vec<T>>> {
        let mut id_ranges = FxHashMap::<ProcessId, Vec<(u32, u32, usize)>>::default();
        for (index, OpRun { process, ops, .. }) in self.runs.iter().enumerate() {
            let [least, greatest] = [0, ops.len() - 1].map(|at| ops.at(at).correlation);
            id_ranges.entry(*process).or_default().push((least, greatest, index));
        }
        let spare_pairs = AtomicUsize::new(max_pairs(self.runs.iter().map(|run| run.ops.len()).sum()));
        let columns = [api_call::THREAD.name, api_call::CORRELATION.name, api_call::NAME.name];
        let parts = view.scan(api_call::TABLE, &columns, |calls| {
            let mut results = Vec::new();
            for calls in calls_by_id(calls).chunk_by(|a, b| a.thread.process() == b.thread.process()) {
                for &(least, greatest, run) in id_ranges.get(&calls[0].thread.process()).into_iter().flatten() {
                    if least > calls[calls.len() - 1].op || greatest < calls[0].op {
                        continue;
                    }
                    let later = &calls[calls.partition_point(|call| call.op < least)..];
                    let pairs = pair_up(later, &self.runs[run].ops, spare_pairs.load(Ordering::Relaxed))?;
                    let take = |spare: usize| spare.checked_sub(pairs.len());
                    spare_pairs.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).ok()?;
                    results.extend((!pairs.is_empty()).then(|| (run, reduce(&self.runs[run], &pairs))));
                }
            }
            Some(results)
        })?;
        let mut of_runs = Vec::from_iter(self.runs.iter().map(|_| Vec::new()));
        for part in parts {
            part.ok_or(Error::RepeatedCorrelationIds)?.into_iter().for_each(|(run, result)| of_runs[run].push(result));
        }
        Ok(of_runs)
    }
}

/// The calls that have a correlation id, sorted by process and id. Until they are paired, `op` holds that id.
fn calls_by_id(calls: &Events) -> Vec<LaunchCall> {
    let (threads, names) = (calls.column(api_call::THREAD), calls.column(api_call::NAME));
    let ids = calls.column(api_call::CORRELATION);
    let mut sorted = Vec::from_iter(calls.iter().map(|call| {
        let (thread, name, op) = (threads.value(call.row), names.value(call.row), ids.value(call.row));
        LaunchCall { start: call.start, end: call.end, thread, name, op }
    }));
    sorted.retain(|call| call.op != 0);
    sorted.sort_by_key(|call| (call.thread.process(), call.op));
    sorted
}

/// Pairs calls from [`calls_by_id`] with their ops. It returns `None` if there are more than `max_pairs` pairs.
fn pair_up(mut calls: &[LaunchCall], ops: &Packed<GpuOp>, max_pairs: usize) -> Option<Vec<LaunchCall>> {
    let mut pairs = Vec::new();
    let mut at = 0;
    while let Some((op, call)) = ops.get(at).zip(calls.first()) {
        if op.correlation < call.op {
            let is_before = |at: usize| ops.get(at).is_some_and(|op| op.correlation < call.op);
            at = if is_before(at + 1) { partition_point(at..ops.len(), is_before) } else { at + 1 };
            continue;
        }
        calls = &calls[calls.iter().take_while(|call| call.op < op.correlation).count()..];
        for call in calls.iter().take_while(|call| call.op == op.correlation) {
            pairs.push(LaunchCall { op: at as u32, ..*call });
        }
        if pairs.len() > max_pairs {
            return None;
        }
        at += 1;
    }
    Some(pairs)
}
