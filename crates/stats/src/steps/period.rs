//! Finds the period of a stretch of launches that is a step of the program.
//!
//! An *anchor* is a symbol, or a pair of neighbouring symbols, that recurs at about equal distances. Layers, steps and
//! epochs all have anchors. The search starts at the longest period, and goes to a shorter one while that is a step too.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::content::{Role, RoleCounts};
use super::sequence::Sequence;
use crate::packed::Packed;

/// The most anchors that are followed, which bounds time and memory where nothing repeats.
const MAX_ANCHORS: usize = 1 << 16;
/// How many consecutive repetitions are examined to judge a period.
const SAMPLES: usize = 12;
/// The order of at most this many launches of a repetition is compared.
const MAX_ORDER_CHECK: usize = 2048;
/// Anchors whose periods differ by less than this factor compete for one place among the candidates.
const PERIOD_CLASS: f64 = 1.2;
/// A period is inside another if it is shorter by this factor. Otherwise the two are rivals.
const NESTING: f64 = 1.8;
/// Two repetitions must be this similar.
pub(super) const MIN_SIMILARITY: f64 = 0.65;
/// No network has more equal layers in a row than this.
pub const MAX_LAYERS: usize = 130;

/// A repetition in a stretch of launches.
pub(super) struct Period {
    /// The positions of its anchor.
    pub anchors: Packed<u32>,
    /// The median distance between them.
    pub length: usize,
    /// The anchor is known to end a step, so that steps of very different lengths are accepted.
    pub is_elastic: bool,
    /// The share of the distances that are within a tenth of `length`.
    pub regularity: f64,
    /// What nearly every repetition holds.
    pub content: RoleCounts,
    /// The share of the lane's work that the repetitions hold.
    weight: f64,
    count: usize,
}

impl Period {
    fn new(sequence: &Sequence, span: &Range<usize>, anchors: Packed<u32>) -> Option<Self> {
        let mut distances = Vec::from_iter(between(&anchors).map(|span| span.len() as u32));
        let middle = distances.len().checked_sub(1)? / 2;
        let length = *distances.select_nth_unstable(middle).1 as usize;
        let own = sequence.at(anchors.at(0) as usize).content;
        let is_elastic =
            length > 8 && [Role::Optimizer, Role::Loss, Role::Sampling].into_iter().any(|role| own.has(role));
        let close = distances.iter().filter(|distance| (**distance as usize).abs_diff(length) <= length / 10).count();
        let regularity = close as f64 / distances.len() as f64;
        let is_elastic = is_elastic && regularity < 0.6;
        let content = RoleCounts::default();
        let mut period = Self { anchors, length, is_elastic, regularity, content, weight: 0.0, count: 0 };
        let count = distances.iter().filter(|distance| period.fits(**distance as usize)).count();
        let weight = sequence.weight_of_all(period.repetitions());
        // The distances between the anchors leave out one repetition.
        period.weight = (weight * (count + 1) as f64 / count as f64).min(sequence.weight(span));
        period.count = count + 1;
        Some(period)
    }

    pub fn fits(&self, distance: usize) -> bool {
        let (short, long) = (distance.min(self.length), distance.max(self.length));
        if self.is_elastic { long <= 5 * short } else { 3 * long <= 5 * short }
    }

    /// The spans from an anchor to the next that are about one period long.
    pub fn repetitions(&self) -> impl Iterator<Item = Range<usize>> {
        between(&self.anchors).filter(|span| self.fits(span.len()))
    }

    /// Consecutive repetitions from the middle.
    pub fn samples(&self) -> Vec<Range<usize>> {
        self.repetitions().skip((self.count - 1).saturating_sub(SAMPLES) / 2).take(SAMPLES).collect()
    }

    /// A repetition of the median length, from the middle if there is one.
    pub fn typical(&self) -> Range<usize> {
        let exact = || self.repetitions().filter(|span| span.len() == self.length);
        exact().nth(exact().count() / 2).unwrap_or_default()
    }

    pub fn are_alike(&self, sequence: &Sequence, a: &Range<usize>, b: &Range<usize>) -> bool {
        match self.is_elastic {
            true => sequence.common_classes(a, b) as f64 >= 0.8 * a.len().min(b.len()) as f64,
            false => sequence.similarity(a, b) >= MIN_SIMILARITY,
        }
    }

