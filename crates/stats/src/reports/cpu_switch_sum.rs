//! The report `cpu_switch_sum`: Thread Scheduling Summary.

use std::cmp::Reverse;

use gpuscope_model::tables::thread;
use rustc_hash::FxHashMap;

use crate::scheduling::{self, CpuInterval};
use crate::summary::Groups;
use crate::{Column, Report, ReportOptions, Result, Rows, Unit, View, cells, nvtx};

pub static REPORT: Report = Report {
    name: "cpu_switch_sum",
    title: "Thread Scheduling Summary",
    help: "How long each thread had a CPU, and how long it could have run and had none. A thread that launches kernels \
           and is often kept waiting shares its CPU with too many others. nsys does not record who was preempted.",
    options: &[],
    columns: &[
        &[
            Column::new("On CPU", Unit::Duration, "From each switch in to the next switch out"),
            Column::new("Kept Waiting", Unit::Duration, "From each time that it was preempted until it ran again"),
            Column::new("Runs", Unit::Count, "The times that it had a CPU"),
            Column::new("Preempted", Unit::Count, "The runs that ended while it was still runnable"),
            Column::new("Migrations", Unit::Count, "The runs on another CPU than the run before").with_detail(1),
        ],
        &nvtx::THREAD_COLUMNS,
        &[Column::new("Name", Unit::None, "The thread's name")],
    ],
    needs: &[scheduling::SWITCHES],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let groups: Groups<_, CpuInterval> =
        scheduling::cpu_intervals(view)?.into_iter().map(|run| (run.thread, run)).collect();
    let mut threads = groups.reduce(|mut runs| {
        runs.sort_by_key(|run| run.start);
        let on_cpu = runs.iter().map(|run| run.end.saturating_sub(run.start)).fold(0, i64::saturating_add);
        let waits =
            runs.windows(2).filter(|pair| pair[0].was_preempted).map(|pair| pair[1].start.saturating_sub(pair[0].end));
        let preempted = runs.iter().filter(|run| run.was_preempted).count();
        let migrations = runs.windows(2).filter(|pair| pair[0].cpu != pair[1].cpu).count();
        Some((on_cpu, waits.fold(0, i64::saturating_add), runs.len(), preempted, migrations))
    });
    threads.sort_by_key(|(thread, (on_cpu, ..))| (Reverse(*on_cpu), *thread));
    let names: FxHashMap<_, _> =
        view.trace().rows::<thread::Row>()?.into_iter().map(|row| (row.thread, row.name)).collect();
    let strings = view.strings()?;
    let rows = threads.into_iter().map(|(thread, (on_cpu, waiting, runs, preempted, migrations))| {
        let name = names.get(&thread).map(|name| strings.text(*name));
        cells![on_cpu, waiting, runs, preempted, migrations, thread.pid(), thread.tid(), name]
    });
    Ok(rows.collect())
}
