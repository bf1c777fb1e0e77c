//! Groups the durations and sizes of CUDA calls and GPU work for the summary reports.

use std::borrow::Cow;

use gpuscope_model::tables::{api_call, kernel, memcpy, memset};
use gpuscope_model::{Col, StringId};
use rayon::prelude::*;

use super::{GpuOp, GpuOps, KernelNaming, OpName};
use crate::summary::{CHUNK, Groups, Summary, time_rows};
use crate::{Result, Rows, View, cells};

/// The durations of CUDA calls, by function.
pub fn api_times(view: &View) -> Result<Groups<StringId>> {
    let parts = view.scan(api_call::TABLE, &[api_call::NAME.name], |calls| {
        let names = calls.column(api_call::NAME);
        calls.iter().map(|call| (names.value(call.row), call.duration())).collect()
    });
    Ok(Groups::merge(parts?))
}

/// A kernel's name, and its values in some columns.
type KernelKey<'v, const N: usize> = (Cow<'v, str>, [u32; N]);

/// Summarizes [`kernel_times`], in the order that nsys gives to kernels with equal totals.
pub fn kernel_summaries<'v, const N: usize>(
    view: &'v View,
    naming: KernelNaming,
    details: [Col<u32>; N],
) -> Result<Vec<(KernelKey<'v, N>, Summary)>> {
    let mut summaries = match naming.with_range {
        true => summarize_kinds(GpuOps::kernels(view, naming, details)?),
        false => kernel_times(view, naming, details)?.summarize(),
    };
    summaries.sort_by_key(|(_, summary)| summary.count);
    Ok(summaries)
}

/// Summarizes the kernels of equal name and details, in the order of those keys.
///
/// With NVTX ranges in the names, nearly every kernel can have a name of its own. So this sorts the ops and moves the
/// names, where [`Groups`] would need a list and a copy of the name for each group.
fn summarize_kinds<const N: usize>(work: GpuOps<'_, [u32; N]>) -> Vec<(KernelKey<'_, N>, Summary)> {
    let GpuOps { mut ops, mut kinds } = work;
    let key = |kind: u32| (&kinds[kind as usize].name, kinds[kind as usize].detail);
    let mut sorted = Vec::from_iter(0..kinds.len() as u32);
    sorted.par_sort_unstable_by_key(|kind| key(*kind));
    // Each op gets the position in `sorted` of the first kind that has its key.
    let mut first_equal = vec![0; kinds.len()];
    let mut position = 0;
    for equal in sorted.chunk_by(|a, b| key(*a) == key(*b)) {
        equal.iter().for_each(|kind| first_equal[*kind as usize] = position);
        position += equal.len() as u32;
    }
    ops.iter_mut().for_each(|op| op.kind = first_equal[op.kind as usize]);
    ops.par_sort_by_key(|op| op.kind);

    let summarize = |group: &[GpuOp]| {
        let summary = Summary::of(&mut Vec::from_iter(group.iter().map(GpuOp::duration)))?;
        let kind = &mut kinds[sorted[group[0].kind as usize] as usize];
        Some(((std::mem::take(&mut kind.name), kind.detail), summary))
    };
    ops.chunk_by(|a, b| a.kind == b.kind).filter_map(summarize).collect()
}

/// The durations of kernels, by name and by their values in the `details` columns.
pub fn kernel_times<'v, const N: usize>(
    view: &'v View,
    naming: KernelNaming,
    details: [Col<u32>; N],
) -> Result<Groups<KernelKey<'v, N>>> {
    if naming.with_range {
        let work = GpuOps::kernels(view, naming, details)?;
        let parts = work.ops.par_chunks(CHUNK).map(|ops| ops.iter().map(|op| (op.kind, op.duration())).collect());
        return Ok(Groups::<u32>::merge(parts.collect::<Vec<_>>()).rekey(|kind| {
            let kind = &work.kinds[kind as usize];
            (kind.name.clone(), kind.detail)
        }));
    }
    // With no join to make, only the durations need to be kept.
    let strings = view.strings()?;
    let parts = view.scan(kernel::TABLE, &naming.columns(&details), |kernels| {
        let describe = naming.reader(kernels, details);
        kernels.iter().map(|kernel| (describe(kernel.row), kernel.duration())).collect()
    })?;
    Ok(Groups::merge(parts).rekey(|(name, detail): (OpName, _)| (name.text(strings), detail)))
}

/// The durations of copies and memsets, summarized by the name of the operation, such as `[CUDA memset]`.
pub fn memory_op_summaries<'v>(view: &'v View) -> Result<Vec<(Cow<'v, str>, Summary)>> {
    Ok(memory_values(view, memcpy::DURATION)?.summarize())
}

/// The values of a column that copies and memsets both have, by the kind of operation.
pub fn memory_values<'v>(view: &'v View, column: Col<i64>) -> Result<Groups<Cow<'v, str>>> {
    let strings = view.strings()?;
    let copies = view.scan(memcpy::TABLE, &[column.name, memcpy::COPY_KIND.name], |copies| {
        let (values, kinds) = (copies.column(column), copies.column(memcpy::COPY_KIND));
        copies
            .iter()
            .map(|copy| (OpName::Memcpy { copy_kind: kinds.value(copy.row) }, values.value(copy.row)))
            .collect()
    })?;
    let memsets = view.scan(memset::TABLE, &[column.name], |memsets| {
        let values = memsets.column(column);
        memsets.iter().map(|memset| (OpName::Memset, values.value(memset.row))).collect()
    })?;
    Ok(Groups::merge(copies.into_iter().chain(memsets)).rekey(|name: OpName| name.text(strings)))
}

/// The rows of a summary of kernels, memory operations and the given `calls`.
pub fn by_category<'v>(view: &'v View, naming: KernelNaming, calls: Groups<&'v str>) -> Result<Rows<'v>> {
    let groups = Groups::merge([
        calls.rekey(|name| (name.into(), "CUDA_API")),
        kernel_times(view, naming, [])?.rekey(|(name, [])| (name, "CUDA_KERNEL")),
        memory_values(view, memcpy::DURATION)?.rekey(|name| (name, "MEMORY_OPER")),
    ]);
    Ok(time_rows(groups.summarize(), |(name, category)| cells![category, name]))
}
