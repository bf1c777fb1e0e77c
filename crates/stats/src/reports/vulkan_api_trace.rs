//! The report `vulkan_api_trace`: Vulkan API Trace.

use gpuscope_model::tables::{thread, vulkan_call};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::{Column, Report, ReportOptions, RequiredData, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "vulkan_api_trace",
    title: "Vulkan API Trace",
    help: "Every Vulkan call, in the order that they began, with the thread that made it.",
    options: &[],
    columns: &[&[
        Column::new("Start", Unit::Timestamp, "When the call began"),
        Column::new("Duration", Unit::Duration, "How long it took"),
        Column::new("Name", Unit::None, "The function"),
        Column::new("Event Class", Unit::None, "53 for a call; 60 notes the making of an object").with_detail(3),
        Column::new("Context", Unit::None, "The Vulkan object that it was made on").with_detail(2),
        Column::new("CorrID", Unit::None, "Joins the call to its GPU work").with_detail(2),
        Column::new("Pid", Unit::SystemId, "The calling process"),
        Column::new("Tid", Unit::SystemId, "The calling thread"),
        Column::new("T-Pri", Unit::None, "The thread's priority").with_detail(4),
        Column::new("Thread Name", Unit::None, "The thread's name").with_detail(1),
    ]],
    needs: &[RequiredData { what: "Vulkan calls", any_of: &[vulkan_call::TABLE] }],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let threads = view.trace().rows::<thread::Row>()?;
    let threads: FxHashMap<_, _> = threads.into_iter().map(|row| (row.thread, row)).collect();
    let mut calls: Vec<vulkan_call::Row> = view.rows()?;
    calls.par_sort_by_key(|call| call.start);
    Ok(Rows::lazy(calls.len(), (calls, threads, view.strings()?), |(calls, threads, strings), index, row| {
        let call = &calls[index];
        let thread = threads.get(&call.thread);
        row.extend(cells![
            call.start,
            call.duration,
            strings.text(call.name),
            call.event_class,
            call.context,
            call.correlation,
            call.thread.pid(),
            call.thread.tid(),
            thread.and_then(|thread| thread.priority),
            thread.map(|thread| strings.text(thread.name)),
        ]);
    }))
}
