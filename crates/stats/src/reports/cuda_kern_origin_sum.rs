//! The report `cuda_kern_origin_sum`: CUDA Kernels by Origin.

use gpuscope_model::tables::{api_call, call_frame};
use rustc_hash::FxHashMap;

use crate::call_frames::{self, CallFrames};
use crate::cuda::{self, GpuOps, KernelNaming};
use crate::summary::{Groups, time_columns, time_rows};
use crate::{Column, Report, ReportOptions, RequiredData, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "cuda_kern_origin_sum",
    title: "CUDA Kernels by Origin",
    help: "The GPU's time in each kernel, by the code that launched it: the innermost Python line outside installed \
           packages, or without Python stacks the first function outside CUDA. Kernels whose launches have no stack, \
           such as those of PyTorch's backward pass, have no place.",
    options: KernelNaming::OPTIONS,
    columns: &[
        &time_columns("Instances"),
        &[
            Column::new("Place", Unit::None, "The Python file and line, or the library"),
            Column::new("Function", Unit::Symbol, "The function there"),
            Column::new("Name", Unit::Symbol, "The kernel"),
        ],
    ],
    needs: &[cuda::KERNELS, RequiredData { what: "stacks of CUDA calls", any_of: &[call_frame::TABLE] }],
    run,
};

fn run<'v>(view: &'v View<'v>, options: &ReportOptions) -> Result<Rows<'v>> {
    let frames = CallFrames::load(view)?;
    let strings = view.strings()?;
    let columns = [api_call::THREAD.name, api_call::CORRELATION.name, api_call::CALLCHAIN.name];
    let parts = view.trace().map_batches(api_call::TABLE, &columns, |calls| {
        let (threads, ids) = (calls.column(api_call::THREAD), calls.column(api_call::CORRELATION));
        let stacks = calls.column(api_call::CALLCHAIN);
        let call = |row| Some(((threads.value(row).process(), ids.get(row)?), stacks.get(row)?));
        Vec::from_iter((0..calls.len()).filter_map(call))
    })?;
    let stacks: FxHashMap<_, _> = parts.into_iter().flatten().collect();
    let work = GpuOps::kernels(view, KernelNaming::new(options), [])?;
    let by_stack =
        work.ops.iter().map(|op| ((stacks.get(&(work.kind(op).process, op.correlation)), op.kind), op.duration()));
    let by_origin = by_stack.collect::<Groups<_>>().rekey(|(stack, kind)| {
        let origin = stack.and_then(|stack| frames.origin(*stack, strings));
        let (location, function) =
            origin.map(|frame| (call_frames::location(frame, strings), strings.text(frame.symbol))).unzip();
        (location, function, work.kinds[kind as usize].name.clone())
    });
    Ok(time_rows(by_origin.summarize(), |(location, function, kernel)| cells![location, function, kernel]))
}
