//! A whole timeline in memory, and the questions that its page asks.

mod event;
mod lane;
mod loader;
mod pixels;
mod rows;
mod search;
mod sources;
mod span;

use std::fmt::{self, Display};
use std::str::FromStr;

use gpuscope_engine::stats::View;
use gpuscope_engine::stats::summary::concat;
use lane::{Lane, Slice};
use loader::{LoadedSlices, PartExtent};
use rayon::prelude::*;
use rows::{Content, Row};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::{Value, json};
use sources::SliceLabel;

use crate::visit::Visit;
use crate::{Error, Result, not_found};

pub struct Timeline<'s> {
    view: &'s View<'s>,
    rows: Vec<Row>,
    labels: Vec<SliceLabel<'s>>,
    parts: FxHashMap<&'static str, Vec<PartExtent>>,
}

/// What a request may give besides its place.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Question {
    width: usize,
    /// Each as `ROW.FIRST.COUNT`, with commas between.
    lanes: String,
    event: Option<String>,
    /// In place of the event, the one of its lane that is at this time or next after it.
    near: Option<i64>,
    back: bool,
}

/// Names an event for as long as its file is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Spot {
    row: usize,
    lane: usize,
    index: usize,
}

impl Display for Spot {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}.{}", self.row, self.lane, self.index)
    }
}

impl FromStr for Spot {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.split('.').map(|number| number.parse().ok()).collect::<Option<Vec<usize>>>();
        match numbers.as_deref() {
            Some(&[row, lane, index]) => Ok(Self { row, lane, index }),
            _ => Err(not_found(format_args!("event {text}"))),
        }
    }
}

impl<'s> Timeline<'s> {
    pub fn load(view: &'s View<'s>) -> Result<Self> {
        let mut loaded = LoadedSlices::load(view)?;
        let labels = loaded.take_labels();
        let tracks = Vec::from_iter(loaded.tracks).into_par_iter().with_max_len(1);
        let tracks = tracks.map(|(track, runs)| (track, Lane::stack(concat(runs)))).collect();
        Ok(Self { view, rows: rows::arrange(view, tracks)?, labels, parts: loaded.parts })
    }

    /// `None` for a route that is not the timeline's.
    pub fn answer(route: &str, visit: &Visit, question: &Question) -> Option<Result<Value>> {
        let ask: fn(&Timeline, &Visit, &Question) -> Result<Value> = match route {
            "timeline/rows" => |timeline, _, _| Ok(timeline.outline()),
            "timeline/pixels" => pixels::answer,
            "timeline/event" => event::answer,
            "timeline/search" => search::answer,
            "timeline/span" => span::answer,
            _ => return None,
        };
        Some(visit.file.timeline().and_then(|timeline| ask(timeline, visit, question)))
    }

    /// Each with the spot of its first slice.
    fn lanes(&self) -> impl Iterator<Item = (Spot, &Lane)> {
        self.rows.iter().enumerate().flat_map(|(row, own)| {
            own.lanes().iter().enumerate().map(move |(lane, slices)| (Spot { row, lane, index: 0 }, slices))
        })
    }

    fn lane(&self, spot: Spot) -> Result<&Lane> {
        let lane = self.rows.get(spot.row).and_then(|row| row.lanes().get(spot.lane));
        lane.filter(|lane| spot.index < lane.len()).ok_or_else(|| not_found(format_args!("event {spot}")))
    }

    fn slice(&self, spot: Spot) -> Result<Slice> {
        Ok(self.lane(spot)?.slice(spot.index))
    }

    fn describe(&self, spot: Spot) -> Result<Value> {
        let Slice { start, end, .. } = self.slice(spot)?;
        let (Spot { row, lane, index }, count) = (spot, self.lane(spot)?.len());
        let id = spot.to_string();
        Ok(json!({"id": id, "row": row, "lane": lane, "index": index, "count": count, "start": start, "end": end}))
    }

    fn outline(&self) -> Value {
        let spans = self.lanes().map(|(_, lane)| (lane.slice(0).start, lane.slice(lane.len() - 1).end));
        let (start, end) = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
        let row = |row: &Row| {
            let (kind, highest) = match &row.content {
                Content::Group => ("group", 0.0),
                Content::Slices(..) => ("slices", 0.0),
                Content::Curve(series) => ("curve", if series.name.ends_with("%]") { 100.0 } else { series.highest }),
            };
            json!({
                "title": row.title,
                "depth": row.depth,
                "kind": kind,
                "lanes": row.lanes().len(),
                "highest": highest,
                "collapsed": row.is_collapsed,
            })
        };
        json!({"start": start, "end": end, "rows": Vec::from_iter(self.rows.iter().map(row))})
    }
}

/// The span that a request gives.
fn window(visit: &Visit) -> Result<(i64, i64)> {
    let span = visit.place.from.zip(visit.place.to).filter(|(from, to)| from < to);
    span.ok_or_else(|| not_found("span: `from` must be before `to`"))
}
