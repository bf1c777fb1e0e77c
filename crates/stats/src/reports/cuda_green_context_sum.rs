//! The report `cuda_green_context_sum`: CUDA Green Context Summary.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpuscope_model::ProcessId;
use gpuscope_model::tables::{context, kernel};

use crate::summary::{Groups, Summary};
use crate::{Column, Report, ReportOptions, RequiredData, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "cuda_green_context_sum",
    title: "CUDA Green Context Summary",
    help: "Each green context, which is a share of a GPU's SMs, and the kernels that ran in it, with the busiest \
           first. One that ran no kernel is listed too.",
    options: &[],
    columns: &[&[
        Column::new("PID", Unit::SystemId, "The process that made it"),
        Column::new("Device ID", Unit::None, "The GPU"),
        Column::new("Green Context ID", Unit::None, "Its id within the process"),
        Column::new("Parent Context ID", Unit::None, "The context that it is a share of"),
        Column::new("SMs", Unit::Count, "How many SMs it may use, if the trace says"),
        Column::new("Kernels", Unit::Count, "How many kernels ran in it"),
        Column::new("Total Time", Unit::Duration, "Their durations added up, even where they overlap"),
    ]],
    needs: &[RequiredData { what: "CUDA contexts", any_of: &[context::TABLE, kernel::TABLE] }],
    run,
};

#[derive(Default)]
struct GreenContext {
    parent: Option<u32>,
    sm_count: Option<u32>,
    kernels: usize,
    time: i64,
}

/// The process, the device and the green context.
type ContextKey = (ProcessId, u32, u32);

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let mut contexts: BTreeMap<ContextKey, GreenContext> = BTreeMap::new();
    for row in view.trace().rows::<context::Row>()? {
        if row.green == Some(1) && view.filter().keeps_pid(row.process.pid()) && view.filter().keeps_device(row.device)
        {
            let known = GreenContext { parent: row.parent_context, sm_count: row.sm_count, ..GreenContext::default() };
            contexts.insert((row.process, row.device, row.context), known);
        }
    }
    for ((key, parent), summary) in kernel_times(view)? {
        let context = contexts.entry(key).or_insert(GreenContext { parent: Some(parent), ..GreenContext::default() });
        context.kernels += summary.count;
        context.time = context.time.saturating_add(summary.total);
    }
    let mut contexts = Vec::from_iter(contexts);
    contexts.sort_by_key(|(_, context)| Reverse(context.time));
    let rows = contexts.into_iter().map(|((process, device, id), context)| {
        cells![process.pid(), device, id, context.parent, context.sm_count, context.kernels, context.time]
    });
    Ok(rows.collect())
}

/// The durations of kernels by green context, and by the kernel's own context, which is the parent.
fn kernel_times(view: &View) -> Result<Vec<((ContextKey, u32), Summary)>> {
    use kernel::{CONTEXT, DEVICE, GREEN_CONTEXT, PROCESS, TABLE};
    let parts = view.scan(TABLE, &[PROCESS.name, DEVICE.name, CONTEXT.name, GREEN_CONTEXT.name], |kernels| {
        let (processes, devices) = (kernels.column(PROCESS), kernels.column(DEVICE));
        let (parents, greens) = (kernels.column(CONTEXT), kernels.column(GREEN_CONTEXT));
        let key = |row| ((processes.value(row), devices.value(row), greens.value(row)), parents.value(row));
        let green = kernels.iter().filter(|kernel| greens.value(kernel.row) != 0);
        green.map(|kernel| (key(kernel.row), kernel.duration())).collect::<Groups<_>>()
    })?;
    Ok(Groups::merge(parts).summarize())
}
