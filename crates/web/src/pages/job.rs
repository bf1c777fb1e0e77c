//! The page of a job: its diagnosis, and a heat map of its ranks by steps.

use gpuscope_engine::job::{Job, RankStep};
use gpuscope_engine::stats::readable::{count, percent, time};
use maud::{Markup, html};

use super::reports_with_data;
use crate::Result;
use crate::page_context::PageContext;
use crate::ranks::Ranks;

/// The heat map has at most this many cells. Beyond that, a cell stands for the longest of several steps.
const MAX_CELLS: usize = 8000;
const MAX_COLUMNS: usize = 200;
/// Work that differs from the median by this share, or by more, has the strongest colour.
const FULL_COLOUR_SHARE: f64 = 0.5;

/// Renders the verdict and the findings of a job.
pub fn diagnosis(job: &Job) -> Markup {
    let findings = job.findings(usize::MAX);
    html! {
        section.verdict {
            h1 { (job.headline()) }
            @for warning in job.missing.warnings() { p.warning { (warning) } }
            @for sentence in job.describe() { p { (sentence) } }
        }
        @if !findings.is_empty() {
            section {
                h2 { "Findings" }
                ol {
                    @for finding in &findings {
                        li {
                            p { (finding.message) }
                            @if let Some(place) = finding.place() { p { code { (place) } } }
                            @if let Some(fix) = finding.fix { p { strong { "Fix: " } (fix) } }
                        }
                    }
                }
            }
        }
    }
}

/// Draws a row for each rank, in which each step is where it is in time, coloured by the rank's own work in it.
fn heat_map(context: &PageContext, Ranks { job, activity, .. }: &Ranks) -> Markup {
    let steps = || activity.steps.iter().flatten();
    let mut works = Vec::from_iter(steps().map(|step| step.work));
    works.sort_by(f64::total_cmp);
    let Some(median) = works.get(works.len().saturating_sub(1) / 2).map(|median| median.max(1.0)) else {
        return html! {};
    };
    let (start, end) =
        steps().fold((i64::MAX, i64::MIN), |(start, end), step| (start.min(step.start), end.max(step.end)));
    let x = |time: i64| 100.0 * (time as f64 - start as f64) / (end as f64 - start as f64).max(1.0);
    let columns = (MAX_CELLS / activity.steps.len()).clamp(1, MAX_COLUMNS);
    let group = activity.steps.iter().map(Vec::len).max().unwrap_or(1).div_ceil(columns);
    let unit = if job.steady.is_some() { "step" } else { "interval between collectives" };
    let cell = |rank: i64, steps: &[RankStep]| {
        let step = steps.iter().max_by(|a, b| a.work.total_cmp(&b.work))?;
        let (left, right) = (x(steps[0].start), x(steps[steps.len() - 1].end));
        let excess = step.work / median - 1.0;
        let heat = percent((excess.abs() / FULL_COLOUR_SHARE).min(1.0));
        let (work, whole) = (time(step.work), time(step.end as f64 - step.start as f64));
        Some(html! {
            a.more[excess > 0.0]
                href=[context.href(&context.url.timeline_span(step.start, step.end))]
                style=(format!("left:{left:.3}%;width:{:.3}%;--heat:{heat}", right - left))
                title=(format!("Rank {rank}: works for {work} of {whole}, {:+.0}% against the median", 100.0 * excess)) {}
        })
    };
    html! {
        section {
            h2 { "Each rank's own work, by " (unit) }
            p.muted.prose {
                "A rank works while no collective blocks it. The others wait for the one that works longest. "
                @if group > 1 { "A cell stands for " (count(group as f64)) " in a row, and shows the one with the most work. " }
                @if context.is_served() { "Select a cell to open it on the timeline." }
            }
            p.chart-legend {
                span { span.key.less {} "Less than the median, " (time(median)) }
                span { span.key.more {} "More. The full colour is " (percent(FULL_COLOUR_SHARE)) " or beyond" }
            }
            table.heat-map {
                thead {
                    tr {
                        th { "Rank" }
                        th.number { "Works" }
                        th.number { "Waits" }
                        th { .span { span { (format!("{:.3} s", start as f64 / 1e9)) } span { (format!("{:.3} s", end as f64 / 1e9)) } } }
                    }
                }
                tbody {
                    @for (rank, steps) in job.ranks.iter().zip(&activity.steps) {
                        @let mean = |value: fn(&RankStep) -> f64| time(steps.iter().map(value).sum::<f64>() / steps.len().max(1) as f64);
                        tr {
                            td { (rank.rank) " " span.muted { (rank.host.as_deref().unwrap_or_default()) } }
                            td.number { (mean(|step| step.work)) }
                            td.number { (mean(|step| step.end as f64 - step.start as f64 - step.work)) }
                            td.cells { @for steps in steps.chunks(group) { (cell(rank.rank, steps).unwrap_or_default()) } }
                        }
                    }
                }
            }
        }
    }
}

pub fn page(context: &PageContext) -> Result<Markup> {
    let ranks = context.file.ranks()?;
    if ranks.job.ranks.len() < 2 {
        return Ok(html! { h1 { "The file holds only one rank" } });
    }
    Ok(html! {
        (diagnosis(&ranks.job))
        (heat_map(context, ranks))
        section {
            h2 { "Reports" }
            @for report in reports_with_data(context.file).into_iter().filter(|report| report.is_for_jobs()) {
                p { (context.link(&context.url.of_report(report.name), report.title)) }
            }
        }
    })
}
