//! The report `cuda_gpu_sum`: CUDA GPU Summary (Kernels/MemOps).

use crate::cuda::{self, KernelNaming};
use crate::summary::{Groups, time_columns};
use crate::{Column, Report, Unit};

pub static REPORT: Report = Report {
    name: "cuda_gpu_sum",
    title: "CUDA GPU Summary (Kernels/MemOps)",
    help: "Everything that ran on the GPU in one ranking: kernels by name, and copies and memsets by kind.",
    options: KernelNaming::OPTIONS,
    columns: &[
        &time_columns("Instances"),
        &[
            Column::new("Category", Unit::None, "CUDA_KERNEL or MEMORY_OPER").with_detail(1),
            Column::new("Operation", Unit::Symbol, "The kernel, or the kind of copy"),
        ],
    ],
    needs: &[cuda::GPU_WORK],
    run: |view, options| cuda::by_category(view, KernelNaming::new(options), Groups::default()),
};
