//! Splits each collective into waiting for its last rank and moving data.

use gpuscope_model::tables::job_collective;

use super::Rank;
use super::clocks::Clock;
use super::matching::{Matched, median};

/// Of one rank, in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    pub collectives: i64,
    pub waiting: i64,
    pub moving: i64,
    pub times_last: i64,
    pub delay: i64,
}

pub struct Split {
    /// By their starts.
    pub rows: Vec<job_collective::Row>,
    /// One for each rank.
    pub shares: Vec<Share>,
    /// Those that only one rank has, or that ended on one rank before another came.
    pub unmatched: u64,
}

/// `tolerance` is what the clocks may be off by.
pub fn split(ranks: &[Rank], sequences: &[Matched], clocks: &[Clock], tolerance: i64) -> Split {
    let mut split = Split { rows: Vec::new(), shares: vec![Share::default(); ranks.len()], unmatched: 0 };
    for matched in sequences {
        for number in 0..matched.length {
            let parts = Vec::from_iter(matched.series.iter().filter_map(|series| {
                let (clock, (start, end)) = (&clocks[ranks[series.rank].file], series.get(number)?);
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
                let (share, waited) = (&mut split.shares[rank], latest.saturating_sub(start).min(duration));
                share.collectives += 1;
                (share.waiting, share.moving) =
                    (share.waiting.saturating_add(waited), share.moving.saturating_add(duration - waited));
                (waiting, moving) = (waiting + i128::from(waited), moving + i128::from(duration - waited));
            }
            let mut starts = Vec::from_iter(parts.iter().map(|part| part.0));
            let (delay, share) = (latest.saturating_sub(median(&mut starts)), &mut split.shares[last]);
            (share.times_last, share.delay) = (share.times_last + 1, share.delay.saturating_add(delay));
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
