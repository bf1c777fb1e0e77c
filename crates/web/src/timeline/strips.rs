//! The timeline of an export: a few steady steps as HTML, which needs no server.

use std::ops::Range;

use gpuscope_engine::stats::readable::{count, time};
use gpuscope_engine::stats::steps::LoopStep;
use gpuscope_engine::stats::{TimeWindow, ViewFilter};
use maud::{Markup, html};

use super::index::Timeline;
use super::lane::Lane;
use super::pixels::appearance;
use super::rows::{RowContent, ViewerRow};
use crate::Result;
use crate::charts::axis::linear_ticks;
use crate::page_context::PageContext;

const MAX_STEPS: usize = 3;
/// An event takes about 100 bytes, and a browser zooms this many without delay.
const MAX_EVENTS: usize = 15_000;
const MAX_LANES_OF_ROW: usize = 8;

/// Returns consecutive steady steps from the middle of the main loop.
fn chosen_steps<'v>(context: &PageContext<'v, '_>) -> Result<&'v [LoopStep]> {
    let lane = context.file.work()?.loops.main().and_then(|main| main.by_lane().next()).unwrap_or_default();
    let runs = lane.chunk_by(|a, b| a.is_steady && b.is_steady && a.end == b.start).filter(|run| run[0].is_steady);
    let run = runs.max_by_key(|run| run.len()).unwrap_or_default();
    Ok(&run[run.len().saturating_sub(MAX_STEPS) / 2..][..run.len().min(MAX_STEPS)])
}

/// A row, with each of its lanes that is shown and the indices of that lane's slices.
type ShownRow<'t, 's> = (&'t ViewerRow<'s>, Vec<(&'t Lane<'s>, Range<usize>)>);

/// Returns the rows with events in a span, and the groups above them. Collapsed groups are left out, and a collapsed
/// row has only its first lane.
fn shown_rows<'t, 's>(timeline: &'t Timeline<'s>, from: i64, to: i64) -> Result<Vec<ShownRow<'t, 's>>> {
    let (mut shown, mut groups) = (Vec::new(), Vec::<(&ViewerRow, bool)>::new());
    for row in &timeline.rows {
        groups.retain(|(group, _)| group.depth < row.depth);
        let lanes = row.lanes().iter().map(|lane| Ok((lane, lane.overlapping(from, to)?)));
        let mut lanes: Vec<_> = lanes.collect::<Result<_>>()?;
        lanes.retain(|(_, slices)| !slices.is_empty());
        lanes.truncate(if row.is_collapsed() { 1 } else { MAX_LANES_OF_ROW });
        if matches!(row.content, RowContent::Group) {
            groups.push((row, false));
        } else if groups.iter().all(|(group, _)| !group.is_collapsed()) && !lanes.is_empty() {
            for (group, is_shown) in groups.iter_mut().filter(|(_, is_shown)| !*is_shown) {
                shown.push((*group, Vec::new()));
                *is_shown = true;
            }
            shown.push((row, lanes));
        }
    }
    Ok(shown)
}

fn event_count(rows: &[ShownRow]) -> usize {
    rows.iter().flat_map(|(_, lanes)| lanes).map(|(_, slices)| slices.len()).sum()
}

/// Renders as many of the chosen steps as fit. If none does, or the run has no steps, it renders the part that fits.
pub fn exported_steps(context: &PageContext) -> Result<Markup> {
    let steps = chosen_steps(context)?;
    let window = steps.first().zip(steps.last()).map(|(first, last)| TimeWindow { start: first.start, end: last.end });
    let view =
        context.file.view.with_filter(ViewFilter { window: window.unwrap_or_default(), ..ViewFilter::default() });
    let timeline = Timeline::load(&view, context.file.samples()?)?;
    timeline.complete()?;
    let (from, end) = window.map_or_else(|| timeline.extent(), |window| (window.start, window.end));
    let shortest = steps.first().map_or(end, |step| step.end);
    let halves = std::iter::successors(Some(shortest), |to| {
        Some(from.midpoint(*to)).filter(|half| *half > from.saturating_add(1))
    });
    let ends = steps.iter().rev().map(|step| step.end).chain(halves);
    let mut choices = ends.filter(|to| *to > from).map(|to| shown_rows(&timeline, from, to).map(|rows| (to, rows)));
    let fitting = choices.find(|choice| choice.as_ref().map_or(true, |(_, rows)| event_count(rows) <= MAX_EVENTS));
    let Some((to, rows)) = fitting.transpose()? else {
        return Ok(html! { h1 { "There is no timeline that fits in this file" } });
    };
    let length = to as f64 - from as f64;
    let strip = |start: i64, end: i64, text: &str, colour: u64| {
        let [left, right] = [start, end].map(|time| 100.0 * (time.clamp(from, to) as f64 - from as f64) / length);
        let title = format!("{text} · {}", time(end as f64 - start as f64));
        html! { i class={ "name-" (colour) } style=(format!("left:{left:.4}%;width:{:.4}%", right - left)) title=(title) {} }
    };
    let looks = Vec::from_iter(timeline.labels.iter().map(appearance));
    let steps = Vec::from_iter(steps.iter().filter(|step| step.start < to));
    Ok(html! {
        h1 {
            @match steps[..] {
                [] if to == end => "The whole run",
                [] => { "The first " (time(length)) " of the run" }
                [step] if to < step.end => { "The first " (time(length)) " of steady step " (step.index) }
                [step] => { "Steady step " (step.index) }
                [first, .., last] => { "Steady steps " (first.index) " to " (last.index) }
            }
        }
        .toolbar {
            label { "Zoom " input.zoom type="range" min="0" max="10" step="0.5" value="0" autocomplete="off"; }
            span.muted {
                (count(event_count(&rows) as f64)) " events from " (format!("{:.6} s", from as f64 / 1e9))
                ". Ctrl with the wheel zooms too. " code { "gpuscope view" } " has all events, with their details."
            }
        }
        .strips {
            .ruler {
                span.title {}
                .lanes { div {
                    @for tick in linear_ticks(length, 12.0) {
                        i style=(format!("left:{:.4}%", 100.0 * tick / length)) title={ "+" (time(tick)) } {}
                    }
                } }
            }
            @if !steps.is_empty() {
                div {
                    span.title { "Steps" }
                    .lanes { div {
                        @for step in &steps { (strip(step.start, step.end, &format!("Step {}", step.index), step.index as u64 % 2)) }
                    } }
                }
            }
            @for (row, lanes) in rows {
                .group[row.lanes().is_empty()] {
                    span.title style={ "--depth:" (row.depth) } title=(row.title) { (row.title) }
                    .lanes {
                        @for (lane, slices) in lanes {
                            div {
                                @for (_, slice) in lane.slices(slices).collect::<Result<Vec<_>>>()? {
                                    @let (text, colour) = &looks[slice.label as usize];
                                    (strip(slice.start, slice.end, text, *colour))
                                }
                            }
                        }
                    }
                }
            }
        }
    })
}
