//! Reads again the slices that the index has only summaries of, and caches those that were read last.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::parts::{PartSlices, Parts};
use super::sources::ViewerTrack;
use super::stacking::{Slice, SliceRun, Stacker, sort};
use crate::Result;

/// The most slices that are cached as lanes, and as parts of tables. A slice takes 24 bytes.
const CACHED_IN_LANES: usize = 5_000_000;
const CACHED_IN_PARTS: usize = 1_000_000;

/// The slices that one part of a table has in a segment.
pub enum Share {
    /// They are too few to be worth reading the part for.
    Kept(Vec<Slice>),
    /// They are in the part with this index.
    InPart(usize),
}

/// How to get back the slices of one track that start within a span, in the lanes that they had.
pub struct Segment {
    id: usize,
    track: ViewerTrack,
    starts: RangeInclusive<i64>,
    shares: Vec<Share>,
    /// The lanes as the slices before the segment left them.
    stacker: Stacker,
}

/// The values that were used last, up to a total size.
struct Cache<T> {
    /// The key, size and value of each entry, the latest first.
    entries: Mutex<VecDeque<(usize, usize, Arc<T>)>>,
    capacity: usize,
}

impl<T> Cache<T> {
    fn new(capacity: usize) -> Self {
        Self { entries: Mutex::default(), capacity }
    }

    /// `make` returns the size with the value. No lock is held meanwhile.
    fn get(&self, key: usize, make: impl FnOnce() -> Result<(usize, T)>) -> Result<Arc<T>> {
        let entries = || self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        let take = |entries: &mut VecDeque<(usize, _, _)>| entries.remove(entries.iter().position(|own| own.0 == key)?);
        let known = take(&mut entries());
        let (size, value) = match known {
            Some((_, size, value)) => (size, value),
            None => make().map(|(size, value)| (size, Arc::new(value)))?,
        };
        let (mut entries, mut total) = (entries(), size);
        entries.retain(|(_, size, _)| {
            total += size;
            total <= self.capacity
        });
        entries.push_front((key, size, value.clone()));
        Ok(value)
    }
}

/// Reads the segments of one timeline.
pub struct SegmentReader<'s> {
    pub parts: Parts<'s>,
    segments: AtomicUsize,
    cached_lanes: Cache<Vec<Arc<SliceRun>>>,
    cached_parts: Cache<PartSlices>,
}

impl<'s> SegmentReader<'s> {
    pub fn new(parts: Parts<'s>) -> Self {
        let (cached_lanes, cached_parts) = (Cache::new(CACHED_IN_LANES), Cache::new(CACHED_IN_PARTS));
        Self { parts, segments: AtomicUsize::new(0), cached_lanes, cached_parts }
    }

    pub fn segment(
        &self,
        track: ViewerTrack,
        starts: RangeInclusive<i64>,
        shares: Vec<Share>,
        stacker: Stacker,
    ) -> Segment {
        Segment { id: self.segments.fetch_add(1, Ordering::Relaxed), track, starts, shares, stacker }
    }

    /// Whether some slices are only in the file.
    pub fn has_segments(&self) -> bool {
        self.segments.load(Ordering::Relaxed) > 0
    }

    /// Returns the lanes of a segment. It runs on the calling thread alone, so that it never waits for an analysis.
    pub fn lanes(&self, segment: &Segment) -> Result<Arc<Vec<Arc<SliceRun>>>> {
        self.cached_lanes.get(segment.id, || {
            let slices = self.slices(segment)?;
            Ok((slices.len(), segment.stacker.clone().stack(slices).into_iter().map(Arc::new).collect()))
        })
    }

    fn slices(&self, segment: &Segment) -> Result<Vec<Slice>> {
        let mut all = Vec::new();
        for share in &segment.shares {
            match share {
                Share::Kept(slices) => all.extend_from_slice(slices),
                Share::InPart(part) => {
                    let tracks = self.cached_parts.get(*part, || {
                        let tracks = self.parts.read(*part)?;
                        Ok((tracks.iter().map(|(_, slices)| slices.len()).sum(), tracks))
                    })?;
                    for (_, slices) in tracks.iter().filter(|(track, _)| *track == segment.track) {
                        let later = &slices[slices.partition_point(|slice| slice.start < *segment.starts.start())..];
                        all.extend_from_slice(
                            &later[..later.partition_point(|slice| slice.start <= *segment.starts.end())],
                        );
                    }
                }
            }
        }
        sort(&mut all);
        Ok(all)
    }
}
