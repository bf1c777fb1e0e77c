//! Kernels, copies and memsets in a compact form.

use std::borrow::Cow;
use std::hash::Hash;

use gpuscope_model::tables::kernel;
use gpuscope_model::{Col, ProcessId, TableDef};
use rayon::prelude::*;

use super::{KernelNaming, OpName, by_op};
use crate::numbering::Numbering;
use crate::nvtx::{NvtxRanges, RangeNesting};
use crate::{Events, Result, View};

// Every table of GPU work names these columns alike.
const PROCESS: Col<ProcessId> = kernel::PROCESS;
const CORRELATION: Col<u32> = kernel::CORRELATION;

/// One kernel, copy, memset or graph. All else about it is in its [`OpKind`], which millions of ops may share.
#[derive(Clone, Copy, Debug)]
pub struct GpuOp {
    pub start: i64,
    pub end: i64,
    /// The correlation id, which is zero if no call launched the op.
    pub correlation: u32,
    /// An index into [`GpuOps::kinds`].
    pub kind: u32,
}

impl GpuOp {
    pub fn duration(&self) -> i64 {
        self.end - self.start
    }
}

/// The process, name and details that several ops share. Equal kinds may occur more than once.
#[derive(Clone, Debug)]
pub struct OpKind<'v, D> {
    pub process: ProcessId,
    pub name: Cow<'v, str>,
    /// Any further values that the report needs.
    pub detail: D,
}

/// The ops of one part of a table.
pub struct OpBatch<D> {
    pub(super) ops: Vec<GpuOp>,
    pub(super) kinds: Vec<(ProcessId, OpName, D)>,
}

impl<D: Copy + Eq + Hash> OpBatch<D> {
    /// `describe` gives the name and the detail of a row.
    pub fn new(events: &Events, describe: impl Fn(usize) -> (OpName, D)) -> Self {
        let (processes, correlations) = (events.column(PROCESS), events.column(CORRELATION));
        let mut kinds = Numbering::default();
        let ops = events.iter().map(|event| {
            let (name, detail) = describe(event.row);
            let kind = kinds.number((processes.value(event.row), name, detail));
            GpuOp { start: event.start, end: event.end, correlation: correlations.value(event.row), kind }
        });
        Self { ops: ops.collect(), kinds: kinds.into_keys() }
    }
}

/// The GPU work of a trace: small ops, and the kinds that they share.
pub struct GpuOps<'v, D> {
    /// The ops, in stored order.
    pub ops: Vec<GpuOp>,
    pub kinds: Vec<OpKind<'v, D>>,
}

impl<D> Default for GpuOps<'_, D> {
    fn default() -> Self {
        Self { ops: Vec::new(), kinds: Vec::new() }
    }
}

impl<'v, const N: usize> GpuOps<'v, [u32; N]> {
    /// All kernels, with the values of some columns as their detail. A null reads as zero.
    pub fn kernels(view: &'v View, naming: KernelNaming, details: [Col<u32>; N]) -> Result<Self> {
        let mut work = Self::default();
        work.load(view, kernel::TABLE, &naming.columns(&details), |kernels| {
            OpBatch::new(kernels, naming.reader(kernels, details))
        })?;
        if naming.with_range {
            // A kernel keeps its range even if a filter hides its launch.
            work.prefix_with_ranges(&view.unfiltered())?;
        }
        Ok(work)
    }
}

impl<'v> GpuOps<'v, u32> {
    /// One nameless op for each launch, which spans all the kernels, copies and memsets that it launched. Its detail is
    /// its GPU.
    pub fn by_launch(view: &'v View) -> Result<Self> {
        let mut work = Self::default();
        for table in super::GPU_WORK.any_of {
            work.load(view, table, &[kernel::DEVICE.name], |ops| {
                let devices = ops.column(kernel::DEVICE);
                OpBatch::new(ops, |row| (OpName::None, devices.value(row)))
            })?;
        }
        let launch = |op: &GpuOp| (work.kinds[op.kind as usize].process, op.correlation);
        work.ops.par_sort_by_key(launch);
        work.ops.dedup_by(|next, kept| {
            let is_same = launch(next) == launch(kept);
            if is_same {
                (kept.start, kept.end) = (kept.start.min(next.start), kept.end.max(next.end));
            }
            is_same
        });
        Ok(work)
    }
}

impl<'v, D: Copy + Send + Sync> GpuOps<'v, D> {
    /// Appends the ops of a table. `read` may use the given `columns`.
    pub fn load(
        &mut self,
        view: &'v View,
        table: &TableDef,
        columns: &[&str],
        read: impl Fn(&Events) -> OpBatch<D> + Sync,
    ) -> Result<()> {
        let strings = view.strings()?;
        let parts = view.scan(table, &[columns, &[PROCESS.name, CORRELATION.name]].concat(), read)?;
        self.ops.reserve_exact(parts.iter().map(|part| part.ops.len()).sum());
        for OpBatch { ops, kinds } in parts {
            let earlier = self.kinds.len() as u32;
            self.ops.extend(ops.into_iter().map(|op| GpuOp { kind: earlier + op.kind, ..op }));
            let named = |(process, name, detail): (_, OpName, _)| OpKind { process, name: name.text(strings), detail };
            self.kinds.extend(kinds.into_iter().map(named));
        }
        Ok(())
    }

    pub fn kind(&self, op: &GpuOp) -> &OpKind<'v, D> {
        &self.kinds[op.kind as usize]
    }

    pub fn map_details<E>(self, convert: impl Fn(D) -> E) -> GpuOps<'v, E> {
        let convert = |OpKind { process, name, detail }| OpKind { process, name, detail: convert(detail) };
        GpuOps { ops: self.ops, kinds: self.kinds.into_iter().map(convert).collect() }
    }

    fn prefix_with_ranges(&mut self, view: &View) -> Result<()> {
        let ranges = NvtxRanges::load_within_threads(view)?;
        if ranges.all.is_empty() {
            return Ok(());
        }
        let nesting = RangeNesting::new(&ranges.all)?;
        let launches = self.launches(view)?;
        let labelled = launches.par_iter().flat_map_iter(|part| by_op(part)).filter_map(|calls| {
            let around = calls.iter().filter_map(|call| nesting.around(call.thread, call.start, call.end).next());
            Some((calls[0].op, around.map(|index| &ranges.all[index]).max_by_key(|range| range.start)?.label))
        });

        let plain = self.kinds.len() as u32;
        let mut prefixed = Numbering::default();
        for (op, label) in labelled.collect::<Vec<_>>() {
            let op = &mut self.ops[op as usize];
            op.kind = plain + prefixed.number((op.kind, label));
        }
        for (kind, label) in prefixed.into_keys() {
            let mut kind = self.kinds[kind as usize].clone();
            if let Some(text) = ranges.label(label).text() {
                kind.name = [text, "/", &kind.name].concat().into();
            }
            self.kinds.push(kind);
        }
        Ok(())
    }
}
