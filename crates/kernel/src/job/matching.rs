//! Which collective of one rank is which of another: the Nth of a sequence, once late starts are made up for.

use std::collections::BTreeMap;

use super::Rank;
use crate::timeline::members::Sequence;

/// Ranks can begin recording some collectives apart.
const FURTHEST_SHIFT: i64 = 32;
const SAMPLES: usize = 48;
const FEWEST_SAMPLES: usize = 8;
/// Nanoseconds by which the ends of one collective differ anyway.
const USUAL_SCATTER: i64 = 20_000;

/// One rank's part in a sequence.
pub struct Series<'j> {
    /// An index into the job's ranks.
    pub rank: usize,
    /// The number in the sequence of the first of its spans.
    pub first: usize,
    pub spans: &'j [(i64, i64)],
}

impl Series<'_> {
    pub fn get(&self, number: usize) -> Option<(i64, i64)> {
        self.spans.get(number.checked_sub(self.first)?).copied()
    }
}

pub struct Matched<'j> {
    pub sequence: &'j Sequence,
    pub series: Vec<Series<'j>>,
    pub length: usize,
}

/// The lower one of an even count. There must be a value.
pub fn median(values: &mut [i64]) -> i64 {
    *values.select_nth_unstable((values.len() - 1) / 2).1
}

pub fn sequences<'j>(ranks: &[Rank<'j>]) -> Vec<Matched<'j>> {
    let mut sequences = BTreeMap::<&Sequence, Vec<Series>>::new();
    for (index, rank) in ranks.iter().enumerate() {
        for (sequence, spans) in &rank.member.collectives {
            sequences.entry(sequence).or_default().push(Series { rank: index, first: 0, spans });
        }
    }
    let matched = sequences.into_iter().map(|(sequence, mut series)| {
        let longest = series.iter().rev().map(|own| own.spans).max_by_key(|spans| spans.len()).unwrap_or_default();
        let shifts = Vec::from_iter(series.iter().map(|own| shift(own.spans, longest)));
        let earliest = shifts.iter().copied().min().unwrap_or(0);
        series.iter_mut().zip(shifts).for_each(|(own, shift)| own.first = (shift - earliest) as usize);
        Matched { sequence, length: series.iter().map(|own| own.first + own.spans.len()).max().unwrap_or(0), series }
    });
    matched.collect()
}

/// A collective ends on all its ranks at once, so with the right shift the ends differ by a constant, whatever the
/// clocks are. Steps that are all alike fit every shift, so another than zero has to fit far better.
fn shift(own: &[(i64, i64)], reference: &[(i64, i64)]) -> i64 {
    let scatter = |shift: i64| {
        let (own, reference) = (own.get((-shift).max(0) as usize..)?, reference.get(shift.max(0) as usize..)?);
        let differences = own.iter().zip(reference).take(SAMPLES).map(|(own, other)| own.1.saturating_sub(other.1));
        let differences = Some(Vec::from_iter(differences)).filter(|all| all.len() >= FEWEST_SAMPLES)?;
        // From one to the next, so that a clock's drift does not count.
        let mut changes =
            Vec::from_iter(differences.windows(2).map(|pair| pair[1].saturating_sub(pair[0]).saturating_abs()));
        let upper_quartile = changes.len() * 3 / 4;
        Some(*changes.select_nth_unstable(upper_quartile).1)
    };
    let Some(unshifted) = scatter(0).filter(|scatter| *scatter > USUAL_SCATTER) else { return 0 };
    let shifts = (-FURTHEST_SHIFT..=FURTHEST_SHIFT).chain([(reference.len() - own.len()) as i64]);
    let best = shifts.filter_map(|shift| Some((scatter(shift)?, shift.abs(), shift))).min();
    best.filter(|(scatter, ..)| *scatter < unshifted / 4).map_or(0, |(.., shift)| shift)
}
