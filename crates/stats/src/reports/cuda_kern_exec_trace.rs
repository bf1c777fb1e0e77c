//! The report `cuda_kern_exec_trace`: CUDA Kernel Launch & Exec Time Trace.

use gpuscope_model::tables::kernel::{BLOCK_X, BLOCK_Y, BLOCK_Z, DEVICE, GRID_X, GRID_Y, GRID_Z};

use crate::cuda::{self, GpuOps, KernelNaming, dimensions};
use crate::summary::concat;
use crate::{Column, Report, ReportOptions, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "cuda_kern_exec_trace",
    title: "CUDA Kernel Launch & Exec Time Trace",
    help: "Every kernel with the call that launched it, by the start of the call: the time in the call, the wait in \
           the queue, and the run on the GPU. A kernel that starts before its call returns has no queue time.",
    options: KernelNaming::OPTIONS,
    columns: &[
        &[
            Column::new("API Start", Unit::Timestamp, "When the call began"),
            Column::new("API Dur", Unit::Duration, "How long it took to return"),
            Column::new("Queue Start", Unit::Timestamp, "When it returned").with_detail(4),
            Column::new("Queue Dur", Unit::Duration, "From then until the kernel began"),
            Column::new("Kernel Start", Unit::Timestamp, "When the kernel began").with_detail(3),
            Column::new("Kernel Dur", Unit::Duration, "How long it ran"),
            Column::new("Total Dur", Unit::Duration, "From the start of the call until both had ended").with_detail(1),
        ],
        &cuda::LAUNCHER_COLUMNS,
        &[Column::new("API Function", Unit::None, "The function that launched it").with_detail(3)],
        &cuda::SHAPE_COLUMNS,
        &[Column::new("Kernel Name", Unit::Symbol, "The kernel")],
    ],
    needs: &[cuda::KERNELS, cuda::CALLS],
    run,
};

fn run<'v>(view: &'v View<'v>, options: &ReportOptions) -> Result<Rows<'v>> {
    let strings = view.strings()?;
    let details = [DEVICE, GRID_X, GRID_Y, GRID_Z, BLOCK_X, BLOCK_Y, BLOCK_Z];
    let work = GpuOps::kernels(view, KernelNaming::new(options), details)?;
    let mut launches = concat(work.launches(view)?);
    launches.sort_by_key(|call| (call.start, call.op));
    let shape = |[_, x, y, z, block @ ..]: [u32; 7]| [dimensions([x, y, z]), dimensions(block)];
    let shapes: Vec<[String; 2]> = work.kinds.iter().map(|kind| shape(kind.detail)).collect();

    Ok(Rows::lazy(
        launches.len(),
        (launches, work, shapes, strings),
        |(launches, work, shapes, strings), index, row| {
            let call = &launches[index];
            let kernel = work.op(call);
            let kind = work.kind(kernel);
            let [grid, block] = &shapes[kernel.kind as usize];
            let queue_time = call.queue_time(kernel);
            let [device, ..] = kind.detail;
            row.extend(cells![
                call.start,
                call.duration(),
                queue_time.map(|_| call.end),
                queue_time,
                kernel.start,
                kernel.duration(),
                call.total_time(kernel),
                call.thread.pid(),
                call.thread.tid(),
                device,
                cuda::api_name(strings, call.name),
                grid.as_str(),
                block.as_str(),
                &*kind.name,
            ]);
        },
    ))
}
