//! The rule `gpu_gaps`: GPU Gaps.

use rayon::prelude::*;

use super::ExpertRule;
use super::gpu_usage::{self, BusyInterval, GpuUsage};
use super::scope::{END, NVTX, ROWS, RuleScope, START};
use crate::{Column, Report, ReportOption, ReportOptions, Result, Rows, Unit, View, cells};

const GAP: ReportOption = ReportOption::number("gap", 500, "Show the gaps of more than this many milliseconds");

pub static RULE: ExpertRule = ExpertRule {
    report: Report {
        name: "gpu_gaps",
        title: "GPU Gaps",
        help: "The stretches in which a process had nothing running on a GPU, between its first and its last work \
               there. The longest come first. Another process may have used the GPU meanwhile.",
        options: &[ROWS, START, END, NVTX, GAP],
        columns: &[
            &[
                gpu_usage::ROW_COLUMN,
                Column::new("Duration", Unit::Duration, "How long the gap lasted"),
                Column::new("Start", Unit::Timestamp, "When it began"),
            ],
            &gpu_usage::USER_COLUMNS,
            &[Column::new("Context ID", Unit::None, "The context of the work before the gap").with_detail(1)],
        ],
        needs: &[gpu_usage::WORK],
        run,
    },
    advice: "The GPU was waiting for the host. To see what the host was doing, run the reports cuda_api_sum, osrt_sum \
             and nvtx_sum with --filter-time set to a gap. Loading data, compiling and allocating are common causes; \
             start them earlier or on another thread.",
};

fn run<'v>(view: &'v View<'v>, options: &ReportOptions) -> Result<Rows<'v>> {
    let scope = RuleScope::new(view, options)?;
    let tolerated = options.number(&GAP).saturating_mul(1_000_000).max(0);
    let usages = gpu_usage::load(&scope)?;
    let found =
        usages.into_iter().flat_map(|GpuUsage { user, busy, .. }| gaps(busy, tolerated).map(move |gap| (user, gap)));
    let mut found: Vec<_> = found.collect();
    found.sort_by_key(|(_, gap)| gap.start);
    let found = scope.longest(found, |(_, gap)| gap.end - gap.start);
    Ok(Rows::lazy(found.len(), found, |found, index, row| {
        let (user, gap) = found[index];
        row.extend(cells![index + 1, gap.end - gap.start, gap.start, user.pid, user.device, gap.context]);
    }))
}

/// Finds the gaps that are longer than `tolerated`. Each has the context of the work that ends as it begins.
fn gaps(mut busy: Vec<BusyInterval>, tolerated: i64) -> impl Iterator<Item = BusyInterval> {
    busy.par_sort_by_key(|work| work.start);
    let mut latest: Option<BusyInterval> = None;
    busy.into_iter().filter_map(move |work| {
        let before = latest;
        latest = latest.filter(|latest| latest.end > work.end).or(Some(work));
        before
            .map(|before| BusyInterval { start: before.end, end: work.start, ..before })
            .filter(|gap| gap.end - gap.start > tolerated)
    })
}
