//! The report `nccl_sum`: NCCL Summary.

use std::cmp::Reverse;

use gpuscope_model::tables::nvtx::{PAYLOAD_JSON, TABLE};
use rustc_hash::FxHashMap;

use crate::nvtx::{self, Projection};
use crate::summary::Groups;
use crate::{Column, Report, ReportOptions, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "nccl_sum",
    title: "NCCL Summary",
    help: "The calls of NCCL by operation and size, from the NVTX ranges that it emits. Calls inside a group launch \
           nothing themselves; their GPU time is that of the group's end.",
    options: &[],
    columns: &[&[
        Column::new("GPU Time", Unit::Duration, "The work that the calls launched, waiting for other ranks included"),
        Column::new("Host Time", Unit::Duration, "The time of the calls on the host"),
        Column::new("Num Calls", Unit::Count, "The number of calls"),
        Column::new("Message Size", Unit::Count, "The bytes that NCCL states for one call"),
        Column::new("Total Volume", Unit::Count, "The bytes of all the calls").with_detail(1),
        Column::new("Name", Unit::None, "The function"),
    ]],
    needs: &[nvtx::EVENTS],
    run,
};

/// Reads the message size from the JSON payload of one of NCCL's ranges.
fn message_size(payload: &str) -> Option<i64> {
    let value = payload.split_once("\"Message size [bytes]\"")?.1.trim_start_matches([':', ' ', '"']);
    value.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let sizes = view.trace().map_batches(TABLE, &[PAYLOAD_JSON.name], |events| {
        let payloads = events.text(PAYLOAD_JSON);
        Vec::from_iter((0..events.len()).map(|row| payloads.get(row).and_then(message_size)))
    })?;
    let sizes = sizes.concat();
    let Projection { ranges, projected, .. } = Projection::new(view)?;
    let on_gpu: FxHashMap<usize, i64> = projected.iter().map(|work| (work.range, work.duration())).collect();
    let calls = ranges.all.iter().enumerate().filter_map(|(index, range)| {
        let function = Some(ranges.label(range.label)).filter(|label| label.domain() == "NCCL")?.text()?;
        Some(((function, *sizes.get(range.id as usize - 1)?), (on_gpu.get(&index).copied(), range.duration())))
    });
    let mut totals = calls.collect::<Groups<_, _>>().reduce(|calls| {
        let gpu_time = calls.iter().filter_map(|call| call.0).reduce(i64::saturating_add);
        Some((gpu_time, calls.iter().map(|call| call.1).fold(0, i64::saturating_add), calls.len()))
    });
    totals.sort_by_key(|(key, times)| (Reverse(*times), *key));
    let rows = totals.into_iter().map(|((function, size), (gpu_time, host_time, count))| {
        cells![
            gpu_time,
            host_time,
            count,
            size,
            size.map(|size| size.saturating_mul(count as i64)),
            function.to_owned()
        ]
    });
    Ok(rows.collect())
}
