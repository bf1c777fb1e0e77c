//! The report `gpu_metrics_kern_sum`: GPU Metrics by Kernel.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpuscope_model::tables::kernel;
use rayon::prelude::*;

use crate::cuda::{self, GpuOps, KernelNaming};
use crate::gpu_metrics::{self, GpuMetrics, MEAN_COLUMNS, MetricMeans};
use crate::summary::Groups;
use crate::{Column, Report, ReportOptions, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "gpu_metrics_kern_sum",
    title: "GPU Metrics by Kernel",
    help: "The means of the sampled GPU metrics while each kernel ran. The samples are of the whole GPU, so they include \
           whatever ran beside the kernel.",
    options: KernelNaming::OPTIONS,
    columns: &[
        &[
            Column::new("Total Time", Unit::Duration, "The kernel's durations added up"),
            Column::new("Instances", Unit::Count, "How often it ran").with_detail(1),
        ],
        &MEAN_COLUMNS,
        &[Column::new("Name", Unit::Symbol, "The kernel")],
    ],
    needs: &[gpu_metrics::SAMPLES, cuda::KERNELS],
    run,
};

fn run<'v>(view: &'v View<'v>, options: &ReportOptions) -> Result<Rows<'v>> {
    let metrics = GpuMetrics::load_known(view)?;
    let work = GpuOps::kernels(view, KernelNaming::new(options), [kernel::DEVICE])?;
    let by_kind: Groups<u32, _> = work.ops.iter().map(|op| (op.kind, op)).collect();
    let measured = by_kind.reduce(Some).into_par_iter().map(|(kind, ops)| {
        let kind = &work.kinds[kind as usize];
        let mut means = MetricMeans::default();
        ops.iter().for_each(|op| means.add(metrics.of(kind.detail[0]), op.start, op.end));
        (&kind.name, ops.iter().fold(0, |total, op| op.duration().saturating_add(total)), ops.len(), means)
    });
    let mut kernels = BTreeMap::<_, (i64, usize, MetricMeans)>::new();
    for (name, total, count, means) in measured.collect::<Vec<_>>() {
        let known = kernels.entry(name).or_default();
        (known.0, known.1) = (known.0.saturating_add(total), known.1 + count);
        known.2.merge(&means);
    }
    let mut kernels = Vec::from_iter(kernels);
    kernels.sort_by_key(|(_, (total, ..))| Reverse(*total));
    let rows = kernels.into_iter().map(|(name, (total, count, means))| {
        cells![total, count].into_iter().chain(means.cells()).chain(cells![name.clone()])
    });
    Ok(rows.collect())
}
