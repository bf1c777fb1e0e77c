//! The report `cuda_gpu_kern_gb_sum`: CUDA GPU Kernel/Grid/Block Summary.

use gpuscope_model::tables::kernel::{BLOCK_X, BLOCK_Y, BLOCK_Z, GRID_X, GRID_Y, GRID_Z};

use crate::cuda::{self, KernelNaming, dimensions};
use crate::summary::{time_columns, time_rows};
use crate::{Column, Report, ReportOptions, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "cuda_gpu_kern_gb_sum",
    title: "CUDA GPU Kernel/Grid/Block Summary",
    help: "Like cuda_gpu_kern_sum, with a row for each grid and block size that a kernel was launched with. It tells \
           a kernel's small problems from its large ones.",
    options: KernelNaming::OPTIONS,
    columns: &[&time_columns("Instances"), &cuda::SHAPE_COLUMNS, &[Column::new("Name", Unit::Symbol, "The kernel")]],
    needs: &[cuda::KERNELS],
    run,
};

fn run<'v>(view: &'v View<'v>, options: &ReportOptions) -> Result<Rows<'v>> {
    let shape = [GRID_X, GRID_Y, GRID_Z, BLOCK_X, BLOCK_Y, BLOCK_Z];
    let times = cuda::kernel_summaries(view, KernelNaming::new(options), shape)?;
    Ok(time_rows(times, |(name, [x, y, z, block @ ..])| cells![dimensions([x, y, z]), dimensions(block), name]))
}
