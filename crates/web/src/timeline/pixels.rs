//! Reduces the visible lanes to what their pixels can show.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use gpuscope_engine::model::event_sources::EventRole;
use gpuscope_engine::model::tables::{kernel, memcpy, memset};
use gpuscope_engine::stats::readable::{shorten, without_parameters};
use rustc_hash::FxBuildHasher;
use serde_json::{Map, Value, json};

use super::index::{SliceId, Timeline};
use super::lane::{Lane, PieceContent};
use super::query::{TimelineQuery, window};
use super::rows::RowContent;
use super::search::matching_labels;
use super::sources::SliceLabel;
use super::stacking::SliceRun;
use super::summary::{RunSummary, SliceGroup};
use crate::Result;
use crate::page_context::PageContext;

/// Events too short to show alone are gathered into columns of this many pixels.
const COLUMN_PIXELS: usize = 2;
const MAX_PIXELS: usize = 8192;
const MAX_LANES: usize = 512;
const LABEL_WIDTH: usize = 72;
/// The style sheet has this many colours for names, and after them one each for copies and for waiting.
const COLOURS: u64 = 6;

/// The visible span of time, divided into columns of pixels.
struct TimeScale {
    from: i64,
    to: i64,
    /// The nanoseconds of a column.
    step: f64,
    /// Columns begin and end at multiples of this, so the summaries of this grain or a finer one fit them exactly.
    grain: i64,
}

impl TimeScale {
    /// Divides a span into about as many columns as asked for. They fit the summaries that are fine enough for it.
    fn new<'l, 's: 'l>(from: i64, to: i64, columns: usize, lanes: impl Iterator<Item = &'l Lane<'s>>) -> Self {
        let step = (to as f64 - from as f64).max(1.0) / columns as f64;
        let grains = lanes.flat_map(|lane| lane.pieces_in(from, to)).filter_map(|piece| match &piece.content {
            PieceContent::InFile { summary, .. } => Some(summary.grain).filter(|grain| *grain as f64 <= step),
            PieceContent::InMemory(_) => None,
        });
        let Some(grain) = grains.max() else { return Self { from, to, step, grain: 0 } };
        let step = (step / grain as f64).round() * grain as f64;
        let scale = Self { from: from & !(grain - 1), to, step, grain };
        Self { to: scale.time_of(scale.columns()), ..scale }
    }

    fn columns(&self) -> usize {
        ((self.to as f64 - self.from as f64) / self.step - 1e-6).ceil() as usize
    }

    fn column_of(&self, time: i64) -> usize {
        ((time as f64 - self.from as f64) / self.step) as usize
    }

    fn time_of(&self, column: usize) -> i64 {
        self.from.saturating_add((column as f64 * self.step).ceil() as i64)
    }
}

/// Answers `timeline/pixels` with the slices, columns and curves of the requested lanes.
pub fn answer(timeline: &Timeline, context: &PageContext, query: &TimelineQuery) -> Result<Value> {
    draw(timeline, window(context)?, context.url.q.as_deref(), query)
}

pub(super) fn draw(
    timeline: &Timeline,
    (from, to): (i64, i64),
    text: Option<&str>,
    query: &TimelineQuery,
) -> Result<Value> {
    let (mut wanted, mut series) = (Vec::new(), Vec::new());
    for run in query.lanes.split(',').filter(|run| !run.is_empty()).take(MAX_LANES) {
        let SliceId { row, lane: first, index: count } = run.parse()?;
        let Some(own) = timeline.rows.get(row) else { continue };
        let lanes = own.lanes().iter().enumerate().skip(first).take(count.min(MAX_LANES - wanted.len()));
        wanted.extend(lanes.map(|(index, lane)| (format!("{row}.{index}"), lane)));
        if let RowContent::Curve(own) = &own.content {
            series.push((row, own));
        }
    }
    let columns = query.width.clamp(1, MAX_PIXELS).div_ceil(COLUMN_PIXELS);
    let scale = TimeScale::new(from, to, columns, wanted.iter().map(|(_, lane)| *lane));
    let matches = text.map(|text| matching_labels(timeline, text)).filter(|all| all.contains(&true));
    let (mut lanes, mut labels) = (Map::new(), BTreeSet::new());
    for (key, lane) in wanted {
        let drawn = DrawnLane::new(lane, &scale, matches.as_deref())?;
        let tuples = drawn.slices.iter().chain(&drawn.columns);
        labels.extend(tuples.map(|[_, _, label, _]| *label));
        lanes.insert(key, json!({"slices": drawn.slices.as_flattened(), "columns": drawn.columns.as_flattened()}));
    }
    let curves = Map::from_iter(series.into_iter().map(|(row, series)| {
        let mean = |at| series.mean(scale.time_of(at), scale.time_of(at + 1).max(scale.time_of(at).saturating_add(1)));
        (row.to_string(), (0..scale.columns()).map(|at| mean(at).map(|mean| (10.0 * mean).round() / 10.0)).collect())
    }));
    let labels = labels.into_iter().map(|label| (label.to_string(), describe(&timeline.labels[label as usize])));
    let labels = Map::from_iter(labels);
    Ok(
        json!({"from": scale.from, "to": scale.to, "step": scale.step, "lanes": lanes, "curves": curves, "labels": labels}),
    )
}

