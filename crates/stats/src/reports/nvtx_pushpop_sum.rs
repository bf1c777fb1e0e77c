//! The report `nvtx_pushpop_sum`: NVTX Push/Pop Range Summary.

use crate::nvtx::{self, NvtxRanges, RangeStyle};
use crate::summary::{time_columns, time_rows};
use crate::{Report, ReportOptions, Result, Rows, View, cells};

pub static REPORT: Report = Report {
    name: "nvtx_pushpop_sum",
    title: "NVTX Push/Pop Range Summary",
    help: "Like nvtx_sum, for only the ranges that nvtxRangePush opens, which nest within a thread.",
    options: &[],
    columns: &[&time_columns("Instances"), &[nvtx::name_column("Range")]],
    needs: &[nvtx::EVENTS],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    Ok(time_rows(NvtxRanges::load(view)?.durations(&[RangeStyle::PushPop]).summarize(), |(name, _)| cells![name]))
}
