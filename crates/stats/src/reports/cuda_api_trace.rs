//! The report `cuda_api_trace`: CUDA API Trace.

use gpuscope_model::tables::{api_call, thread};
use gpuscope_model::{StringId, ThreadId};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::summary::concat;
use crate::{Column, Events, Report, ReportOptions, Result, Rows, Unit, View, cells, cuda};

pub static REPORT: Report = Report {
    name: "cuda_api_trace",
    title: "CUDA API Trace",
    help: "Every CUDA runtime and driver call, by its start.",
    options: &[],
    columns: &[&[
        Column::new("Start", Unit::Timestamp, "When the call began"),
        Column::new("Duration", Unit::Duration, "How long it took to return"),
        Column::new("Name", Unit::None, "The function"),
        Column::new("Result", Unit::None, "What it returned; 0 is success").with_detail(2),
        Column::new("CorrID", Unit::None, "The id that its GPU work has too, within the process").with_detail(1),
        Column::new("Pid", Unit::SystemId, "The process").with_detail(1),
        Column::new("Tid", Unit::SystemId, "The thread").with_detail(1),
        Column::new("T-Pri", Unit::None, "The thread's scheduling priority").with_detail(4),
        Column::new("Thread Name", Unit::None, "The thread's name").with_detail(3),
    ]],
    needs: &[cuda::CALLS],
    run,
};

struct ApiCallRow {
    start: i64,
    duration: i64,
    thread: ThreadId,
    result: i64,
    name: StringId,
    correlation: Option<u32>,
}

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let strings = view.strings()?;
    let threads = view.trace().rows::<thread::Row>()?;
    let threads: FxHashMap<ThreadId, thread::Row> = threads.into_iter().map(|row| (row.thread, row)).collect();
    let columns = [api_call::THREAD.name, api_call::RETURN_VALUE.name, api_call::NAME.name, api_call::CORRELATION.name];
    let mut calls = concat(view.scan(api_call::TABLE, &columns, read)?);
    calls.par_sort_by_key(|call| call.start);

    Ok(Rows::lazy(calls.len(), (calls, threads, strings), |(calls, threads, strings), index, row| {
        let call = &calls[index];
        let thread = threads.get(&call.thread);
        row.extend(cells![
            call.start,
            call.duration,
            cuda::api_name(strings, call.name),
            call.result,
            call.correlation,
            call.thread.pid(),
            call.thread.tid(),
            thread.and_then(|thread| thread.priority),
            thread.and_then(|thread| strings.get(thread.name)),
        ]);
    }))
}

fn read(calls: &Events) -> Vec<ApiCallRow> {
    let (threads, results) = (calls.column(api_call::THREAD), calls.column(api_call::RETURN_VALUE));
    let (names, correlations) = (calls.column(api_call::NAME), calls.column(api_call::CORRELATION));
    let calls = calls.iter().map(|call| ApiCallRow {
        start: call.start,
        duration: call.duration(),
        thread: threads.value(call.row),
        result: results.value(call.row),
        name: names.value(call.row),
        correlation: correlations.get(call.row),
    });
    calls.collect()
}
