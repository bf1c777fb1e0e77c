//! The rule `gpu_time_util`: GPU Time Utilization.

use super::ExpertRule;
use super::gpu_usage::{self, GpuUsage};
use super::scope::{END, NVTX, ROWS, RuleScope, START};
use crate::{Cell, Column, Report, ReportOption, ReportOptions, Result, Rows, Unit, View, cells};

const THRESHOLD: ReportOption =
    ReportOption::number("threshold", 50, "Show the chunks that are in use for less than this percentage");
const CHUNKS: ReportOption =
    ReportOption::number("chunks", 30, "How many equal chunks to cut each span into").within(1, 1000);

pub static RULE: ExpertRule = ExpertRule {
    report: Report {
        name: "gpu_time_util",
        title: "GPU Time Utilization",
        help: "The stretches in which a process left a GPU mostly idle, the idlest first. The span from its first to \
               its last work there is cut into chunks, and neighbouring chunks below the threshold are joined. Any \
               kernel or copy counts as use, however little of the GPU it fills, and those that overlap each count in \
               full. A limit on the rows keeps the earliest stretches, as in nsys.",
        options: &[ROWS, START, END, NVTX, THRESHOLD, CHUNKS],
        columns: &[
            &[
                gpu_usage::ROW_COLUMN,
                Column::new("In-Use", Unit::Percent, "The time of the work, out of the length of the stretch"),
                Column::new("Duration", Unit::Duration, "The length of the stretch"),
                Column::new("Start", Unit::Timestamp, "When it began"),
            ],
            &gpu_usage::USER_COLUMNS,
            &[Column::new("Context ID", Unit::None, "The context of the last work in the span").with_detail(1)],
        ],
        needs: &[gpu_usage::WORK],
        run,
    },
    advice: "The host does not feed the GPU fast enough here. If gpu_gaps finds long gaps, start with those. Otherwise \
             the kernels are shorter than their launches: give each more work, fuse them, or launch them as a CUDA \
             graph.",
};

#[derive(Clone, Copy)]
struct UsageInterval {
    start: i64,
    end: i64,
    busy: i128,
    /// The number of busy chunks before this interval. nsys keeps the intervals with the fewest, when it has more than
    /// it may show.
    busy_chunks_before: usize,
}

impl UsageInterval {
    fn percent(&self) -> f64 {
        self.busy as f64 * 100.0 / (self.end - self.start) as f64
    }

    fn tenths_of_percent(&self) -> i64 {
        (self.percent() * 10.0).round() as i64
    }
}

fn run<'v>(view: &'v View<'v>, options: &ReportOptions) -> Result<Rows<'v>> {
    let scope = RuleScope::new(view, options)?;
    let threshold = options.number(&THRESHOLD) as f64;
    let count = options.number(&CHUNKS);
    let usages = gpu_usage::load(&scope)?;
    let found = usages
        .iter()
        .flat_map(|usage| idle_intervals(chunks(usage, count), threshold).map(move |interval| (usage, interval)));
    let mut found: Vec<_> = found.collect();
    found.sort_by_key(|(_, interval)| interval.busy_chunks_before);
    let mut found = scope.first(found);
    found.sort_by_key(|(_, interval)| (interval.tenths_of_percent(), interval.end - interval.start));
    let rows = found.into_iter().enumerate().map(|(index, (GpuUsage { user, span, .. }, interval))| {
        let in_use = Cell::tenths(interval.percent());
        let UsageInterval { start, end, .. } = interval;
        cells![index + 1, in_use, end - start, start, user.pid, user.device, span.context]
    });
    Ok(rows.collect())
}

/// Cuts the span into chunks of equal whole length, except for the last, which ends with the span.
fn chunks(usage: &GpuUsage, count: i64) -> Vec<UsageInterval> {
    let (first, last) = (usage.span.start, usage.span.end);
    let length = (last - first - 1) / count + 1;
    if first == last {
        return Vec::new();
    }
    let chunk = |start: i64| UsageInterval {
        start,
        end: start.saturating_add(length).min(last),
        busy: 0,
        busy_chunks_before: 0,
    };
    let mut chunks: Vec<UsageInterval> = (first..last).step_by(length as usize).map(chunk).collect();

    // Work adds its time from its start onwards, and takes it away again from its end onwards. So each edge touches
    // one chunk, and changes how much is running for those after it.
    let mut change = vec![0_i128; chunks.len()];
    for (time, step) in
        usage.busy.iter().flat_map(|work| [(work.start, 1), (work.end, -1)]).filter(|edge| edge.0 < last)
    {
        let index = ((time - first) / length) as usize;
        chunks[index].busy += step * i128::from(chunks[index].end - time);
        change[index] += step;
    }
    let mut running = 0;
    for (chunk, change) in chunks.iter_mut().zip(change) {
        chunk.busy += running * i128::from(chunk.end - chunk.start);
        running += change;
    }
    chunks
}

fn idle_intervals(mut chunks: Vec<UsageInterval>, threshold: f64) -> impl Iterator<Item = UsageInterval> {
    let mut busy_chunks = 0;
    chunks.retain_mut(|chunk| {
        let is_idle = chunk.percent() < threshold;
        chunk.busy_chunks_before = busy_chunks;
        busy_chunks += usize::from(!is_idle);
        is_idle
    });
    chunks.dedup_by(|next, interval| {
        let adjoins = interval.end == next.start;
        if adjoins {
            *interval = UsageInterval { end: next.end, busy: interval.busy + next.busy, ..*interval };
        }
        adjoins
    });
    chunks.into_iter()
}
