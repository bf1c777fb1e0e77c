//! The report `nvtx_kern_sum`: NVTX Range Kernel Summary.

use std::cmp::Reverse;

use gpuscope_model::ThreadId;
use rayon::prelude::*;

use crate::cuda::{self, GpuOps, KernelNaming, LaunchCall};
use crate::nvtx::{self, KernelCall, KernelCalls, NvtxRanges, RangeNesting, RangeStyle};
use crate::summary::{Groups, Summary, spread_columns};
use crate::{Column, Report, ReportOptions, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "nvtx_kern_sum",
    title: "NVTX Range Kernel Summary",
    help: "The kernels that each NVTX range launched, for each thread. A kernel belongs to every range that contains \
           its launch call on the same thread, so it shows under an outer range as well as an inner one, and its \
           time counts twice where two ranges of one name nest. Rows without a range hold the kernels that were \
           launched outside all ranges.",
    options: KernelNaming::OPTIONS_WITHOUT_RANGE,
    columns: &[
        &[nvtx::name_column("NVTX Range"), nvtx::STYLE],
        &nvtx::THREAD_COLUMNS,
        &[
            Column::new("NVTX Inst", Unit::Count, "The ranges of this name that launched the kernel").with_detail(1),
            Column::new("Kern Inst", Unit::Count, "How often the kernel ran"),
            Column::new("Total Time", Unit::Duration, "The kernel's durations added up"),
        ],
        &spread_columns(Unit::Duration),
        &[Column::new("Kernel Name", Unit::Symbol, "The kernel")],
    ],
    needs: &[nvtx::EVENTS, cuda::KERNELS],
    run,
};

/// The launching thread, which a kernel without a call lacks, and the kernel's name.
type ThreadAndKernel<'w> = (Option<ThreadId>, &'w str);

/// One row of the report. There can be millions, so it holds no text.
struct RangeKernelRow {
    /// The style of the ranges and an index into the sorted names of all ranges.
    range: Option<(u32, RangeStyle)>,
    range_count: u32,
    kernel_count: u32,
    times: Summary,
}

impl RangeKernelRow {
    fn new(range: Option<(u32, RangeStyle)>, range_count: usize, (times, kernel_count): (Summary, usize)) -> Self {
        Self { range, range_count: range_count as u32, kernel_count: kernel_count as u32, times }
    }
}

fn run<'v>(view: &'v View<'v>, options: &ReportOptions) -> Result<Rows<'v>> {
    let ranges = NvtxRanges::load_within_threads(view)?;
    let nesting = RangeNesting::new(&ranges.all)?;
    let (names, name_of_label) = ranges.sorted_names();
    let work = GpuOps::kernels(view, KernelNaming::new(options), [])?;
    let kernels = calls_by_kernel(&work, work.launches(view)?).reduce_with_key(|(thread, _), calls| {
        let around = thread.map(|thread| (thread, &nesting));
        Some(rows_of_kernel(KernelCalls::new(calls), around, &ranges, &name_of_label))
    });
    let kernels = Vec::from_iter(
        kernels
            .into_iter()
            .map(|((thread, name), rows)| (thread.map(|thread| (thread.pid(), thread.tid())), name.to_owned(), rows)),
    );

    let positions =
        (0..).zip(&kernels).flat_map(|(kernel, (.., rows))| (0..rows.len() as u32).map(move |row| (kernel, row)));
    let mut order: Vec<(u32, u32)> = positions.collect();
    order.par_sort_unstable_by_key(|&(kernel, row)| {
        let (thread, _, rows) = &kernels[kernel as usize];
        let row = &rows[row as usize];
        let (name, style) = row.range.unzip();
        (name, *thread, Reverse(row.times.total), style, kernel)
    });

    Ok(Rows::lazy(order.len(), (order, kernels, names), |(order, kernels, names), index, cells| {
        let (thread, kernel, rows) = &kernels[order[index].0 as usize];
        let row = &rows[order[index].1 as usize];
        let (pid, tid) = thread.unzip();
        let (name, style) = row.range.map(|(name, style)| (names[name as usize].as_str(), style.name())).unzip();
        cells.extend(cells![name, style, pid, tid, row.range_count, row.kernel_count, row.times.total]);
        cells.extend(row.times.spread());
        cells.push(kernel.as_str().into());
    }))
}

fn calls_by_kernel<'w>(
    work: &'w GpuOps<[u32; 0]>,
    launches: Vec<Vec<LaunchCall>>,
) -> Groups<ThreadAndKernel<'w>, KernelCall> {
    let mut has_call = vec![false; work.ops.len()];
    launches.iter().flatten().for_each(|call| has_call[call.op as usize] = true);
    let without_call = (0..).zip(&work.ops).filter(|(op, _)| !has_call[*op as usize]);
    let without_call = without_call
        .map(|(op, kernel)| ((None, kernel.kind), KernelCall { start: 0, end: 0, op, duration: kernel.duration() }));

    let parts = launches.into_par_iter().map(|calls| {
        Groups::from_iter(calls.iter().map(|call @ &LaunchCall { start, end, thread, op, .. }| {
            let kernel = work.op(call);
            ((Some(thread), kernel.kind), KernelCall { start, end, op, duration: kernel.duration() })
        }))
    });
    let parts = parts.collect::<Vec<_>>().into_iter().chain([without_call.collect()]);
    Groups::merge(parts).rekey(|(thread, kind)| (thread, &*work.kinds[kind as usize].name))
}

/// A row for each name and style of the ranges around the calls, and one for the calls outside all ranges.
fn rows_of_kernel(
    mut calls: KernelCalls,
    thread: Option<(ThreadId, &RangeNesting)>,
    ranges: &NvtxRanges,
    name_of_label: &[u32],
) -> Vec<RangeKernelRow> {
    let around = thread.map(|(thread, nesting)| nesting.around_any(thread, calls.spans())).unwrap_or_default();
    let mut around = Vec::from_iter(around.into_iter().map(|index| &ranges.all[index]));
    let mut rows =
        Vec::from_iter(calls.outside(around.iter().copied()).map(|times| RangeKernelRow::new(None, 0, times)));

    let key = |range: &nvtx::NvtxRange| (name_of_label[range.label as usize], range.style);
    around.sort_by_key(|range| key(range));
    let groups = around.chunk_by(|a, b| key(a) == key(b));
    rows.reserve_exact(groups.clone().count());
    for group in groups {
        rows.extend(
            calls
                .inside(group.iter().copied())
                .map(|times| RangeKernelRow::new(Some(key(group[0])), group.len(), times)),
        );
    }
    rows
}
