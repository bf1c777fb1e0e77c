//! Splits each collective into waiting for its last rank and moving data.

use gpuscope_model::tables::job_collective;

use super::clocks::ClockCorrection;
use super::matching::{MatchedSequence, median};
use super::rank::JobRank;

/// The totals of one rank over its matched collectives. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct CollectiveTotals {
    pub collectives: i64,
    pub waiting: i64,
    pub moving: i64,
    pub times_last: i64,
    pub delay: i64,
}

/// The time of all collectives, split into waiting and moving data.
pub struct CollectiveSplit {
    /// The matched collectives, in the order of their starts.
    pub rows: Vec<job_collective::Row>,
    /// The totals of each rank.
    pub totals: Vec<CollectiveTotals>,
    /// The number of collectives that only one rank has, or that ended on one rank before another entered them.
    pub unmatched: u64,
}

/// Splits every collective. `tolerance` is the error of the aligned clocks, in nanoseconds.
pub fn split(
    ranks: &[JobRank],
    sequences: &[MatchedSequence],
    clocks: &[ClockCorrection],
    tolerance: i64,
) -> CollectiveSplit {
    let mut split =
        CollectiveSplit { rows: Vec::new(), totals: vec![CollectiveTotals::default(); ranks.len()], unmatched: 0 };
    for matched in sequences {
        for number in 0..matched.length {
            let parts = Vec::from_iter(matched.series.iter().filter_map(|series| {
                let clock = &clocks[ranks[series.rank].file];
                let (start, end) = series.get(number)?;
                Some((clock.align(start), end.saturating_sub(start), series.rank))
            }));
            let Some(&(latest, _, last)) = parts.iter().max_by_key(|(start, ..)| *start) else { continue };
            let has_ended = |(start, duration, _): &(i64, i64, usize)| {
                latest.saturating_sub(*start) > duration.saturating_add(tolerance)
            };
            if parts.len() < 2 || parts.iter().any(has_ended) {
                split.unmatched += 1;
                continue;
            }
            let (mut waiting, mut moving) = (0_i128, 0_i128);
            for &(start, duration, rank) in &parts {
                let totals = &mut split.totals[rank];
                let waited = latest.saturating_sub(start).min(duration);
                totals.collectives += 1;
                (totals.waiting, totals.moving) =
                    (totals.waiting.saturating_add(waited), totals.moving.saturating_add(duration - waited));
                (waiting, moving) = (waiting + i128::from(waited), moving + i128::from(duration - waited));
            }
            let mut starts = Vec::from_iter(parts.iter().map(|part| part.0));
            let delay = latest.saturating_sub(median(&mut starts));
            let totals = &mut split.totals[last];
            totals.times_last += 1;
            totals.delay = totals.delay.saturating_add(delay);
            split.rows.push(job_collective::Row {
                start: starts.into_iter().fold(latest, i64::min),
                name: matched.sequence.name.clone(),
                group: matched.sequence.group.clone(),
                ranks: parts.len() as i64,
                last_rank: ranks[last].number,
                delay,
                waiting: (waiting / parts.len() as i128) as i64,
                moving: (moving / parts.len() as i128) as i64,
            });
        }
    }
    split.rows.sort_by_key(|row| row.start);
    split
}
