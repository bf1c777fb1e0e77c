//! The report `nvtx_pushpop_trace`: NVTX Push/Pop Range Trace.

use crate::nvtx::{self, NvtxRanges, RangeNesting, RangeStyle, RangeTree};
use crate::{Column, Report, ReportOptions, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "nvtx_pushpop_trace",
    title: "NVTX Push/Pop Range Trace",
    help: "Every push/pop range by its start, with its place in its thread's stack of ranges.",
    options: &[],
    columns: &[
        &[
            Column::new("Start", Unit::Timestamp, "When it was pushed"),
            Column::new("End", Unit::Timestamp, "When it was popped").with_detail(3),
            Column::new("Duration", Unit::Duration, "How long it lasted"),
            Column::new("DurChild", Unit::Duration, "The time in the ranges directly inside it").with_detail(2),
            Column::new("DurNonChild", Unit::Duration, "The rest of its time").with_detail(1),
            nvtx::name_column("Name").with_detail(6),
        ],
        &nvtx::THREAD_COLUMNS,
        &RangeTree::COLUMNS,
        &[Column::new("NameTree", Unit::None, "Its name, after two dashes for each ancestor")],
    ],
    needs: &[nvtx::EVENTS],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let mut ranges = NvtxRanges::load(view)?;
    ranges.all.retain(|range| range.style == RangeStyle::PushPop);
    let tree = RangeTree::new(&ranges.all, &RangeNesting::new(&ranges.all)?, |_| true);
    let mut order: Vec<usize> = (0..ranges.all.len()).collect();
    order.sort_by_key(|&index| (ranges.all[index].start, ranges.all[index].end));

    Ok(Rows::lazy(order.len(), (order, ranges, tree), |(order, ranges, tree), position, row| {
        let index = order[position];
        let range = &ranges.all[index];
        let node = tree.nodes[index];
        let name = ranges.name(range);
        let own_time = range.duration() - node.child_time;
        row.extend(cells![range.start, range.end, range.duration(), node.child_time, own_time, name]);
        row.extend(cells![range.thread.pid(), range.thread.tid()]);
        row.extend(tree.cells(&ranges.all, index));
        row.push(("--".repeat(node.level as usize) + name).into());
    }))
}
