//! The report `step_sum`: Step Summary.

use crate::cuda::GpuLanes;
use crate::nvtx::NvtxRanges;
use crate::steps::{Loops, busy_time};
use crate::{Cell, Column, Report, ReportOptions, Result, Rows, Unit, View, cells, cuda};

pub static REPORT: Report = Report {
    name: "step_sum",
    title: "Step Summary",
    help: "Each step of the loops that repeat in the GPU's work, and each stretch that is set apart from them, such as \
           start-up or compilation. It needs no annotations. A step lasts from when the GPU finished the step before \
           until it finishes this one.",
    options: &[],
    columns: &[&[
        Column::new("Start", Unit::Timestamp, "When the step or stretch began on the GPU's timeline"),
        Column::new("Duration", Unit::Duration, "How long it lasted"),
        Column::new("Kind", Unit::None, "steady or unsteady for a step, and else why the stretch is set apart"),
        Column::new("Step", Unit::None, "The step's number in its loop, from 0, as --filter-steps takes it"),
        Column::new("GPU Busy", Unit::Percent, "The share of the step in which the GPU ran its work"),
        Column::new("Ops", Unit::Count, "The kernels, copies and memsets that the step launched"),
        Column::new("Batch", Unit::None, "prefill, decode or mixed, for an inference server").with_detail(3),
        Column::new("Requests", Unit::Count, "The requests in the server's batch").with_detail(4),
        Column::new("Prefill Tokens", Unit::Count, "The batch's tokens of prompts").with_detail(4),
        Column::new("Decode Tokens", Unit::Count, "The batch's generated tokens").with_detail(4),
        Column::new("PID", Unit::SystemId, "The process").with_detail(1),
        Column::new("DevId", Unit::None, "The GPU").with_detail(2),
        Column::new("Loop", Unit::None, "The name of the loop"),
    ]],
    needs: &[cuda::GPU_WORK_OR_GRAPHS],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let lanes = GpuLanes::load(view)?;
    let loops = match view.filter().steps.as_ref().and_then(|steps| steps.to_loop(&lanes)) {
        Some(selected) => Loops { loops: vec![selected], ..Loops::default() },
        None => Loops::find(view, &lanes, &NvtxRanges::load(view)?)?,
    };
    let count = |count: Option<u64>| count.and_then(|count| i64::try_from(count).ok());
    let steps = loops.loops.iter().flat_map(|own| own.steps.iter().map(move |step| (own, step))).map(|(own, step)| {
        let (lane, batch) = (&lanes.lanes[step.lane], step.batch);
        let row = cells![
            step.start,
            step.duration(),
            if step.is_steady { "steady" } else { "unsteady" },
            step.index,
            Cell::percent(busy_time(&lane.ops, step) as f64, step.duration() as f64),
            step.ops.len(),
            batch.map(|batch| batch.kind.label()),
            count(batch.and_then(|batch| batch.requests)),
            count(batch.and_then(|batch| batch.prefill_tokens)),
            count(batch.and_then(|batch| batch.decode_tokens)),
            lane.process.pid(),
            lane.device,
            own.name.clone(),
        ];
        ((step.lane, step.start), row)
    });
    let stretches = loops.set_apart.iter().map(|stretch| {
        let lane = &lanes.lanes[stretch.lane];
        let mut row = [const { Cell::Null }; 13];
        row[..3].clone_from_slice(&cells![
            stretch.start,
            stretch.end.saturating_sub(stretch.start),
            stretch.kind.label()
        ]);
        row[10..12].clone_from_slice(&cells![lane.process.pid(), lane.device]);
        ((stretch.lane, stretch.start), row)
    });
    let mut rows = Vec::from_iter(stretches.chain(steps));
    rows.sort_by_key(|(order, _)| *order);
    Ok(rows.into_iter().map(|(_, row)| row).collect())
}