    fn score(&self) -> f64 {
        self.weight * (1.0 + self.regularity)
    }

    /// Whether the work between the anchors repeats too. `support` is the number of anchors with about this period.
    fn repeats(&self, sequence: &Sequence, span: &Range<usize>, support: usize) -> bool {
        let samples = self.samples();
        if let [only] = &samples[..] {
            return repeats_once(sequence, span, only, support);
        }
        if !samples
            .windows(2)
            .take(3)
            .any(|pair| begin_in_like_order(sequence, pair[0].start, pair[1].start, self.length, span))
        {
            return false;
        }
        let alike = samples.windows(2).filter(|pair| self.are_alike(sequence, &pair[0], &pair[1])).count();
        let is_chance = self.count <= 4 && self.regularity < 0.6 && support < 3;
        3 * alike >= 2 * (samples.len() - 1) && !is_chance
    }

    /// Whether the steps are the repetitions of `inner`, and this period only a batch of them.
    fn is_batch_of(&self, inner: &Self, sequence: &Sequence) -> bool {
        let (outside, inside) = (&self.content, &inner.content);
        let repeats = self.length / inner.length;
        if inner.weight < 0.55 * self.weight || (outside.has(Role::Matrix) && !inside.has(Role::Matrix)) {
            return false;
        }
        if outside.has(Role::Optimizer) {
            // With gradient accumulation, a step is the whole period with the optimizer.
            return inside.has(Role::Optimizer) && (inside.is_training() || repeats >= 8);
        }
        let has_ends = inside.has_model_ends() && !inside.lacks_model_ends_of(outside);
        let meets_host = inside.has(Role::Input) || inside.has(Role::Readback);
        if repeats > 2 * MAX_LAYERS || (has_ends && inside.has(Role::Matrix)) {
            return true;
        }
        if inside.is_like_layer() {
            return false;
        }
        if inside.is_model() {
            // Otherwise it is a group of unequal layers.
            return meets_host || !inside.lacks_model_ends_of(outside) || inside[Role::Matrix] >= 64;
        }
        // A few kernels are a step only if their repetitions make up nearly all launches, whatever time they take.
        if 4 * inner.count * inner.length < 3 * (self.count - 1) * self.length {
            return false;
        }
        let classes = |period: &Self| FxHashSet::from_iter(period.typical().map(|at| sequence.at(at).class));
        let is_chance = (self.regularity < 0.6 || self.count <= 3) && classes(self).is_subset(&classes(inner));
        let only_reads_back = outside[Role::Kernel] <= inside[Role::Kernel] * repeats as u32
            && (inside.has(Role::Input) || !outside.has(Role::Input));
        is_chance
            || (repeats >= 8 && (inside.has(Role::Readback) || only_reads_back))
            || (repeats >= 32 && !inside.has(Role::Matrix))
            || repeats > MAX_LAYERS
    }
}

/// The spans from each anchor to the next.
fn between(anchors: &Packed<u32>) -> impl Iterator<Item = Range<usize>> {
    let mut previous = anchors.get(0).unwrap_or(0);
    anchors
        .range(1..anchors.len())
        .map(move |anchor| std::mem::replace(&mut previous, anchor) as usize..anchor as usize)
}

/// Whether the launches from two positions on come in a like order. Long stretches of unordered work hold the same
/// launches too.
fn begin_in_like_order(sequence: &Sequence, a: usize, b: usize, length: usize, span: &Range<usize>) -> bool {
    let length = length.min(MAX_ORDER_CHECK).min(span.end - b);
    let pairs = |from: usize| (from + 1..from + length).map(|at| (sequence.at(at - 1).class, sequence.at(at).class));
    let known = FxHashSet::from_iter(pairs(a));
    2 * pairs(b).filter(|pair| known.contains(pair)).count() + 1 >= length
}

/// Whether the one span between two anchors has a twin, which may lie partly before it and partly after it.
fn repeats_once(sequence: &Sequence, span: &Range<usize>, only: &Range<usize>, support: usize) -> bool {
    let length = only.len();
    let matches = |at: &usize| sequence.at(*at).class == sequence.at(at + length).class;
    let before = (span.start..only.start).rev().take(length).take_while(matches).count();
    let after = (only.start..span.end - length).take(length).take_while(matches).count();
    let [first, second] = [only.start, only.end].map(|at| at - before..(at - before + length).min(span.end));
    before + after >= length
        || (support >= 6
            && sequence.similarity(&first, &second) >= 0.8
            && begin_in_like_order(sequence, first.start, second.start, length, span))
}

