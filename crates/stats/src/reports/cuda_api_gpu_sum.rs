//! The report `cuda_api_gpu_sum`: CUDA Summary (API/Kernels/MemOps).

use gpuscope_model::tables::{api_call, kernel, memcpy, memset};

use crate::cuda::{self, KernelNaming};
use crate::summary::time_columns;
use crate::{Column, Report, ReportOptions, RequiredData, Result, Rows, Unit, View};

pub static REPORT: Report = Report {
    name: "cuda_api_gpu_sum",
    title: "CUDA Summary (API/Kernels/MemOps)",
    help: "CUDA calls, kernels, copies and memsets in one ranking. Calls run on the host while the rest runs on the \
           GPU, so the times overlap.",
    options: KernelNaming::OPTIONS,
    columns: &[
        &time_columns("Instances"),
        &[
            Column::new("Category", Unit::None, "CUDA_API, CUDA_KERNEL or MEMORY_OPER").with_detail(1),
            Column::new("Operation", Unit::Symbol, "The function, the kernel, or the kind of copy"),
        ],
    ],
    needs: &[RequiredData {
        what: "CUDA calls or GPU work",
        any_of: &[api_call::TABLE, kernel::TABLE, memcpy::TABLE, memset::TABLE],
    }],
    run,
};

fn run<'v>(view: &'v View<'v>, options: &ReportOptions) -> Result<Rows<'v>> {
    let strings = view.strings()?;
    let calls = cuda::api_times(view)?.rekey(|name| cuda::api_name(strings, name));
    cuda::by_category(view, KernelNaming::new(options), calls)
}
