//! The statistics of a selected span.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use gpuscope_engine::stats::readable::{count, percent, time};
use maud::{Markup, html};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::index::Timeline;
use super::lane::Lane;
use super::query::{TimelineQuery, window};
use super::rows::{RowContent, ViewerRow};
use crate::Result;
use crate::page_context::{PageContext, symbol};
use crate::page_url::{Page, PageUrl};
use crate::pages::has_samples;

/// A table shows this many names at once, and up to [`MAX_ROWS`] on request.
const FIRST_ROWS: usize = 30;
const MAX_ROWS: usize = 1000;

/// The events of one name within the span.
struct NameTotal {
    label: u32,
    events: usize,
    /// The time in which at least one of them ran.
    time: i64,
    /// The latest end so far.
    reached: i64,
}

/// Sums the events of some lanes by name. The lanes are merged by start, so that time in which
/// events of one name overlap counts once.
fn totals(lanes: &[&Lane], from: i64, to: i64) -> Result<Vec<NameTotal>> {
    let (mut cursors, mut heads) = (Vec::new(), BinaryHeap::new());
    for (at, lane) in lanes.iter().enumerate() {
        let mut slices = lane.slices(lane.overlapping(from, to)?);
        heads.extend(slices.next().transpose()?.map(|(_, slice)| Reverse((slice.start, at, slice.end, slice.label))));
        cursors.push(slices);
    }
    let mut totals = FxHashMap::default();
    while let Some(mut earliest) = heads.peek_mut() {
        let Reverse((start, at, end, label)) = *earliest;
        let total = totals.entry(label).or_insert(NameTotal { label, events: 0, time: 0, reached: from });
        total.events += 1;
        total.time = total.time.saturating_add(end.min(to).saturating_sub(start.max(total.reached)).max(0));
        total.reached = total.reached.max(end);
        match cursors[at].next().transpose()? {
            Some((_, next)) => *earliest = Reverse((next.start, at, next.end, next.label)),
            None => _ = PeekMut::pop(earliest),
        }
    }
    Ok(totals.into_values().collect())
}

fn table(timeline: &Timeline, title: &str, totals: &[NameTotal], length: f64) -> Markup {
    html! {
        table {
            thead {
                tr {
                    th.number title="The time within the span in which at least one such event ran" { "Time" }
                    th.number { "Of span" }
                    th.number { "Count" }
                    th { (title) }
                }
            }
            tbody {
                @for total in totals {
                    tr {
                        td.number { (time(total.time as f64)) }
                        td.number { (percent(total.time as f64 / length)) }
                        td.number { (count(total.events as f64)) }
                        td { (symbol(&timeline.labels[total.label as usize].name)) }
                    }
                }
            }
        }
    }
}

/// Renders the statistics of one GPU or process. `rows` begins with its heading.
fn statistics(timeline: &Timeline, rows: &[ViewerRow], from: i64, to: i64) -> Result<Markup> {
    let is_counted = |lane: &&Lane| {
        let source = timeline.source_of(&lane.last());
        !source.is_projection() && source.stack_kind().is_none()
    };
    let mut totals = totals(&Vec::from_iter(rows.iter().flat_map(ViewerRow::lanes).filter(is_counted)), from, to)?;
    totals.sort_by_key(|total| (Reverse(total.time), &timeline.labels[total.label as usize].name));
    let (first, rest) = totals.split_at(totals.len().min(FIRST_ROWS));
    let (title, length) = (&rows[0].title, to as f64 - from as f64);
    let curves = Vec::from_iter(rows.iter().filter_map(|row| match &row.content {
        RowContent::Curve(series) if series.metric.is_some() => Some((row, series.mean(from, to)?)),
        _ => None,
    }));
    Ok(html! {
        @if !first.is_empty() {
            section {
                (table(timeline, title, first, length))
                @if !rest.is_empty() {
                    details {
                        summary { "And " (count(rest.len() as f64)) " more" }
                        (table(timeline, title, &rest[..rest.len().min(MAX_ROWS)], length))
                        @if rest.len() > MAX_ROWS {
                            p.muted { "The shortest " (count((rest.len() - MAX_ROWS) as f64)) " are not listed." }
                        }
                    }
                }
            }
        }
        @if !curves.is_empty() {
            table {
                thead { tr { th.number { "Mean" } th { "Metrics of " (title) } } }
                tbody {
                    @for (row, mean) in curves {
                        tr { td.number { (format!("{mean:.1} {}", row.unit())) } td { (row.title) } }
                    }
                }
            }
        }
    })
}

/// Answers `timeline/span` with the time that each name takes within the span, on each GPU and in each process.
pub fn answer(timeline: &Timeline, context: &PageContext, _: &TimelineQuery) -> Result<Value> {
    let (from, to) = window(context)?;
    let groups = Vec::from_iter(timeline.rows.chunk_by(|_, next| next.depth > 0));
    let groups: Vec<_> =
        groups.into_par_iter().map(|rows| statistics(timeline, rows, from, to)).collect::<Result<_>>()?;
    let of_span = |page| PageUrl { from: Some(from), to: Some(to), ..context.url.with_page(page) };
    let page = html! {
        h2 { (time(to as f64 - from as f64)) " selected" }
        p.actions {
            button type="button" data-action="zoom" { "Zoom to it" }
            (context.link(&of_span(Page::Overview), "Diagnose this span"))
            @if context.file.has_operators() { (context.link(&of_span(Page::Model), "Modules and lines of this span")) }
            @if has_samples(context.file) { (context.link(&of_span(Page::Flame), "Flame graph of this span")) }
        }
        .columns { @for group in groups { (group) } }
    };
    Ok(json!({"html": page.into_string()}))
}
