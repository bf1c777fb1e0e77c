//! The report `nvtx_sum`: NVTX Range Summary.

use crate::nvtx;
use crate::summary::{time_columns, time_rows};
use crate::{Report, ReportOptions, Result, Rows, View, cells};

pub static REPORT: Report = Report {
    name: "nvtx_sum",
    title: "NVTX Range Summary",
    help: "How long the program's NVTX ranges lasted on the host, by name. A range's time includes that of the ranges \
           inside it. For their time on the GPU, see nvtx_gpu_proj_sum.",
    options: &[],
    columns: &[&time_columns("Instances"), &[nvtx::STYLE, nvtx::name_column("Range")]],
    needs: &[nvtx::EVENTS],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    Ok(time_rows(nvtx::range_summaries(view)?, |(name, style)| cells![style.name(), name]))
}
