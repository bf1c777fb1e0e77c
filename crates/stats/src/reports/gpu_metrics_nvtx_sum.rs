//! The report `gpu_metrics_nvtx_sum`: GPU Metrics by NVTX Range.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::gpu_metrics::{self, GpuMetrics, MEAN_COLUMNS, MetricMeans};
use crate::nvtx::{self, Projection};
use crate::{Column, Report, ReportOptions, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "gpu_metrics_nvtx_sum",
    title: "GPU Metrics by NVTX Range",
    help: "The means of the sampled GPU metrics during each NVTX range, for each GPU. A range counts from its start \
           until it and the work that it launched have both ended, idle time included.",
    options: &[],
    columns: &[
        &[
            Column::new("Total Time", Unit::Duration, "The spans of the ranges added up"),
            Column::new("Instances", Unit::Count, "The ranges of this name").with_detail(1),
            Column::new("DevId", Unit::None, "The GPU").with_detail(1),
        ],
        &MEAN_COLUMNS,
        &[nvtx::name_column("Range")],
    ],
    needs: &[gpu_metrics::SAMPLES, nvtx::EVENTS],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let metrics = GpuMetrics::load_known(view)?;
    let Projection { mut ranges, projected, .. } = Projection::new(view)?;
    for work in projected {
        let range = &mut ranges.all[work.range];
        range.end = range.end.max(work.end);
    }
    let mut groups = BTreeMap::<_, (i64, usize, MetricMeans)>::new();
    for (device, series) in &metrics.0 {
        for range in &ranges.all {
            let (total, count, means) = groups.entry((ranges.name(range), *device)).or_default();
            (*total, *count) = (total.saturating_add(range.end.saturating_sub(range.start)), *count + 1);
            means.add(series, range.start, range.end);
        }
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, (total, ..))| Reverse(*total));
    let rows = groups.into_iter().map(|((name, device), (total, count, means))| {
        cells![total, count, device].into_iter().chain(means.cells()).chain(cells![name.to_owned()])
    });
    Ok(rows.collect())
}
