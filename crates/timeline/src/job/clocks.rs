//! Aligns the clocks of a job's files, by the end times of the collectives that they share.

use super::matching::{MatchedSequence, RankCollectives, median};
use super::rank::JobRank;

/// These collectives cannot end on any rank before all ranks have entered them. A broadcast or a send can.
const SYNCHRONIZING: [&str; 5] = ["allreduce", "allgather", "reducescatter", "alltoall", "barrier"];
/// NTP keeps a clock's rate within this, so a larger drift means that collectives were mismatched.
const MAX_DRIFT: f64 = 500e-6;
const MIN_FOR_DRIFT: usize = 8;

/// The linear map from one file's clock to that of a reference file.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClockCorrection {
    /// The index of the file that this one was aligned to, directly or through others.
    pub reference: usize,
    offset: i64,
    drift: f64,
    /// The median end time of the collectives that the map was fitted to.
    pub middle: i64,
    /// The 90th percentile of the fit's residuals, in nanoseconds. It is `None` for a reference.
    pub error: Option<i64>,
}

impl ClockCorrection {
    pub fn align(&self, time: i64) -> i64 {
        time.saturating_add(self.offset).saturating_add((self.drift * time.saturating_sub(self.middle) as f64) as i64)
    }

    /// Fits the map to pairs of a time and the offset to add to it. Medians keep mismatched collectives from skewing
    /// it.
    fn fit(reference: usize, mut points: Vec<(i64, i64)>) -> Self {
        points.sort_unstable();
        let centre = |points: &[(i64, i64)]| {
            (points[(points.len() - 1) / 2].0, median(&mut Vec::from_iter(points.iter().map(|point| point.1))))
        };
        let mut clock = Self { reference, middle: centre(&points).0, ..Self::default() };
        if points.len() >= MIN_FOR_DRIFT {
            let (early, late) = points.split_at(points.len() / 2);
            let (early, late) = (centre(early), centre(late));
            let drift = (late.1 as f64 - early.1 as f64) / (late.0 as f64 - early.0 as f64);
            clock.drift = if drift.abs() <= MAX_DRIFT { drift } else { 0.0 };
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

/// Returns a correction for each file. Files that share no collective with earlier ones keep their own clocks.
pub fn align(files: usize, ranks: &[JobRank], sequences: &[MatchedSequence]) -> Vec<ClockCorrection> {
    let synchronizes = |matched: &MatchedSequence| {
        let name = matched.sequence.name.to_lowercase().replace('_', "");
        SYNCHRONIZING.iter().any(|word| name.contains(word))
    };
    let mut parts: Vec<Vec<(usize, &RankCollectives)>> = vec![Vec::new(); files];
    for (index, matched) in sequences.iter().enumerate() {
        matched.series.iter().for_each(|series| parts[ranks[series.rank].file].push((index, series)));
    }
    let is_sure = &Vec::from_iter(sequences.iter().map(synchronizes));
    // This holds the end of each collective on the first file that was aligned and has it.
    let mut ends = Vec::from_iter(sequences.iter().map(|matched| vec![None::<i64>; matched.length]));
    let mut clocks = vec![ClockCorrection::default(); files];
    let mut waiting = Vec::from_iter(ranks.iter().map(|rank| rank.file));
    let mut is_placed = vec![false; files];
    let mut reference = None;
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
                (Some(reference), Some(points)) => ClockCorrection::fit(reference, points),
                (None, _) if file == first => {
                    ClockCorrection { reference: *reference.insert(file), ..ClockCorrection::default() }
                }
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
