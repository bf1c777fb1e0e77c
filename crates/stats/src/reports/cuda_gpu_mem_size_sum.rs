//! The report `cuda_gpu_mem_size_sum`: CUDA GPU MemOps Summary (by Size).

use gpuscope_model::tables::memcpy;

use crate::summary::{Summary, rank, spread_columns};
use crate::{Column, Report, ReportOptions, Result, Rows, Unit, View, cells, cuda};

pub static REPORT: Report = Report {
    name: "cuda_gpu_mem_size_sum",
    title: "CUDA GPU MemOps Summary (by Size)",
    help: "How many bytes each kind of copy, migration and memset moved. Many small copies cost more than one large \
           one, so compare the median with the total.",
    options: &[],
    columns: &[
        &[
            Column::new("Total", Unit::Bytes, "The sizes added up"),
            Column::new("Count", Unit::Count, "How many there were"),
        ],
        &spread_columns(Unit::Bytes),
        &[Column::new("Operation", Unit::None, "The kind of copy, or memset")],
    ],
    needs: &[cuda::MEMORY_OPS],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let mut sizes = cuda::memory_values(view, memcpy::BYTES)?.summarize();
    rank(&mut sizes);
    let row = |(operation, size): (_, Summary)| {
        cells![size.total, size.count].into_iter().chain(size.spread()).chain(cells![operation])
    };
    Ok(sizes.into_iter().map(row).collect())
}
