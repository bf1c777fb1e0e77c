//! Links one rank's part of a collective to those of the other ranks.

use gpuscope_engine::job::CollectivePart;
use gpuscope_engine::model::ProcessId;
use gpuscope_engine::stats::readable::time;
use maud::{Markup, html};

use super::index::{SliceId, Timeline};
use super::sources::ViewerTrack;
use crate::Result;
use crate::page_context::PageContext;

/// The most ranks that are listed. Those that arrived last are kept.
const MAX_PEERS: usize = 128;

/// The parts of one collective, with the last to arrive first. A part that the timeline lacks has no slice.
#[derive(Default)]
pub struct Peers(Vec<(CollectivePart, Option<SliceId>)>);

impl Timeline<'_> {
    /// The process of an event in a stream or on a thread.
    pub(super) fn owner_of(&self, event: SliceId) -> Option<ProcessId> {
        match self.rows[event.row].track? {
            ViewerTrack::Stream { process, .. } => Some(process),
            ViewerTrack::Thread { thread, .. } => Some(thread.process()),
            ViewerTrack::Gpu { .. } => None,
        }
    }

    fn slice_of_part(&self, part: &CollectivePart) -> Result<Option<SliceId>> {
        for (first, lane) in self.lanes().filter(|(first, _)| self.owner_of(*first) == Some(part.process)) {
            let mut meanwhile = lane.slices_at(part.start)?.into_iter();
            if let Some((index, _)) = meanwhile.find(|(_, slice)| (slice.start, slice.end) == (part.start, part.end)) {
                return Ok(Some(SliceId { index, ..first }));
            }
        }
        Ok(None)
    }
}

impl Peers {
    /// Finds the collective that an event is a part of. For any other event there are no peers.
    pub fn of(timeline: &Timeline, context: &PageContext, event: SliceId) -> Result<Self> {
        let Some(process) = timeline.owner_of(event).filter(|_| context.file.is_job()) else {
            return Ok(Self::default());
        };
        let slice = timeline.slice(event)?;
        let mut parts = context.file.ranks()?.collective(process, slice.start, slice.end).to_vec();
        parts.sort_by_key(|part| std::cmp::Reverse(part.start));
        parts.into_iter().map(|part| Ok((part, timeline.slice_of_part(&part)?))).collect::<Result<_>>().map(Self)
    }

    pub fn slices(&self) -> impl Iterator<Item = SliceId> {
        self.0.iter().filter_map(|(_, slice)| *slice)
    }

    /// Renders the ranks as a term and its description, each with how long after the first it arrived.
    pub fn html(&self) -> Markup {
        html! {
            @if let Some((first, _)) = self.0.last() {
                dt title="The ranks of this collective, each with how long after the first it arrived" { "peers" }
                dd.peers {
                    @for (part, slice) in self.0.iter().take(MAX_PEERS) {
                        button type="button" data-event=[slice] disabled[slice.is_none()] {
                            "rank " (part.rank) " · "
                            span.muted {
                                @if part.start == first.start { "first" } @else { (time(part.start as f64 - first.start as f64)) " later" }
                            }
                        }
                        " "
                    }
                    @if self.0.len() > MAX_PEERS { "and " (self.0.len() - MAX_PEERS) " earlier ones" }
                }
            }
        }
    }
}
