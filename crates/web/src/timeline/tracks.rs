//! Builds the lanes of the tables in which each row is one slice, without holding all slices at once.
//!
//! Parts are read in the order of their earliest starts. So the slices that start before the next part does are
//! complete: they are cut off as a segment, stacked into lanes, summarized and dropped.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpuscope_engine::stats::Result;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::lane::{Lane, PieceContent};
use super::parts::PartSlices;
use super::segment::{SegmentReader, Share};
use super::sources::ViewerTrack;
use super::stacking::{Slice, Stacker, merge_all};
use super::summary::RunSummary;

/// The sizes that decide which slices stay in memory.
#[derive(Clone, Copy)]
pub struct MemoryLimits {
    /// This many slices stay, so that most traces are never read again.
    pub kept_slices: usize,
    /// A segment is cut once its parts have this many slices of the track.
    pub segment_slices: usize,
    /// Fewer slices than this are kept rather than read again.
    pub min_reread: usize,
}

impl Default for MemoryLimits {
    fn default() -> Self {
        Self { kept_slices: 2_000_000, segment_slices: 16_384, min_reread: 512 }
    }
}

/// The sorted slices that one part has of a track.
struct PendingRun {
    part: usize,
    slices: Vec<Slice>,
    /// How many of the slices are in a segment already.
    taken: usize,
}

/// The state that all tracks share while they are built.
struct Shared<'b, 's> {
    reader: &'b Arc<SegmentReader<'s>>,
    limits: MemoryLimits,
    /// How many slices have been stacked.
    stacked: AtomicUsize,
}

/// One track while it is built.
#[derive(Default)]
struct TrackBuilder<'s> {
    /// The runs that have no slice in a segment yet.
    waiting: VecDeque<PendingRun>,
    /// The runs that the next segment takes slices from.
    open: Vec<PendingRun>,
    stacker: Stacker,
    lanes: Vec<Lane<'s>>,
}

impl<'s> TrackBuilder<'s> {
    /// Makes segments of slices that start before `complete`, or of all if it is `None`. A segment ends where a run
    /// begins, so that most have one part.
    fn advance(&mut self, track: ViewerTrack, complete: Option<i64>, shared: &Shared<'_, 's>) {
        self.waiting.make_contiguous().sort_by_key(|run| run.slices[0].start);
        let unused = self.open.iter().filter(|run| run.taken == 0);
        let mut size: usize = unused.map(|run| run.slices.len()).sum();
        while let Some(start) = self.waiting.front().map(|run| run.slices[0].start) {
            if complete.is_some_and(|complete| start >= complete) {
                return;
            }
            if size >= shared.limits.segment_slices {
                self.cut(track, Some(start), shared);
                size = 0;
            }
            size += self.waiting[0].slices.len();
            self.open.extend(self.waiting.pop_front());
        }
        if complete.is_none() {
            self.cut(track, None, shared);
        }
    }

    /// Makes a segment of the slices that start before `end`, or of all.
    fn cut(&mut self, track: ViewerTrack, end: Option<i64>, shared: &Shared<'_, 's>) {
        let Shared { reader, limits, stacked } = shared;
        // Equal slices keep their stored order.
        self.open.sort_by_key(|run| run.part);
        let (mut first, mut others, mut shares) = (Vec::new(), Vec::new(), Vec::new());
        for run in &mut self.open {
            let rest = &run.slices[run.taken..];
            let own = &rest[..rest.partition_point(|slice| end.is_none_or(|end| slice.start < end))];
            shares.push(if own.len() < limits.min_reread {
                Share::Kept(own.to_vec())
            } else {
                Share::InPart(run.part)
            });
            let indices = run.taken..run.taken + own.len();
            run.taken = indices.end;
            if first.is_empty() && others.is_empty() && indices.len() == run.slices.len() {
                first = std::mem::take(&mut run.slices);
            } else if !indices.is_empty() {
                others.push(&run.slices[indices]);
            }
        }
        let slices = merge_all(first, &others);
        self.open.retain(|run| run.taken < run.slices.len());

        let stays = stacked.fetch_add(slices.len(), Ordering::Relaxed) + slices.len() <= limits.kept_slices
            || shares.iter().all(|share| matches!(share, Share::Kept(_)));
        let before = self.stacker.clone();
        let runs = self.stacker.stack(slices);
        let first = runs.iter().filter(|run| run.len() > 0).map(|run| run.slice(0).start).min().unwrap_or_default();
        let starts = first..=end.map_or(i64::MAX, |end| end.saturating_sub(1));
        let segment = (!stays).then(|| Arc::new(reader.segment(track, starts, shares, before)));
        self.lanes.resize_with(runs.len(), || Lane::new(Arc::clone(reader)));
        for (lane, mut run) in runs.into_iter().enumerate().filter(|(_, run)| run.len() > 0) {
            if let Some(segment) = segment.clone().filter(|_| run.len() >= limits.min_reread) {
                self.lanes[lane].push(&run, PieceContent::InFile { segment, lane, summary: RunSummary::new(&run) });
            } else {
                run.shrink_to_fit();
                let run = Arc::new(run);
                self.lanes[lane].push(&run, PieceContent::InMemory(run.clone()));
            }
        }
    }
}

/// Reads all parts, and returns the lanes of each track.
pub fn build<'s>(
    reader: &Arc<SegmentReader<'s>>,
    limits: MemoryLimits,
) -> Result<BTreeMap<ViewerTrack, Vec<Lane<'s>>>> {
    let parts = &reader.parts;
    let mut order = Vec::from_iter(0..parts.all.len());
    order.sort_by_key(|part| parts.all[*part].earliest);
    let shared = Shared { reader, limits, stacked: AtomicUsize::new(0) };
    let mut tracks = FxHashMap::<ViewerTrack, TrackBuilder>::default();
    let mut advance = |read: Vec<(usize, PartSlices)>, complete: Option<i64>| {
        for (part, own) in read {
            for (track, slices) in own {
                tracks.entry(track).or_default().waiting.push_back(PendingRun { part, slices, taken: 0 });
            }
        }
        let changed = tracks.iter_mut().filter(|(_, builder)| complete.is_none() || !builder.waiting.is_empty());
        let changed = Vec::from_iter(changed).into_par_iter();
        changed.for_each(|(track, builder)| builder.advance(*track, complete, &shared));
    };
    // Each batch of parts is read while the one before is stacked.
    let mut previous = Vec::new();
    for batch in order.chunks(4 * rayon::current_num_threads()) {
        let read =
            || batch.par_iter().with_max_len(1).map(|part| Ok((*part, parts.read(*part)?))).collect::<Result<_>>();
        previous = rayon::join(|| advance(previous, Some(parts.all[batch[0]].earliest)), read).1?;
    }
    advance(previous, None);
    Ok(tracks.into_iter().map(|(track, builder)| (track, builder.lanes)).collect())
}
