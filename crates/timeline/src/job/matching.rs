//! Matches collectives across ranks. The Nth of a sequence on one rank is the Nth on the others, after a shift for
//! ranks that began recording late.

use std::collections::BTreeMap;

use super::rank::JobRank;
use super::rank_data::CollectiveSequence;

/// Ranks can begin recording up to this many collectives apart.
const MAX_SHIFT: i64 = 32;
const SAMPLES: usize = 48;
const MIN_SAMPLES: usize = 8;
/// The end times of one collective differ between ranks by about this much, even when they are matched correctly.
const USUAL_SCATTER_NS: i64 = 20_000;

/// One rank's collectives of one sequence.
pub struct RankCollectives<'j> {
    /// An index into the job's ranks.
    pub rank: usize,
    /// The position in the sequence of the rank's first collective.
    pub first: usize,
    pub spans: &'j [(i64, i64)],
}

impl RankCollectives<'_> {
    pub fn get(&self, number: usize) -> Option<(i64, i64)> {
        self.spans.get(number.checked_sub(self.first)?).copied()
    }
}

/// One sequence of collectives, with each rank's part in it.
pub struct MatchedSequence<'j> {
    pub sequence: &'j CollectiveSequence,
    pub series: Vec<RankCollectives<'j>>,
    pub length: usize,
}

/// Returns the median, which is the lower middle value for an even count. There must be at least one value.
pub fn median(values: &mut [i64]) -> i64 {
    *values.select_nth_unstable((values.len() - 1) / 2).1
}

pub fn sequences<'j>(ranks: &[JobRank<'j>]) -> Vec<MatchedSequence<'j>> {
    let mut sequences = BTreeMap::<&CollectiveSequence, Vec<RankCollectives>>::new();
    for (index, rank) in ranks.iter().enumerate() {
        for (sequence, spans) in &rank.data.collectives {
            sequences.entry(sequence).or_default().push(RankCollectives { rank: index, first: 0, spans });
        }
    }
    let matched = sequences.into_iter().map(|(sequence, mut series)| {
        let longest = series.iter().rev().map(|own| own.spans).max_by_key(|spans| spans.len()).unwrap_or_default();
        let shifts = Vec::from_iter(series.iter().map(|own| shift(own.spans, longest)));
        let earliest = shifts.iter().copied().min().unwrap_or(0);
        series.iter_mut().zip(shifts).for_each(|(own, shift)| own.first = (shift - earliest) as usize);
        MatchedSequence {
            sequence,
            length: series.iter().map(|own| own.first + own.spans.len()).max().unwrap_or(0),
            series,
        }
    });
    matched.collect()
}

/// Finds how many collectives a rank's recording starts after the reference's.
///
/// A collective ends on all its ranks at once, so with the right shift the ends differ by a constant, whatever the
/// clocks are. Steps that are all alike fit every shift, so a shift other than zero has to fit far better.
fn shift(own: &[(i64, i64)], reference: &[(i64, i64)]) -> i64 {
    let scatter = |shift: i64| {
        let (own, reference) = (own.get((-shift).max(0) as usize..)?, reference.get(shift.max(0) as usize..)?);
        let differences = own.iter().zip(reference).take(SAMPLES).map(|(own, other)| own.1.saturating_sub(other.1));
        let differences = Some(Vec::from_iter(differences)).filter(|all| all.len() >= MIN_SAMPLES)?;
        // Successive differences are compared, so that a clock's drift does not count.
        let mut changes =
            Vec::from_iter(differences.windows(2).map(|pair| pair[1].saturating_sub(pair[0]).saturating_abs()));
        let upper_quartile = changes.len() * 3 / 4;
        Some(*changes.select_nth_unstable(upper_quartile).1)
    };
    let Some(unshifted) = scatter(0).filter(|scatter| *scatter > USUAL_SCATTER_NS) else { return 0 };
    let shifts = (-MAX_SHIFT..=MAX_SHIFT).chain([(reference.len() - own.len()) as i64]);
    let best = shifts.filter_map(|shift| Some((scatter(shift)?, shift.abs(), shift))).min();
    best.filter(|(scatter, ..)| *scatter < unshifted / 4).map_or(0, |(.., shift)| shift)
}
