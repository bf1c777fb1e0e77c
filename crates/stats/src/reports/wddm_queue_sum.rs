//! The report `wddm_queue_sum`: WDDM Queue Utilization Summary.

use std::collections::BTreeMap;

use gpuscope_model::codes::wddm_queue::DMA;
use gpuscope_model::tables::{wddm_context, wddm_packet_start, wddm_packet_stop};
use rustc_hash::FxHashMap;

use crate::end_times::EndTimes;
use crate::summary::{Summary, spread_columns};
use crate::{Cell, Column, Report, ReportOptions, RequiredData, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "wddm_queue_sum",
    title: "WDDM Queue Utilization Summary",
    help: "How busy each GPU queue of the Windows display driver was, and how long its packets stayed in it. A packet \
           whose start or stop is not in the trace is left out.",
    options: &[],
    columns: &[
        &[
            Column::new(
                "Utilization",
                Unit::Percent,
                "The time that it held a packet, out of the span of all packets of its process",
            ),
            Column::new("Instances", Unit::Count, "How many packets went through it"),
        ],
        &spread_columns(Unit::Duration),
        &[
            Column::new("Name", Unit::None, "The engine that serves it"),
            Column::new("Q Type", Unit::None, "0 for the software queue, 1 for the DMA queue").with_detail(5),
            Column::new("Q Name", Unit::None, "The same in a word: queue or dma"),
            Column::new("PID", Unit::SystemId, "The process that sent the packets"),
            Column::new("GPU ID", Unit::None, "The GPU"),
            Column::new("Context", Unit::None, "The WDDM context that owns it").with_detail(1),
            Column::new("Engine", Unit::None, "The number of the engine's type").with_detail(5),
            Column::new("Node Ord", Unit::None, "The context's node on the GPU").with_detail(5),
        ],
    ],
    needs: &[RequiredData { what: "WDDM packets", any_of: &[wddm_packet_start::TABLE] }],
    run,
};

/// The names of the engine types from 1 on. An engine of type 0 goes by the name that its driver gave it.
const ENGINES: [&str; 8] =
    ["3D", "Video Decode", "Video Encode", "Video Processing", "Scene Assembly", "Copy", "Overlay", "Crypto"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct WddmQueue {
    pid: u32,
    kind: u32,
    device: u32,
    context: i64,
    engine: u32,
}

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let queues = packets(view)?;
    let mut spans: FxHashMap<u32, (i64, i64)> = FxHashMap::default();
    for (queue, packets) in &queues {
        let span = spans.entry(queue.pid).or_insert((i64::MAX, i64::MIN));
        *span = packets.iter().fold(*span, |span, packet| (span.0.min(packet.0), span.1.max(packet.1)));
    }
    let measured = queues.into_iter().filter_map(|(queue, mut packets)| {
        let mut durations: Vec<i64> = packets.iter().map(|(start, end)| end.saturating_sub(*start)).collect();
        let (first, last) = spans[&queue.pid];
        let share = (first < last).then(|| busy_time(&mut packets) as f64 / last.abs_diff(first) as f64);
        Some((share, Summary::of(&mut durations)?, queue))
    });
    let mut measured: Vec<_> = measured.collect();
    measured.sort_by(|a, b| b.0.unwrap_or(-1.0).total_cmp(&a.0.unwrap_or(-1.0)));

    let contexts = view.trace().rows::<wddm_context::Row>()?;
    let contexts: FxHashMap<_, _> = contexts.iter().map(|row| (row.context, row)).collect();
    let rows = measured.into_iter().map(|(share, summary, queue)| {
        let context = contexts.get(&queue.context);
        let name = match queue.engine.checked_sub(1) {
            Some(index) => Cell::from(ENGINES.get(index as usize).copied()),
            None => Cell::from(context.map_or("Other", |context| &context.name).to_owned()),
        };
        let WddmQueue { pid, device, engine, kind, .. } = queue;
        let kind_name = if kind == DMA { "dma" } else { "queue" };
        let node = context.map_or(0, |context| context.node);
        let location = cells![pid, device, context_cell(queue.context), engine, node];
        let usage = cells![share.map(|share| Cell::percent(share, 1.0)), summary.count];
        usage.into_iter().chain(summary.spread()).chain(cells![name, kind, kind_name]).chain(location)
    });
    Ok(rows.collect())
}

/// nsys gives a context in hexadecimal, unless its top bit is set.
fn context_cell<'a>(context: i64) -> Cell<'a> {
    if context < 0 { context.into() } else { format!("{context:#X}").into() }
}

/// When each packet entered and left its queue.
fn packets(view: &View) -> Result<BTreeMap<WddmQueue, Vec<(i64, i64)>>> {
    let stops = view.rows::<wddm_packet_stop::Row>()?;
    let stops = EndTimes::new(stops.iter().map(|stop| ((stop.queue, stop.context, stop.sequence), stop.start)));
    let mut queues: BTreeMap<WddmQueue, Vec<_>> = BTreeMap::new();
    for wddm_packet_start::Row { start, thread, device, context, queue: kind, sequence, engine } in view.rows()? {
        if let Some(stop) = stops.first((kind, context, sequence), start) {
            queues
                .entry(WddmQueue { pid: thread.pid(), device, context, engine, kind })
                .or_default()
                .push((start, stop));
        }
    }
    Ok(queues)
}

/// The length of the union of the intervals.
fn busy_time(intervals: &mut [(i64, i64)]) -> u64 {
    intervals.sort_unstable();
    let add = |(busy, reached): (u64, i64), &(start, end): &(i64, i64)| {
        (busy + end.max(reached).abs_diff(start.max(reached)), end.max(reached))
    };
    intervals.iter().fold((0, i64::MIN), add).0
}
