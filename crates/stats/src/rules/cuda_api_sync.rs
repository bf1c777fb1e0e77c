//! The rule `cuda_api_sync`: CUDA Synchronization APIs.

use gpuscope_model::CallKind;

use super::scope::{END, NVTX, ROWS, RuleScope, START};
use super::{ExpertRule, blocking};
use crate::{Column, Report, ReportOption, ReportOptions, Result, Rows, Unit, View, cells, cuda};

const PROCESS: ReportOption = ReportOption::optional_number("process", "Keep the calls of this PID");
const THREAD: ReportOption = ReportOption::optional_number("thread", "Keep the calls of this TID");

pub static RULE: ExpertRule = ExpertRule {
    report: Report {
        name: "cuda_api_sync",
        title: "CUDA Synchronization APIs",
        help: "The calls of cudaDeviceSynchronize and cudaStreamSynchronize, the longest first.",
        options: &[ROWS, START, END, NVTX, PROCESS, THREAD],
        columns: &[&[
            Column::new("Duration", Unit::Duration, "How long the thread waited"),
            Column::new("Start", Unit::Timestamp, "When the wait began"),
            Column::new("PID", Unit::SystemId, "The calling process"),
            Column::new("TID", Unit::SystemId, "The calling thread"),
            Column::new("API Name", Unit::None, "The function"),
        ]],
        needs: &[cuda::CALLS],
        run,
    },
    advice: "Each of these drains a queue, and the GPU then idles until the next launch arrives. Remove those whose \
             result the host does not read. To order work between streams, use cudaEventRecord and \
             cudaStreamWaitEvent, which do not stop the host.",
};

fn run<'v>(view: &'v View<'v>, options: &ReportOptions) -> Result<Rows<'v>> {
    let scope = RuleScope::new(view, options)?;
    let is_wait = |name: &str| match blocking::runtime_call(name) {
        Some(CallKind::DeviceSync) => name.contains("Device"),
        kind => kind == Some(CallKind::StreamSync),
    };
    let passes = |option, id: u32| options.given(option).is_none_or(|wanted| wanted == i64::from(id));
    let mut waits = blocking::calls(&scope, is_wait)?;
    waits.retain(|call| passes(&PROCESS, call.thread.pid()) && passes(&THREAD, call.thread.tid()));
    let waits = scope.longest(waits, |call| call.event.duration());
    Ok(Rows::lazy(waits.len(), (waits, view.strings()?), |(waits, strings), index, row| {
        let blocking::MatchedCall { event, thread, name, .. } = waits[index];
        row.extend(cells![event.duration(), event.start, thread.pid(), thread.tid(), strings.text(name)]);
    }))
}
