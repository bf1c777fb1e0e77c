//! The report `cuda_kern_exec_sum`: CUDA Kernel Launch & Exec Time Summary.

use gpuscope_model::tables::kernel;
use rayon::prelude::*;

use crate::cuda::{self, GpuOps, KernelNaming, LaunchCall};
use crate::summary::{Groups, Summary, named_spread_columns};
use crate::{Cell, Column, Report, ReportOptions, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "cuda_kern_exec_sum",
    title: "CUDA Kernel Launch & Exec Time Summary",
    help: "Where the time of a launch goes, for each kernel, launch function, thread and GPU. A column's first letter \
           names its phase: A is the time in the call; Q the wait from the call's return to the kernel's start; K \
           the kernel's run; and T the total, from the start of the call until both have ended.\n\
           \n\
           Q covers only the kernels that started after their call returned. A long queue means that the host runs \
           ahead of the GPU, which is healthy; no queue means that the GPU waits for the host.",
    options: KernelNaming::OPTIONS,
    columns: &[
        &cuda::LAUNCHER_COLUMNS,
        &[
            Column::new("Count", Unit::Count, "The launches"),
            Column::new("QCount", Unit::Count, "The launches that waited in the queue").with_detail(1),
        ],
        &named_spread_columns(["TAvg", "TMed", "TMin", "TMax", "TStdDev"], Unit::Duration),
        &named_spread_columns(["AAvg", "AMed", "AMin", "AMax", "AStdDev"], Unit::Duration),
        &named_spread_columns(["QAvg", "QMed", "QMin", "QMax", "QStdDev"], Unit::Duration),
        &named_spread_columns(["KAvg", "KMed", "KMin", "KMax", "KStdDev"], Unit::Duration),
        &[
            Column::new("API Name", Unit::None, "The function that launched it").with_detail(1),
            Column::new("Kernel Name", Unit::Symbol, "The kernel"),
        ],
    ],
    needs: &[cuda::KERNELS, cuda::CALLS],
    run,
};

const NOT_QUEUED: i64 = -1;

fn run<'v>(view: &'v View<'v>, options: &ReportOptions) -> Result<Rows<'v>> {
    let strings = view.strings()?;
    let work = GpuOps::kernels(view, KernelNaming::new(options), [kernel::DEVICE])?;
    let parts = work.launches(view)?.into_par_iter().map(|launches| {
        let keyed = |call: &LaunchCall| {
            let kernel = work.op(call);
            let queue = call.queue_time(kernel).unwrap_or(NOT_QUEUED);
            (
                (call.thread, kernel.kind, call.name),
                [call.total_time(kernel), call.duration(), queue, kernel.duration()],
            )
        };
        launches.iter().map(keyed).collect()
    });
    let groups = Groups::merge(parts.collect::<Vec<_>>()).rekey(|(thread, kind, function)| {
        let kind = &work.kinds[kind as usize];
        (thread.pid(), thread.tid(), kind.detail, cuda::api_name(strings, function), kind.name.clone())
    });
    let mut phases = groups.reduce(LaunchPhases::of);
    phases.sort_by(|(_, a), (_, b)| b.total.mean.total_cmp(&a.total.mean));

    let rows = phases.into_iter().map(|((pid, tid, [device], function, name), phases)| {
        let LaunchPhases { total, call, queue, kernel } = phases;
        let no_queue = || [Cell::Null, Cell::Null, Cell::Null, Cell::Null, Cell::from(0.0)];
        let spreads = [total.spread(), call.spread(), queue.map_or_else(no_queue, |q| q.spread()), kernel.spread()];
        let counts = cells![pid, tid, device, total.count, queue.map_or(0, |queue| queue.count)];
        counts.into_iter().chain(spreads.into_iter().flatten()).chain(cells![function, name])
    });
    Ok(rows.collect())
}

/// The summary of each phase of a group of launches.
struct LaunchPhases {
    total: Summary,
    call: Summary,
    queue: Option<Summary>,
    kernel: Summary,
}

impl LaunchPhases {
    fn of(launches: Vec<[i64; 4]>) -> Option<Self> {
        let mut times = Vec::with_capacity(launches.len());
        let [total, call, queue, kernel] = std::array::from_fn(|phase| {
            times.clear();
            times.extend(launches.iter().map(|launch| launch[phase]).filter(|time| *time != NOT_QUEUED));
            Summary::of(&mut times)
        });
        Some(Self { total: total?, call: call?, queue, kernel: kernel? })
    }
}
