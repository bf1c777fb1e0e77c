//! The report `nvtx_startend_sum`: NVTX Start/End Range Summary.

use crate::nvtx::{self, NvtxRanges, RangeStyle};
use crate::summary::{time_columns, time_rows};
use crate::{Report, ReportOptions, Result, Rows, View, cells};

pub static REPORT: Report = Report {
    name: "nvtx_startend_sum",
    title: "NVTX Start/End Range Summary",
    help: "Like nvtx_sum, for only the ranges that nvtxRangeStart opens, which may overlap and end on another thread.",
    options: &[],
    columns: &[&time_columns("Instances"), &[nvtx::name_column("Range")]],
    needs: &[nvtx::EVENTS],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    Ok(time_rows(NvtxRanges::load(view)?.durations(&[RangeStyle::StartEnd]).summarize(), |(name, _)| cells![name]))
}
