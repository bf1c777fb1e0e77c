//! Puts the files of a job on one clock, by the ends of the collectives that they share.

use super::Rank;
use super::matching::{Matched, Series, median};

/// These cannot end on any rank before all have come. A broadcast or a send can.
const SYNCHRONIZING: [&str; 5] = ["allreduce", "allgather", "reducescatter", "alltoall", "barrier"];
/// NTP keeps a clock's rate within this, and a fit beyond it is a mismatch.
const MOST_DRIFT: f64 = 500e-6;
const FEWEST_FOR_DRIFT: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// The file that it was aligned to, through any number of others.
    pub reference: usize,
    offset: i64,
    drift: f64,
    /// The middle of the collectives that it was fitted to.
    pub middle: i64,
    /// Nine of ten of those end within this of where they should. `None` for a reference.
    pub error: Option<i64>,
}

impl Clock {
    pub fn align(&self, time: i64) -> i64 {
        time.saturating_add(self.offset).saturating_add((self.drift * time.saturating_sub(self.middle) as f64) as i64)
    }

    /// Takes each time with what has to be added to it. Medians keep mismatched collectives out.
    fn fit(reference: usize, mut points: Vec<(i64, i64)>) -> Self {
        points.sort_unstable();
        let centre = |points: &[(i64, i64)]| {
            (points[(points.len() - 1) / 2].0, median(&mut Vec::from_iter(points.iter().map(|point| point.1))))
        };
        let mut clock = Self { reference, middle: centre(&points).0, ..Self::default() };
        if points.len() >= FEWEST_FOR_DRIFT {
            let (early, late) = points.split_at(points.len() / 2);
            let (early, late) = (centre(early), centre(late));
            let drift = (late.1 as f64 - early.1 as f64) / (late.0 as f64 - early.0 as f64);
            clock.drift = if drift.abs() <= MOST_DRIFT { drift } else { 0.0 };
        }
        let left = |clock: &Self| {
            Vec::from_iter(
                points.iter().map(|(time, more)| time.saturating_add(*more).saturating_sub(clock.align(*time))),
            )
        };
        clock.offset = median(&mut left(&clock));
        let mut errors = Vec::from_iter(left(&clock).into_iter().map(i64::saturating_abs));
        Self { error: Some(*errors.select_nth_unstable(points.len() * 9 / 10).1), ..clock }
    }
}

/// One for each file. Files that share no collective with earlier ones keep their own clocks.
pub fn align(files: usize, ranks: &[Rank], sequences: &[Matched]) -> Vec<Clock> {
    let synchronizes = |matched: &Matched| {
        let name = matched.sequence.name.to_lowercase().replace('_', "");
        SYNCHRONIZING.iter().any(|word| name.contains(word))
    };
    let mut parts: Vec<Vec<(usize, &Series)>> = vec![Vec::new(); files];
    for (index, matched) in sequences.iter().enumerate() {
        matched.series.iter().for_each(|series| parts[ranks[series.rank].file].push((index, series)));
    }
    let is_sure = &Vec::from_iter(sequences.iter().map(synchronizes));
    // When each collective ended on the first file that was aligned and has it.
    let mut ends = Vec::from_iter(sequences.iter().map(|matched| vec![None::<i64>; matched.length]));
    let (mut clocks, mut waiting) = (vec![Clock::default(); files], Vec::from_iter(ranks.iter().map(|rank| rank.file)));
    let (mut is_placed, mut reference) = (vec![false; files], None);
    while let Some(&first) = waiting.first() {
        let before = waiting.len();
        waiting.retain(|&file| {
            if is_placed[file] {
                return false;
            }
            let own_ends = |only_sure: bool| {
                let own = parts[file].iter().filter(move |(index, _)| is_sure[*index] || !only_sure);
                own.flat_map(|(index, series)| {
                    (series.first..).zip(series.spans).map(|(number, span)| (*index, number, span.1))
                })
            };
            let points = |only_sure| {
                let point =
                    |(index, number, end): (usize, usize, i64)| Some((end, ends[index][number]?.saturating_sub(end)));
                Some(Vec::from_iter(own_ends(only_sure).filter_map(point))).filter(|points| !points.is_empty())
            };
            clocks[file] = match (reference, points(true).or_else(|| points(false))) {
                (Some(reference), Some(points)) => Clock::fit(reference, points),
                (None, _) if file == first => Clock { reference: *reference.insert(file), ..Clock::default() },
                _ => return true,
            };
            for (index, number, end) in own_ends(false) {
                ends[index][number].get_or_insert(clocks[file].align(end));
            }
            is_placed[file] = true;
            false
        });
        reference = reference.filter(|_| waiting.len() < before);
    }
    clocks
}