/// The slices that start in one column, as far as they have been seen.
struct OpenColumn {
    number: usize,
    /// The index of the first slice in its lane.
    first: usize,
    slices: SliceGroup,
    /// A label that matches the search.
    found: Option<u32>,
}

/// A lane as the page gets it. A column that holds a match of the search has the label of that match.
#[derive(Default)]
struct DrawnLane {
    /// The start, end, label and index of each slice that is wide, or alone in its column.
    slices: Vec<[i64; 4]>,
    /// The number, per cent busy, label and count of each column of narrow slices.
    columns: Vec<[i64; 4]>,
    open: Option<OpenColumn>,
}

impl DrawnLane {
    fn new(lane: &Lane, scale: &TimeScale, matches: Option<&[bool]>) -> Result<Self> {
        let mut drawn = Self::default();
        for piece in lane.pieces_in(scale.from, scale.to) {
            match &piece.content {
                PieceContent::InFile { summary, .. } if summary.grain <= scale.grain => {
                    drawn.add_summary(summary, piece.indices.start, scale, matches)
                }
                _ => drawn.add_run(&*lane.run(piece)?, piece.indices.start, scale, matches),
            }
        }
        drawn.close(scale);
        Ok(drawn)
    }

    /// `offset` is the index of the run's first slice in the lane.
    fn add_run(&mut self, run: &SliceRun, offset: usize, scale: &TimeScale, matches: Option<&[bool]>) {
        let is_wide = |index: usize| run.busy(index..index + 1) as f64 >= scale.step;
        let mut left = run.overlapping(scale.from, scale.to);
        while !left.is_empty() {
            let (first, start) = (left.start, run.slice(left.start).start);
            let end = if start < scale.from { scale.from } else { scale.time_of(scale.column_of(start) + 1) };
            let beyond = run.first_from(first, end).clamp(first + 1, left.end);
            let beyond = if is_wide(first) { first + 1 } else { beyond - usize::from(is_wide(beyond - 1)) };
            let found = matches.and_then(|matches| run.labels(first..beyond).find(|label| matches[*label as usize]));
            let (busy, label) = (run.busy(first..beyond), run.slice(first.midpoint(beyond)).label);
            self.add(SliceGroup { start, busy, count: (beyond - first) as u32, label }, offset + first, found, scale);
            left.start = beyond;
        }
    }

    fn add_summary(&mut self, summary: &RunSummary, mut first: usize, scale: &TimeScale, matches: Option<&[bool]>) {
        let matcher = matches.map(|matches| summary.matcher(matches));
        for (at, group) in summary.groups.iter().enumerate().take_while(|(_, group)| group.start < scale.to) {
            if group.start >= scale.from || group.count == 1 && group.start.saturating_add(group.busy) > scale.from {
                self.add(*group, first, matcher.as_ref().and_then(|matcher| matcher(at)), scale);
            }
            first += group.count as usize;
        }
    }

    /// Adds one slice, or narrow ones that start in one column. `first` is the index of the first in the lane.
    #[inline]
    fn add(&mut self, slices: SliceGroup, first: usize, found: Option<u32>, scale: &TimeScale) {
        let number = scale.column_of(slices.start);
        let is_alone = slices.start < scale.from || slices.count == 1 && slices.busy as f64 >= scale.step;
        match &mut self.open {
            Some(open) if open.number == number && !is_alone => {
                open.slices.busy = open.slices.busy.wrapping_add(slices.busy);
                open.slices.count += slices.count;
                open.found = open.found.or(found);
            }
            _ => {
                self.close(scale);
                self.open = Some(OpenColumn { number, first, slices, found });
                if is_alone {
                    self.close(scale);
                }
            }
        }
    }

    fn close(&mut self, scale: &TimeScale) {
        let Some(OpenColumn { number, first, slices, found }) = self.open.take() else { return };
        let label = found.unwrap_or(slices.label).into();
        if slices.count == 1 {
            self.slices.push([slices.start, slices.start.wrapping_add(slices.busy), label, first as i64]);
        } else {
            let busy = (100.0 * slices.busy as f64 / scale.step).min(100.0);
            self.columns.push([number as i64, busy.round() as i64, label, slices.count.into()]);
        }
    }
}

fn describe(label: &SliceLabel) -> Value {
    let (short, colour) = appearance(label);
    json!({"short": short, "name": label.name, "kind": label.source.title(), "colour": colour})
}

/// Returns the text on a label's slices, and the number of their colour.
pub fn appearance(SliceLabel { source, name }: &SliceLabel) -> (String, u64) {
    let short = if source.is_table(kernel::TABLE) {
        shorten(&without_parameters(name), LABEL_WIDTH)
    } else if source.is_table(memcpy::TABLE) {
        name.trim_start_matches("[CUDA memcpy ").trim_end_matches(']').to_owned()
    } else {
        name.to_string()
    };
    let is_memory_call = source.role == EventRole::CudaCall && (name.contains("Memcpy") || name.contains("Memset"));
    let colour = if is_memory_call || source.is_table(memcpy::TABLE) || source.is_table(memset::TABLE) {
        COLOURS
    } else if source.role == EventRole::OsCall || name.contains("Synchronize") {
        COLOURS + 1
    } else {
        (FxBuildHasher.hash_one(&short) >> 32) % COLOURS
    };
    (short, colour)
}
