//! Finds events by name.

use rayon::prelude::*;
use serde_json::{Value, json};

use super::index::{SliceId, Timeline};
use super::query::TimelineQuery;
use crate::Result;
use crate::page_context::PageContext;

/// The start and id of a match. Matches are visited in this order.
type MatchPosition = (i64, SliceId);

/// Says for each label whether it contains a text, ignoring case.
pub fn matching_labels(timeline: &Timeline, text: &str) -> Vec<bool> {
    let text = text.to_lowercase();
    timeline.labels.par_iter().map(|label| label.name.to_lowercase().contains(&text)).collect()
}

/// Answers `timeline/search` with the next match after the event, or else from the start of the visible span. With
/// `back` it finds the previous match. The search wraps round.
pub fn answer(timeline: &Timeline, context: &PageContext, query: &TimelineQuery) -> Result<Value> {
    let text = context.url.q.as_deref().unwrap_or_default();
    let matches = match query.exact {
        true => timeline.labels.iter().map(|label| label.name == text).collect(),
        false => matching_labels(timeline, text),
    };
    context.file.complete_timeline()?;
    let event = query.event.as_deref().map(str::parse::<SliceId>).transpose()?;
    let start =
        event.map(|slice_id| timeline.slice(slice_id)).transpose()?.map(|slice| slice.start).or(context.url.from);
    let is_before = |(time, slice_id): MatchPosition| match (Some(time), Some(slice_id)).cmp(&(start, event)) {
        std::cmp::Ordering::Equal => !query.back,
        order => order.is_lt(),
    };

    // For each lane: the id of its first slice, how many slices lie before the position, and the matches on each side.
    let lanes = Vec::from_iter(timeline.lanes()).into_par_iter().map(|(first, lane)| {
        let mut split = lane.first_from(start.unwrap_or(i64::MIN))?;
        while split < lane.len() && is_before((lane.slice(split)?.start, SliceId { index: split, ..first })) {
            split += 1;
        }
        let counts = [lane.count_matches(0..split, &matches)?, lane.count_matches(split..lane.len(), &matches)?];
        Ok((first, lane, split, counts))
    });
    let lanes: Vec<_> = lanes.collect::<Result<_>>()?;
    let [before, after] = [0, 1].map(|side| lanes.iter().map(|(.., counts)| counts[side]).sum::<usize>());
    let (side, number) = match query.back {
        true if before > 0 => (0, before),
        true => (1, after),
        false if after > 0 => (1, before + 1),
        false => (0, before.min(1)),
    };
    let mut found = Vec::new();
    for (first, lane, split, _) in lanes.into_iter().filter(|(.., counts)| counts[side] > 0) {
        let nearest = lane.find_match(if side == 0 { 0..split } else { split..lane.len() }, &matches, query.back)?;
        found.extend(nearest.map(|(index, slice)| (slice.start, SliceId { index, ..first })));
    }
    let found = if query.back { found.into_iter().max() } else { found.into_iter().min() };
    let spot = found.map(|(_, slice_id)| timeline.describe(slice_id)).transpose()?;
    Ok(json!({"count": before + after, "number": number, "spot": spot}))
}
