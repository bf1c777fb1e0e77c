//! The tree of rows: GPUs with their streams and metrics, then processes with their threads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use gpuscope_engine::model::event_sources::EventRole;
use gpuscope_engine::model::{ProcessId, ThreadId};
use gpuscope_engine::stats::gpu_metrics::{GpuMetrics, MetricSeries};
use gpuscope_engine::stats::{Result, View};

use super::lane::Lane;
use super::sources::ViewerTrack;
use crate::track_names::TrackNames;

/// A GPU row with more lanes than this starts collapsed, as it would push the streams off the screen.
const MAX_EXPANDED_LANES: usize = 4;

/// What a row of the viewer shows.
pub enum RowContent<'s> {
    /// The row is the heading of the deeper rows that follow.
    Group,
    /// The cell is empty until the lanes have been computed.
    Slices(OnceLock<Vec<Lane<'s>>>),
    Curve(MetricSeries),
}

/// One row of the viewer's timeline.
pub struct ViewerRow<'s> {
    pub title: String,
    pub depth: u8,
    /// Whether a group is collapsed until the user opens it.
    is_collapsed: bool,
    pub content: RowContent<'s>,
    /// The track of a row of slices.
    pub track: Option<ViewerTrack>,
}

impl<'s> ViewerRow<'s> {
    fn new(depth: u8, title: impl Into<String>, content: RowContent<'s>) -> Self {
        Self { title: title.into(), depth, is_collapsed: false, content, track: None }
    }

    /// The unit of a curve, which is the last word in the brackets of `SMs Active [Throughput %]`.
    pub fn unit(&self) -> &str {
        let RowContent::Curve(series) = &self.content else { return "" };
        series.name.strip_suffix(']').and_then(|name| name.rsplit(['[', ' ']).next()).unwrap_or_default()
    }

    pub fn lanes(&self) -> &[Lane<'s>] {
        if let RowContent::Slices(lanes) = &self.content { lanes.get().map_or(&[], Vec::as_slice) } else { &[] }
    }

    /// Whether the lanes are still to be computed.
    pub fn is_pending(&self) -> bool {
        matches!(&self.content, RowContent::Slices(lanes) if lanes.get().is_none())
    }

    /// Whether the row is collapsed until the user opens it.
    pub fn is_collapsed(&self) -> bool {
        self.is_collapsed
            || matches!(self.track, Some(ViewerTrack::Gpu { .. })) && self.lanes().len() > MAX_EXPANDED_LANES
    }
}

/// Arranges the tracks and the GPU metrics as a tree of rows.
pub fn arrange<'s>(view: &View, tracks: BTreeMap<ViewerTrack, OnceLock<Vec<Lane<'s>>>>) -> Result<Vec<ViewerRow<'s>>> {
    let names = TrackNames::load(view)?;
    let mut metrics = GpuMetrics::load(view, |_| true)?.0;
    let mut gpus: BTreeMap<u32, BTreeMap<ProcessId, Vec<ViewerRow>>> =
        metrics.keys().map(|device| (*device, BTreeMap::new())).collect();
    let mut hosts = BTreeMap::<ProcessId, BTreeMap<ThreadId, Vec<ViewerRow>>>::new();
    // The threads that do more than wait in the operating system come first, and the others start collapsed.
    let mut working = BTreeSet::new();
    for (track, lanes) in tracks {
        let row = |title| ViewerRow { track: Some(track), ..ViewerRow::new(2, title, RowContent::Slices(lanes)) };
        match track {
            ViewerTrack::Gpu { device, process, source } => {
                let row = row(source.title().to_owned());
                gpus.entry(device).or_default().entry(process).or_default().push(row);
            }
            ViewerTrack::Stream { device, process, stream } => {
                let row = row(names.stream(process, stream));
                gpus.entry(device).or_default().entry(process).or_default().push(row);
            }
            ViewerTrack::Thread { thread, source } => {
                hosts
                    .entry(thread.process())
                    .or_default()
                    .entry(thread)
                    .or_default()
                    .push(row(source.title().to_owned()));
                working.extend((source.role < EventRole::OsCall).then_some(thread));
            }
        }
    }

    let mut rows = Vec::new();
    for (device, processes) in gpus {
        let is_shared = processes.len() > 1;
        let rank = processes.keys().next().filter(|_| !is_shared).and_then(|process| names.rank(*process));
        let title = rank.map_or_else(|| names.gpu(device), |rank| format!("{rank} · {}", names.gpu(device)));
        rows.push(ViewerRow::new(0, title, RowContent::Group));
        for (process, streams) in processes {
            rows.extend(is_shared.then(|| ViewerRow::new(1, names.process(process), RowContent::Group)));
            rows.extend(streams.into_iter().map(|row| ViewerRow { depth: 1 + u8::from(is_shared), ..row }));
        }
        let (main, others) =
            metrics.remove(&device).unwrap_or_default().into_iter().partition(|series| series.metric.is_some());
        add_curves(&mut rows, "Metrics", main, false);
        add_curves(&mut rows, "More metrics", others, true);
    }
    for (process, threads) in hosts {
        rows.push(ViewerRow::new(0, names.process(process), RowContent::Group));
        let mut threads = Vec::from_iter(threads);
        threads.sort_by_key(|(thread, _)| !working.contains(thread));
        for (thread, own) in threads {
            let group = ViewerRow::new(1, names.thread(thread), RowContent::Group);
            rows.push(ViewerRow { is_collapsed: !working.is_empty() && !working.contains(&thread), ..group });
            rows.extend(own);
        }
    }
    Ok(rows)
}

fn add_curves(rows: &mut Vec<ViewerRow>, title: &str, curves: Vec<MetricSeries>, is_collapsed: bool) {
    const IMPLIED: [&str; 3] = [" Bandwidth", " Frequency", " in Flight"];
    let brief = |name: &str| {
        let without_unit = name.rsplit_once(" [").map_or(name, |(name, _)| name);
        IMPLIED.iter().fold(without_unit.to_owned(), |name, word| name.replace(word, ""))
    };
    rows.extend(curves.first().map(|_| ViewerRow { is_collapsed, ..ViewerRow::new(1, title, RowContent::Group) }));
    rows.extend(curves.into_iter().map(|series| ViewerRow::new(2, brief(&series.name), RowContent::Curve(series))));
}
