//! The report `nvtx_gpu_proj_trace`: NVTX GPU Projection Trace.

use crate::nvtx::{self, Projection, RangeTree};
use crate::{Column, Report, ReportOptions, Result, Rows, Unit, View, cells, cuda};

pub static REPORT: Report = Report {
    name: "nvtx_gpu_proj_trace",
    title: "NVTX GPU Projection Trace",
    help: "Every NVTX range that launched GPU work, in stored order, with the span of that work on the GPU. \
           nvtx_gpu_proj_sum says how work is assigned to a range.",
    options: &[],
    columns: &[
        &[
            nvtx::name_column("Name"),
            Column::new("Projected Start", Unit::Timestamp, "When its first GPU work began"),
            Column::new("Projected Duration", Unit::Duration, "From then until its last GPU work ended"),
            Column::new("Orig Start", Unit::Timestamp, "When the range began on the host").with_detail(2),
            Column::new("Orig Duration", Unit::Duration, "How long it lasted there").with_detail(1),
            nvtx::STYLE,
        ],
        &nvtx::THREAD_COLUMNS,
        &[Column::new("NumGPUOps", Unit::Count, "Its launches; a graph is one").with_detail(1)],
        &RangeTree::COLUMNS,
    ],
    needs: &[nvtx::EVENTS, cuda::GPU_WORK, cuda::CALLS],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let projection = Projection::new(view)?;
    Ok(Rows::lazy(projection.projected.len(), projection, |Projection { ranges, tree, projected }, index, row| {
        let on_gpu = projected[index];
        let range = &ranges.all[on_gpu.range];
        row.extend(cells![ranges.name(range), on_gpu.start, on_gpu.duration(), range.start, range.duration()]);
        row.extend(cells![range.style.name(), range.thread.pid(), range.thread.tid(), on_gpu.launches]);
        row.extend(tree.cells(&ranges.all, on_gpu.range));
    }))
}
