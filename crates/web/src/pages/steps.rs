//! The page of the steps: how long each took, with links to the timeline.

use gpuscope_engine::stats::readable::{count, percent, time};
use gpuscope_engine::stats::steps::{Loop, LoopStep, busy_time};
use gpuscope_engine::timeline::Steps;
use maud::{Markup, html};

use crate::Result;
use crate::charts::columns::{ChartColumn, ValueAxis, column_chart, legend};
use crate::gpu_work::GpuWork;
use crate::page_context::PageContext;
use crate::page_url::{Page, PageUrl};
use crate::track_names::TrackNames;

/// With more steps than this, a column stands for the slowest of several.
const MAX_COLUMNS: usize = 400;
const MAX_CHARTS: usize = 16;
const MAX_STRETCHES: usize = 20;
/// The axis ends at this multiple of the median step at most, so that a compilation does not flatten all other steps.
const MAX_TOP_OF_MEDIAN: f64 = 4.0;

/// Draws the steps of one loop on one GPU.
fn chart(context: &PageContext, work: &GpuWork, steps: &[LoopStep]) -> Markup {
    let group = steps.len().div_ceil(MAX_COLUMNS);
    let slowest = steps.chunks(group).filter_map(|steps| steps.iter().max_by_key(|step| step.duration()));
    let columns = slowest.map(|step| {
        let (duration, busy) = (step.duration() as f64, busy_time(&work.lanes.lanes[step.lane].ops, step) as f64);
        let batch = step.batch.map(|batch| format!(", {}", batch.kind.label())).unwrap_or_default();
        let steadiness = if step.is_steady { "" } else { ", not steady" };
        let (whole, part) = if step.is_steady { ("idle", "busy") } else { ("unsteady idle", "unsteady busy") };
        let share = percent(busy / duration.max(1.0));
        ChartColumn {
            bars: vec![(whole, duration), (part, busy)],
            tooltip: format!("Step {}: {}, GPU busy {share}{batch}{steadiness}", step.index, time(duration)),
            href: context.href(&context.url.timeline_span(step.start, step.end)),
            label: step.index.to_string(),
            is_selected: false,
        }
    });
    let mut durations = Vec::from_iter(steps.iter().map(LoopStep::duration));
    durations.sort_unstable();
    let (median, longest) = (durations[durations.len() / 2] as f64, durations[durations.len() - 1] as f64);
    let axis = ValueAxis { top: longest.min(MAX_TOP_OF_MEDIAN * median), unit: 1.0, format: time };
    html! {
        (column_chart("The time of each step", &axis, &Vec::from_iter(columns)))
        @if group > 1 { p.muted { "Each column is the slowest of " (count(group as f64)) " steps." } }
    }
}

fn slow_steps(context: &PageContext, steps: &Steps) -> Markup {
    html! {
        section {
            h2 { "Slow steps" }
            table {
                thead { tr { th { "Step" } th.number { "Time" } th { "Compared with the median step" } th {} } }
                tbody {
                    @for step in &steps.outliers {
                        @let (start, end) = (step.start_ns, step.start_ns.saturating_add(step.duration_ns));
                        @let diagnosis = PageUrl { from: Some(start), to: Some(end), ..context.url.with_page(Page::Overview) };
                        tr {
                            td { (context.link(&context.url.timeline_span(start, end), format!("Step {}", step.index))) }
                            td.number { (time(step.duration_ns as f64)) }
                            td.wraps { (Vec::from_iter(step.causes.iter().map(|cause| cause.describe())).join(" and ")) }
                            td { @if context.is_served() { (context.link(&diagnosis, "Diagnose")) } }
                        }
                    }
                }
            }
            @if steps.outlier_count > steps.outliers.len() {
                p.muted { "These are the slowest of " (count(steps.outlier_count as f64)) "." }
            }
        }
    }
}

/// Lists the longest stretches that are no steps, such as start-up and compilation.
fn set_apart(context: &PageContext, work: &GpuWork) -> Markup {
    let mut stretches = Vec::from_iter(&work.loops.set_apart);
    stretches.sort_by_key(|stretch| stretch.start.saturating_sub(stretch.end));
    html! {
        section {
            h2 { "Set apart from the steps" }
            table {
                thead { tr { th { "Stretch" } th.number { "Time" } th.number { "From" } th.number { "GPU" } } }
                tbody {
                    @for stretch in stretches.iter().take(MAX_STRETCHES) {
                        tr {
                            td { (context.link(&context.url.timeline_span(stretch.start, stretch.end), stretch.kind.label())) }
                            td.number { (time(stretch.end as f64 - stretch.start as f64)) }
                            td.number { (format!("{:.3} s", stretch.start as f64 / 1e9)) }
                            td.number { (work.lanes.lanes[stretch.lane].device) }
                        }
                    }
                }
            }
            @if stretches.len() > MAX_STRETCHES {
                p.muted { "These are the longest of " (count(stretches.len() as f64)) "." }
            }
        }
    }
}

pub fn page(context: &PageContext) -> Result<Markup> {
    let Some(summary) = context.file.analysis()?.steady.as_ref().and_then(|steady| steady.steps.as_ref()) else {
        return Ok(html! { h1 { "The run has no steps, as its GPU work does not repeat" } });
    };
    // The work stays in memory, so it is loaded after the analysis has freed its own.
    let work = context.file.work()?;
    let names = TrackNames::load(context.file.view)?;
    let lanes = |own| Loop::by_lane(own).map(move |steps| (own, steps));
    let charts = Vec::from_iter(work.loops.loops.iter().flat_map(lanes));
    Ok(html! {
        h1 { "The median steady step takes " (time(summary.median_ns)) }
        p.muted {
            "Of " (count(summary.count as f64)) " steady steps, 95% are within " (time(summary.p95_ns as f64)) "."
            @if context.is_served() { " Select a step to open it on the timeline." }
        }
        (legend(&[("busy", "GPU busy"), ("idle", "GPU idle"), ("unsteady busy", "Not steady: warming up, cut off, or slowed by the profiler")]))
        @for (own, steps) in charts.iter().take(MAX_CHARTS) {
            @let lane = &work.lanes.lanes[steps[0].lane];
            section {
                h2 { (own.name) " " span.muted { (names.gpu(lane.device)) ", " (names.process(lane.process)) } }
                (chart(context, work, steps))
            }
        }
        @if charts.len() > MAX_CHARTS {
            p.muted {
                "The report " (context.link(&context.url.of_report("step_sum"), "step_sum")) " has the other "
                (charts.len() - MAX_CHARTS) " loops and GPUs."
            }
        }
        .columns {
            @if !summary.outliers.is_empty() { (slow_steps(context, summary)) }
            @if !work.loops.set_apart.is_empty() { (set_apart(context, work)) }
        }
    })
}
