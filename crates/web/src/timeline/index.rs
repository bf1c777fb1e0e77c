//! The index of a whole timeline: its rows, their lanes and the labels of their slices.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use gpuscope_engine::model::ProcessId;
use gpuscope_engine::stats::View;
use gpuscope_engine::stats::nvtx::{NvtxRange, project_on_each_gpu};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::lane::Lane;
use super::loader::LoadedSlices;
use super::parts::{Parts, without_version};
use super::rows::{self, RowContent, ViewerRow};
use super::segment::SegmentReader;
use super::sources::{SliceLabel, SliceSource, ViewerTrack};
use super::stacking::Slice;
use super::tracks::{self, MemoryLimits};
use crate::samples::Samples;
use crate::{Error, Result, not_found};

/// The slices of a trace, arranged so that any span can be drawn quickly. The details of events stay in the file, and
/// so do most slices of a long trace.
pub struct Timeline<'s> {
    pub(super) view: &'s View<'s>,
    pub(super) rows: Vec<ViewerRow<'s>>,
    pub(super) labels: Vec<SliceLabel<'s>>,
    /// For each table, by its name, the number of each part's first row and the part's position. They are sorted.
    pub(super) first_rows: FxHashMap<&'static str, Vec<(u32, usize)>>,
    /// For each table that has them, the least and the greatest correlation id of each part, once they are needed.
    pub(super) correlations: OnceLock<Result<CorrelationRanges>>,
    reader: Arc<SegmentReader<'s>>,
    /// The ranges that are still to be projected onto the GPUs, with the labels of their projections.
    unprojected: Vec<NvtxRange>,
    projection: OnceLock<Result<()>>,
}

pub(super) type CorrelationRanges = FxHashMap<&'static str, Vec<(u32, u32)>>;

/// The track of the projections of a process's ranges on one GPU.
fn projection_track(device: u32, process: ProcessId) -> ViewerTrack {
    ViewerTrack::Gpu { device, process, source: SliceSource::of_projections() }
}

/// Projects ranges onto the GPUs, and stacks the projections.
fn project<'s>(
    view: &View,
    ranges: &[NvtxRange],
    reader: &Arc<SegmentReader<'s>>,
) -> Result<BTreeMap<ViewerTrack, Vec<Lane<'s>>>> {
    let mut tracks = FxHashMap::<ViewerTrack, Vec<Slice>>::default();
    for work in if ranges.is_empty() { Vec::new() } else { project_on_each_gpu(view, ranges)? } {
        let range = &ranges[work.range];
        let slice = Slice { start: work.start, end: work.end, label: range.label, row: range.id - 1 };
        tracks.entry(projection_track(work.device, range.thread.process())).or_default().push(slice);
    }
    Ok(stack_all(tracks, reader))
}

fn stack_all<'s>(
    tracks: FxHashMap<ViewerTrack, Vec<Slice>>,
    reader: &Arc<SegmentReader<'s>>,
) -> BTreeMap<ViewerTrack, Vec<Lane<'s>>> {
    let tracks = Vec::from_iter(tracks).into_par_iter().with_max_len(1);
    tracks.map(|(track, slices)| (track, Lane::stack(slices, reader))).collect()
}

/// The position of a slice in the index, which identifies an event for as long as its file is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SliceId {
    pub row: usize,
    pub lane: usize,
    pub index: usize,
}

impl Display for SliceId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}.{}", self.row, self.lane, self.index)
    }
}

impl FromStr for SliceId {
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
    pub fn load(view: &'s View<'s>, samples: &Samples) -> Result<Self> {
        Self::within(view, samples, MemoryLimits::default())
    }

