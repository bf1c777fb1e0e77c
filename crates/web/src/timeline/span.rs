//! The statistics of a selected span.

use gpuscope_engine::stats::readable::{count, percent, time};
use maud::html;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::index::Timeline;
use super::query::{TimelineQuery, window};
use super::rows::RowContent;
use crate::Result;
use crate::page_context::{PageContext, symbol};
use crate::page_url::{Page, PageUrl};

const MAX_ROWS: usize = 30;

/// The count and the nanoseconds of each label.
type Sums = FxHashMap<u32, (f64, f64)>;

fn add(sums: &mut Sums, label: u32, more: (f64, f64)) {
    let sum = sums.entry(label).or_default();
    *sum = (sum.0 + more.0, sum.1 + more.1);
}

/// Answers `timeline/span` with the time that each name takes within the span.
pub fn answer(timeline: &Timeline, context: &PageContext, _: &TimelineQuery) -> Result<Value> {
    let (from, to) = window(context)?;
    let sums = Vec::from_iter(timeline.lanes()).into_par_iter().fold(Sums::default, |mut sums, (_, lane)| {
        for (_, slice) in lane.slices(lane.overlapping(from, to)) {
            add(&mut sums, slice.label, (1.0, slice.end.min(to).saturating_sub(slice.start.max(from)) as f64));
        }
        sums
    });
    let sums = sums.reduce(Sums::default, |mut all, more| {
        more.into_iter().for_each(|(label, sum)| add(&mut all, label, sum));
        all
    });
    let mut sums = Vec::from_iter(sums.into_iter().map(|(label, sum)| (&timeline.labels[label as usize], sum)));
    sums.retain(|(label, _)| !label.source.is_projection());
    sums.sort_by(|a, b| b.1.1.total_cmp(&a.1.1).then_with(|| a.0.name.cmp(&b.0.name)));
    let (on_gpu, on_host): (Vec<_>, Vec<_>) = sums.into_iter().partition(|(label, _)| label.source.is_on_gpu());

    let length = to as f64 - from as f64;
    let curves = timeline.rows.iter().filter_map(|row| match &row.content {
        RowContent::Curve(series) if series.metric.is_some() => Some((&row.title, series.mean(from, to)?)),
        _ => None,
    });
    let curves = Vec::from_iter(curves);
    let diagnosis = PageUrl { from: Some(from), to: Some(to), ..context.url.with_page(Page::Overview) };
    let page = html! {
        h2 { (time(length)) " selected" }
        p.actions {
            button type="button" data-action="zoom" { "Zoom to it" }
            (context.link(&diagnosis, "Diagnose this span"))
        }
        .columns {
            @for (title, sums) in [("On the GPU", on_gpu), ("On the host", on_host)] {
                @if !sums.is_empty() {
                    table {
                        thead {
                            tr {
                                th.number title="Within the span, added up even where events overlap" { "Time" }
                                th.number { "Of span" }
                                th.number { "Count" }
                                th { (title) }
                            }
                        }
                        tbody {
                            @for (label, (events, total)) in sums.iter().take(MAX_ROWS) {
                                tr {
                                    td.number { (time(*total)) }
                                    td.number { (percent(total / length)) }
                                    td.number { (count(*events)) }
                                    td { (symbol(&label.name)) }
                                }
                            }
                        }
                    }
                }
            }
            @if !curves.is_empty() {
                table {
                    thead {
                        tr {
                            th.number { "Mean" }
                            th { "GPU metric" }
                        }
                    }
                    tbody {
                        @for (title, mean) in curves {
                            tr {
                                td.number { (format!("{mean:.1}")) }
                                td { (title) }
                            }
                        }
                    }
                }
            }
        }
    };
    Ok(json!({"html": page.into_string()}))
}
