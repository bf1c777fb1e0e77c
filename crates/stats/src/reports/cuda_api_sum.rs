//! The report `cuda_api_sum`: CUDA API Summary.

use crate::summary::{time_columns, time_rows};
use crate::{Column, Report, ReportOptions, Result, Rows, Unit, View, cells, cuda};

pub static REPORT: Report = Report {
    name: "cuda_api_sum",
    title: "CUDA API Summary",
    help: "The time that threads spent inside each CUDA runtime and driver function. A call that waits for the GPU \
           is charged for the wait.",
    options: &[],
    columns: &[&time_columns("Num Calls"), &[Column::new("Name", Unit::None, "The function")]],
    needs: &[cuda::CALLS],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let strings = view.strings()?;
    Ok(time_rows(cuda::api_times(view)?.summarize(), |name| cells![cuda::api_name(strings, name)]))
}