    pub(super) fn within(view: &'s View<'s>, samples: &Samples, limits: MemoryLimits) -> Result<Self> {
        let LoadedSlices { tracks, mut first_rows, labels, mut launching_ranges } = LoadedSlices::load(view, samples)?;
        let reader = Arc::new(SegmentReader::new(Parts::new(view, labels)?));
        let mut lanes = stack_all(tracks, &reader);
        lanes.extend(tracks::build(&reader, limits)?);
        for parts in reader.parts.all.chunk_by(|a, b| a.source == b.source) {
            let read = || parts.iter().filter_map(|part| Some((part.first_row_and_invalid.get()?, part.index)));
            let mut rows = Vec::from_iter(read().map(|((first_row, _), index)| (*first_row, index)));
            rows.sort_unstable();
            first_rows.insert(parts[0].source.table().name, rows);
            view.note_invalid_times(parts[0].source.table(), read().map(|((_, invalid), _)| invalid).sum());
        }
        // Projecting joins every call to its work, which takes longer than all else, so a long trace is shown first.
        if !reader.has_segments() {
            lanes.extend(project(view, &std::mem::take(&mut launching_ranges), &reader)?);
        }
        let processes = FxHashSet::from_iter(launching_ranges.iter().map(|range| range.thread.process()));
        let pending = Vec::from_iter(lanes.keys().filter_map(|track| match *track {
            ViewerTrack::Stream { device, process, .. } if processes.contains(&process) => {
                Some((projection_track(device, process), OnceLock::new()))
            }
            _ => None,
        }));
        let tracks = lanes.into_iter().map(|(track, lanes)| (track, OnceLock::from(lanes))).chain(pending);
        let labels = reader.parts.labels().take();
        Ok(Self {
            view,
            rows: rows::arrange(view, tracks.collect())?,
            labels,
            first_rows,
            correlations: OnceLock::new(),
            reader,
            unprojected: launching_ranges,
            projection: OnceLock::new(),
        })
    }

    /// Whether some rows still lack their lanes.
    pub fn is_pending(&self) -> bool {
        self.rows.iter().any(ViewerRow::is_pending)
    }

    /// Fills the rows of projected ranges, unless that has been done.
    pub fn complete(&self) -> Result<()> {
        let fill = || {
            let mut projected = project(self.view, &self.unprojected, &self.reader)?;
            for row in &self.rows {
                if let (RowContent::Slices(lanes), Some(track)) = (&row.content, row.track) {
                    lanes.get_or_init(|| projected.remove(&track).unwrap_or_default());
                }
            }
            Ok(())
        };
        self.projection.get_or_init(fill).clone()
    }

    /// Returns the name that the timeline has for the events that a report calls `name`, if it has such events.
    pub fn name_of<'n>(&self, name: &'n str) -> Option<&'n str> {
        let spellings = [name, name.trim_start_matches(':'), without_version(name)];
        spellings.into_iter().find(|name| self.labels.iter().any(|label| label.name == *name))
    }

    /// Every lane, with the id of its first slice.
    pub(super) fn lanes(&self) -> impl Iterator<Item = (SliceId, &Lane<'s>)> {
        self.rows.iter().enumerate().flat_map(|(row, own)| {
            own.lanes().iter().enumerate().map(move |(lane, slices)| (SliceId { row, lane, index: 0 }, slices))
        })
    }

    pub(super) fn lane(&self, slice_id: SliceId) -> Result<&Lane<'s>> {
        let lane = self.rows.get(slice_id.row).and_then(|row| row.lanes().get(slice_id.lane));
        lane.filter(|lane| slice_id.index < lane.len()).ok_or_else(|| not_found(format_args!("event {slice_id}")))
    }

    pub(super) fn slice(&self, slice_id: SliceId) -> Result<Slice> {
        self.lane(slice_id)?.slice(slice_id.index)
    }

    pub(super) fn source_of(&self, slice: &Slice) -> SliceSource {
        self.labels[slice.label as usize].source
    }

    pub(super) fn describe(&self, slice_id: SliceId) -> Result<Value> {
        let Slice { start, end, .. } = self.slice(slice_id)?;
        let SliceId { row, lane, index } = slice_id;
        let count = self.lane(slice_id)?.len();
        let id = slice_id.to_string();
        Ok(json!({"id": id, "row": row, "lane": lane, "index": index, "count": count, "start": start, "end": end}))
    }

    /// The start of the first event and the end of the last.
    pub(super) fn extent(&self) -> (i64, i64) {
        let spans = self.lanes().map(|(_, lane)| (lane.start(), lane.last().end));
        spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default()
    }

    /// Answers `timeline/rows` with the span of the timeline and the list of its rows.
    pub(super) fn outline(&self) -> Value {
        let (start, end) = self.extent();
        let row = |row: &ViewerRow| {
            let (kind, highest) = match &row.content {
                RowContent::Group => ("group", 0.0),
                RowContent::Slices(..) => ("slices", 0.0),
                RowContent::Curve(_) if row.unit() == "%" => ("curve", 100.0),
                RowContent::Curve(series) => ("curve", series.highest.ceil()),
            };
            json!({
                "title": row.title,
                "depth": row.depth,
                "kind": kind,
                "lanes": row.lanes().len(),
                "highest": highest,
                "unit": row.unit(),
                "collapsed": row.is_collapsed(),
                "pending": row.is_pending(),
            })
        };
        json!({"start": start, "end": end, "rows": Vec::from_iter(self.rows.iter().map(row))})
    }
}
