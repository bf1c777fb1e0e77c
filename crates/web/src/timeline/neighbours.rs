//! Finds the event that the keys Up and Down lead to.

use super::index::{SliceId, Timeline};
use super::lane::Lane;
use super::query::TimelineQuery;
use crate::page_context::PageContext;
use crate::{Result, not_found};

/// Returns the event that a request selects.
///
/// With `towards`, that is an event of the first of those lanes that has one at the same time as `event`, such as the
/// range around a launch. If no lane has one, it is the first lane's nearest in time.
pub fn chosen(timeline: &Timeline, context: &PageContext, query: &TimelineQuery) -> Result<SliceId> {
    let event = query.event.as_deref().map(str::parse::<SliceId>).transpose()?;
    if event.and_then(|event| timeline.rows.get(event.row)).is_some_and(|row| row.is_pending()) {
        context.file.complete_timeline()?;
    }
    let (start, end) = match event {
        Some(event) => timeline.slice(event).map(|slice| (slice.start, slice.end))?,
        None => (context.url.from.unwrap_or(i64::MIN), context.url.to.unwrap_or(i64::MAX)),
    };
    let mut nearest = None;
    for first in query.towards.split(',').filter(|lane| !lane.is_empty()) {
        let first: SliceId = first.parse()?;
        let lane = timeline.lane(first)?;
        let meanwhile = lane.overlapping(start, end.max(start.saturating_add(1)))?;
        if !meanwhile.is_empty() {
            return Ok(SliceId { index: meanwhile.start, ..first });
        }
        nearest = nearest.or(Some(SliceId { index: nearer_end(lane, meanwhile.start, start, end)?, ..first }));
    }
    nearest.or(event).ok_or_else(|| not_found("`event`"))
}

/// Of the slice `next` and the one before it, returns that which is nearer to a span between the two.
fn nearer_end(lane: &Lane, next: usize, start: i64, end: i64) -> Result<usize> {
    let before = if next > 0 { Some((start.abs_diff(lane.slice(next - 1)?.end), next - 1)) } else { None };
    let after = if next < lane.len() { Some((end.abs_diff(lane.slice(next)?.start), next)) } else { None };
    Ok(before.into_iter().chain(after).min().map_or(0, |(_, index)| index))
}
