//! The report `nvtx_gpu_proj_sum`: NVTX GPU Projection Summary.

use std::cmp::Reverse;

use crate::nvtx::{self, ProjectedRange, Projection};
use crate::summary::{Groups, Summary, named_spread_columns};
use crate::{Cell, Column, Report, ReportOptions, Result, Rows, Unit, View, cells, cuda};

pub static REPORT: Report = Report {
    name: "nvtx_gpu_proj_sum",
    title: "NVTX GPU Projection Summary",
    help: "How long the work of each NVTX range took on the GPU. A kernel, copy or memset belongs to every range that \
           contains its launch call on the same thread. A range's projection runs from the start of its first such \
           work to the end of its last, gaps included. Ranges that end on another thread are left out.",
    options: &[],
    columns: &[
        &[
            nvtx::name_column("Range"),
            nvtx::STYLE,
            Column::new("Total Proj Time", Unit::Duration, "The projections added up, even where they overlap"),
            Column::new("Total Range Time", Unit::Duration, "The same ranges' time on the host"),
            Column::new("Range Instances", Unit::Count, "The ranges of this name that launched work"),
        ],
        &named_spread_columns(["Proj Avg", "Proj Med", "Proj Min", "Proj Max", "Proj StdDev"], Unit::Duration),
        &[
            Column::new("Total GPU Ops", Unit::Count, "Their launches; a graph is one").with_detail(1),
            Column::new("Avg GPU Ops", Unit::Count, "The mean launches of a range").with_detail(3),
            Column::new("Avg Range Lvl", Unit::Count, "The mean number of ancestors").with_detail(5),
            Column::new("Avg Num Child", Unit::Count, "The mean number of ranges directly inside").with_detail(5),
        ],
    ],
    needs: &[nvtx::EVENTS, cuda::GPU_WORK, cuda::CALLS],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let Projection { ranges, tree, projected } = Projection::new(view)?;
    let key = |on_gpu: &ProjectedRange| (ranges.name(&ranges.all[on_gpu.range]), ranges.all[on_gpu.range].style);
    let groups: Groups<_, ProjectedRange> = projected.into_iter().map(|on_gpu| (key(&on_gpu), on_gpu)).collect();

    let mut summaries = groups.reduce(|instances| {
        let times = Summary::of(&mut instances.iter().map(ProjectedRange::duration).collect::<Vec<_>>())?;
        let sum = |value: &dyn Fn(&ProjectedRange) -> i64| instances.iter().map(value).fold(0, i64::saturating_add);
        let host_time = sum(&|on_gpu| ranges.all[on_gpu.range].duration());
        let launches = sum(&|on_gpu| on_gpu.launches.into());
        let levels = sum(&|on_gpu| tree.nodes[on_gpu.range].level.into());
        let children = sum(&|on_gpu| tree.nodes[on_gpu.range].children.into());
        Some((times, [host_time, launches, levels, children]))
    });
    summaries.sort_by_key(|(_, (times, _))| Reverse(times.total));

    let rows = summaries.into_iter().map(|((name, style), (times, [host_time, launches, levels, children]))| {
        let means = [launches, levels, children].map(|total| Cell::tenths(total as f64 / times.count as f64));
        let totals = cells![name.to_owned(), style.name(), times.total, host_time, times.count];
        totals.into_iter().chain(times.spread()).chain(cells![launches]).chain(means)
    });
    Ok(rows.collect())
}
