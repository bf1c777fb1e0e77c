//! The report `cuda_gpu_mem_time_sum`: CUDA GPU MemOps Summary (by Time).

use crate::summary::{time_columns, time_rows};
use crate::{Column, Report, ReportOptions, Result, Rows, Unit, View, cells, cuda};

pub static REPORT: Report = Report {
    name: "cuda_gpu_mem_time_sum",
    title: "CUDA GPU MemOps Summary (by Time)",
    help: "How long the GPU spent on each kind of copy, on migrations of unified memory, and on memsets.",
    options: &[],
    columns: &[&time_columns("Count"), &[Column::new("Operation", Unit::None, "The kind of copy, or memset")]],
    needs: &[cuda::MEMORY_OPS],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    Ok(time_rows(cuda::memory_op_summaries(view)?, |operation| cells![operation]))
}
