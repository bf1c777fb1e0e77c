//! The report `cuda_gpu_kern_sum`: CUDA GPU Kernel Summary.

use crate::cuda::{self, KernelNaming};
use crate::summary::{time_columns, time_rows};
use crate::{Column, Report, ReportOptions, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "cuda_gpu_kern_sum",
    title: "CUDA GPU Kernel Summary",
    help: "How long each kernel ran on the GPU, over all processes and devices. Start here to find the kernels that \
           matter.",
    options: KernelNaming::OPTIONS,
    columns: &[&time_columns("Instances"), &[Column::new("Name", Unit::Symbol, "The kernel")]],
    needs: &[cuda::KERNELS],
    run,
};

fn run<'v>(view: &'v View<'v>, options: &ReportOptions) -> Result<Rows<'v>> {
    let times = cuda::kernel_summaries(view, KernelNaming::new(options), [])?;
    Ok(time_rows(times, |(name, [])| cells![name]))
}