/// The best anchor for each length of period, the longest first.
fn candidates(sequence: &Sequence, span: &Range<usize>) -> Vec<Period> {
    let mut positions = FxHashMap::<(u32, u32), Packed<u32>>::default();
    let symbols = sequence.symbols();
    for at in span.clone() {
        let next = symbols.get(at + 1).filter(|_| at + 1 < span.end);
        for key in [Some(&u32::MAX), next].into_iter().flatten().map(|next| (symbols[at], *next)) {
            let has_room = positions.len() < MAX_ANCHORS;
            match positions.get_mut(&key) {
                Some(positions) => positions.push(at as u32),
                None if has_room => drop(positions.insert(key, Packed::from_iter([at as u32]))),
                None => {}
            }
        }
    }
    // The last kernel of each run of an optimizer is an anchor too, whatever its name and its neighbours are.
    let updates = Vec::from_iter(span.clone().filter(|at| sequence.at(*at).content.has(Role::Optimizer)));
    let runs = updates.chunk_by(|a, b| !(*a..*b).any(|at| sequence.at(at).content.has(Role::Matrix)));
    positions.insert((u32::MAX, u32::MAX), runs.map(|run| run[run.len() - 1] as u32).collect());
    let mut classes = BTreeMap::<Reverse<u32>, Vec<Period>>::new();
    let anchors = Vec::from_iter(positions.into_values()).into_par_iter();
    for period in anchors.filter_map(|anchors| Period::new(sequence, span, anchors)).collect::<Vec<_>>() {
        classes.entry(Reverse((period.length as f64).log(PERIOD_CLASS) as u32)).or_default().push(period);
    }
    let least = 0.02 * sequence.weight(span);
    let best = classes.into_values().filter_map(|mut periods| {
        periods.sort_by(|a, b| b.score().total_cmp(&a.score()).then(a.anchors.at(0).cmp(&b.anchors.at(0))));
        // Rounding aside, anchors that score alike are equally good, and the one in the most steps loses none.
        let near_best = periods.partition_point(|period| period.score() >= 0.97 * periods[0].score());
        periods[..near_best].sort_by_key(|period| Reverse(period.count));
        let support = periods.len();
        let mut period = periods
            .into_iter()
            .take(3)
            .find(|period| period.weight >= least && period.repeats(sequence, span, support))?;
        period.content =
            RoleCounts::common_to(&Vec::from_iter(period.samples().iter().map(|span| sequence.content(span))));
        Some(period)
    });
    best.collect()
}

/// Finds the period of the steps that hold the most of a span's work.
pub(super) fn find(sequence: &Sequence, span: &Range<usize>) -> Option<Period> {
    let mut candidates = candidates(sequence, span);
    // Kernels that only some shapes select recur by chance. A regular period of a whole model is the better account.
    let regular = candidates.iter().filter(|period| period.regularity >= 0.8 && period.content.is_model());
    let regular = Vec::from_iter(regular.map(|period| (period.weight, period.content.has(Role::Optimizer))));
    candidates.retain(|period| {
        let is_better = |(weight, updates): &(f64, bool)| {
            *weight >= 0.85 * period.weight && *updates >= period.content.has(Role::Optimizer)
        };
        period.regularity >= 0.6 || !regular.iter().any(is_better)
    });
    let most = candidates.iter().map(|period| period.weight).fold(0.0, f64::max);
    let mut candidates = candidates.into_iter().skip_while(|period| period.weight < 0.6 * most);
    let mut chosen = candidates.next()?;
    for period in candidates {
        let is_better = match chosen.length as f64 >= NESTING * period.length as f64 {
            true => chosen.is_batch_of(&period, sequence),
            false => {
                period.score() > chosen.score()
                    && period.content.has(Role::Optimizer) >= chosen.content.has(Role::Optimizer)
            }
        };
        if is_better {
            chosen = period;
        }
    }
    Some(chosen)
}
