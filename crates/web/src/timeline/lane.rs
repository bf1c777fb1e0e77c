//! A lane of a whole trace. It is made of pieces, each of which is in memory or is a summary of slices in the file.

use std::ops::Range;
use std::sync::Arc;

use super::segment::{Segment, SegmentReader};
use super::stacking::{Slice, SliceRun, Stacker, sort};
use super::summary::RunSummary;
use crate::{Error, Result};

/// Where the slices of a piece are.
pub enum PieceContent {
    InMemory(Arc<SliceRun>),
    /// The slices are one of the lanes of a segment.
    InFile {
        segment: Arc<Segment>,
        lane: usize,
        summary: RunSummary,
    },
}

/// Consecutive slices of a lane. There is at least one.
pub struct Piece {
    /// The indices of the slices in the lane.
    pub indices: Range<usize>,
    first_start: i64,
    last: Slice,
    pub content: PieceContent,
}

/// Slices that do not overlap, sorted by start. There is at least one.
pub struct Lane<'s> {
    pieces: Vec<Piece>,
    reader: Arc<SegmentReader<'s>>,
}

impl<'s> Lane<'s> {
    pub fn new(reader: Arc<SegmentReader<'s>>) -> Self {
        Self { pieces: Vec::new(), reader }
    }

    /// Stacks slices into lanes that stay in memory.
    pub fn stack(mut slices: Vec<Slice>, reader: &Arc<SegmentReader<'s>>) -> Vec<Self> {
        sort(&mut slices);
        let lanes = Stacker::default().stack(slices).into_iter().map(|mut run| {
            run.shrink_to_fit();
            let (mut lane, run) = (Self::new(reader.clone()), Arc::new(run));
            lane.push(&run, PieceContent::InMemory(run.clone()));
            lane
        });
        lanes.collect()
    }

    /// Appends the slices of `run`, which are to be kept as `content`.
    pub fn push(&mut self, run: &SliceRun, content: PieceContent) {
        let (first_start, last) = (run.slice(0).start, run.slice(run.len() - 1));
        self.pieces.push(Piece { indices: self.len()..self.len() + run.len(), first_start, last, content });
    }

    pub fn len(&self) -> usize {
        self.pieces.last().map_or(0, |piece| piece.indices.end)
    }

    /// The start of the first slice.
    pub fn start(&self) -> i64 {
        self.pieces[0].first_start
    }

    pub fn last(&self) -> Slice {
        self.pieces[self.pieces.len() - 1].last
    }

    /// The pieces that may have slices in a span.
    pub fn pieces_in(&self, start: i64, end: i64) -> &[Piece] {
        let later = &self.pieces[self.pieces.partition_point(|piece| piece.last.end < start)..];
        &later[..later.partition_point(|piece| piece.first_start < end)]
    }

    /// The slices of a piece, which may have to be read.
    pub fn run(&self, piece: &Piece) -> Result<Arc<SliceRun>> {
        match &piece.content {
            PieceContent::InMemory(run) => Ok(run.clone()),
            PieceContent::InFile { segment, lane, .. } => {
                let run =
                    self.reader.lanes(segment)?.get(*lane).filter(|run| run.len() == piece.indices.len()).cloned();
                run.ok_or_else(|| Error::Unreadable("a frame of the file states a wrong range of times".to_owned()))
            }
        }
    }

    /// The pieces that hold some slices, each with the indices that those have within it.
    fn pieces_of(&self, indices: Range<usize>) -> impl DoubleEndedIterator<Item = (&Piece, Range<usize>)> {
        let later = &self.pieces[self.pieces.partition_point(|piece| piece.indices.end <= indices.start)..];
        let pieces = &later[..later.partition_point(|piece| piece.indices.start < indices.end && !indices.is_empty())];
        pieces.iter().map(move |piece| {
            let Range { start, end } = piece.indices;
            (piece, indices.start.saturating_sub(start)..indices.end.min(end) - start)
        })
    }

    pub fn slice(&self, index: usize) -> Result<Slice> {
        let piece = &self.pieces[self.pieces.partition_point(|piece| piece.indices.end <= index)];
        Ok(self.run(piece)?.slice(index - piece.indices.start))
    }

    /// Gives some slices with their indices, and reads only one piece at a time.
    pub fn slices(&self, indices: Range<usize>) -> impl Iterator<Item = Result<(usize, Slice)>> {
        self.pieces_of(indices).flat_map(|(piece, within)| {
            let run = self.run(piece);
            within.map(move |at| Ok((piece.indices.start + at, run.as_ref().map_err(Clone::clone)?.slice(at))))
        })
    }

    /// The slices that run at a moment, or start at it, with their indices.
    pub fn slices_at(&self, time: i64) -> Result<Vec<(usize, Slice)>> {
        self.slices(self.overlapping(time, time.saturating_add(1))?).collect()
    }

    /// The first slice that starts at `time` or later.
    pub fn first_from(&self, time: i64) -> Result<usize> {
        match self.pieces.get(self.pieces.partition_point(|piece| piece.last.start < time)) {
            None => Ok(self.len()),
            Some(piece) if piece.first_start >= time => Ok(piece.indices.start),
            Some(piece) => Ok(piece.indices.start + self.run(piece)?.first_from(0, time)),
        }
    }

    pub fn overlapping(&self, start: i64, end: i64) -> Result<Range<usize>> {
        let later = self.first_from(start)?;
        let is_running = later > 0 && self.slice(later - 1)?.end > start;
        Ok(later - usize::from(is_running)..self.first_from(end)?.max(later))
    }

    /// Counts those of some slices whose label is among the `matches`.
    pub fn count_matches(&self, indices: Range<usize>, matches: &[bool]) -> Result<usize> {
        let counts = self.pieces_of(indices).map(|(piece, within)| match &piece.content {
            PieceContent::InFile { summary, .. } if within.len() == piece.indices.len() => Ok(summary.count(matches)),
            _ => Ok(self.run(piece)?.slices(within).filter(|(_, slice)| matches[slice.label as usize]).count()),
        });
        counts.sum()
    }

    /// Finds the first of some slices whose label is among the `matches`, or with `back` the last.
    pub fn find_match(&self, indices: Range<usize>, matches: &[bool], back: bool) -> Result<Option<(usize, Slice)>> {
        let mut pieces = self.pieces_of(indices).filter(|(piece, _)| match &piece.content {
            PieceContent::InFile { summary, .. } => summary.count(matches) > 0,
            PieceContent::InMemory(_) => true,
        });
        while let Some((piece, within)) = if back { pieces.next_back() } else { pieces.next() } {
            let run = self.run(piece)?;
            let mut found = run.slices(within).filter(|(_, slice)| matches[slice.label as usize]);
            if let Some((at, slice)) = if back { found.next_back() } else { found.next() } {
                return Ok(Some((piece.indices.start + at, slice)));
            }
        }
        Ok(None)
    }
}
