//! Aligns the clocks of a job's files, by the end times of the collectives that they share.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::rank::JobRank;
use crate::collectives::{MatchedRank, Matches, Part, median};

/// NTP keeps a clock's rate within this, so a larger drift means that collectives were mismatched.
const MAX_DRIFT: f64 = 500e-6;
const MIN_FOR_DRIFT: usize = 8;

/// The linear map from one file's clock to that of the job's first rank.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClockCorrection {
    offset: i64,
    drift: f64,
    /// The median end time of the collectives that the map was fitted to.
    pub(super) middle: i64,
    /// The 90th percentile of the fit's residuals, in nanoseconds. It is `None` where nothing was fitted.
    pub(super) error: Option<i64>,
}

impl ClockCorrection {
    pub(super) fn of_offset(offset: i64) -> Self {
        Self { offset, ..Self::default() }
    }

    pub fn align(&self, time: i64) -> i64 {
        time.saturating_add(self.offset).saturating_add((self.drift * time.saturating_sub(self.middle) as f64) as i64)
    }

    /// Fits the map to pairs of a time and the offset to add to it. Medians keep mismatched collectives from skewing
    /// it.
    fn fit(mut points: Vec<(i64, i64)>) -> Self {
        points.sort_unstable();
        let centre = |points: &[(i64, i64)]| {
            (points[(points.len() - 1) / 2].0, median(&mut Vec::from_iter(points.iter().map(|point| point.1))))
        };
        let mut clock = Self { middle: centre(&points).0, ..Self::default() };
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

/// Returns a correction for each clock. A clock that no collective ties to the first is placed by its time zero.
pub fn align(ranks: &[JobRank], matched: &[MatchedRank], matches: &Matches) -> Vec<ClockCorrection> {
    let count = ranks.iter().map(|rank| rank.clock + 1).max().unwrap_or(0);
    let clock_of = |part: &Part| ranks[part.rank as usize].clock;
    let mut shared = vec![Vec::<(u32, Part)>::new(); count];
    for (index, instance) in (0..).zip(&matches.instances) {
        let parts = matches.parts(instance);
        if parts.iter().any(|part| clock_of(part) != clock_of(&parts[0])) {
            parts.iter().for_each(|part| shared[clock_of(part)].push((index, *part)));
        }
    }
    let mut aligner = ClockAlignment {
        matched,
        spans: vec![None; matches.instances.len()],
        clocks: vec![None; count],
        on_gpu: FxHashMap::default(),
    };
    for root in ranks {
        // Collectives that end on all ranks at once tie clocks together best, so they are followed first.
        let mut queue = VecDeque::from([root]);
        let mut weakly_tied = VecDeque::new();
        while let Some(rank) = queue.pop_front().or_else(|| weakly_tied.pop_front()) {
            if aligner.clocks[rank.clock].is_some() {
                continue;
            }
            let clock = aligner.place(rank, &ranks[0], &shared[rank.clock]);
            for (index, part) in &shared[rank.clock] {
                let (collective, call) = part.of(matched);
                if aligner.spans[*index as usize].is_none() {
                    aligner.spans[*index as usize] = Some((clock.align(collective.start), clock.align(collective.end)));
                    let others = matches.parts(&matches.instances[*index as usize]).iter();
                    let others = others.filter(|other| aligner.clocks[clock_of(other)].is_none());
                    let next = if call.operation.synchronizes() { &mut queue } else { &mut weakly_tied };
                    next.extend(others.map(|other| &ranks[other.rank as usize]));
                }
            }
        }
    }
    aligner.clocks.into_iter().map(Option::unwrap_or_default).collect()
}

/// The state while the clocks are placed one by one.
struct ClockAlignment<'a> {
    matched: &'a [MatchedRank<'a>],
    /// The span of each collective on the first clock that was placed and has it.
    spans: Vec<Option<(i64, i64)>>,
    clocks: Vec<Option<ClockCorrection>>,
    /// The time zero and the clock of the first rank on each GPU, by its UUID.
    on_gpu: FxHashMap<&'a str, (i64, ClockCorrection)>,
}

impl<'a> ClockAlignment<'a> {
    /// Places a rank's clock. `shared` has its parts in the collectives that other clocks have too.
    fn place(&mut self, rank: &JobRank<'a>, first: &JobRank, shared: &[(u32, Part)]) -> ClockCorrection {
        let known =
            || shared.iter().filter_map(|(index, part)| Some((part.of(self.matched), self.spans[*index as usize]?)));
        let points = |only_sure: bool| {
            let wanted = known().filter(|((_, call), _)| call.operation.synchronizes() || !only_sure);
            let points = wanted.map(|((own, _), (_, end))| (own.end, end.saturating_sub(own.end)));
            Some(Vec::from_iter(points)).filter(|points| !points.is_empty())
        };
        let after = |epoch: Option<i64>, base: ClockCorrection| {
            let apart = rank.file.epoch?.checked_sub(epoch?)?;
            let (offset, middle) = (base.offset.saturating_add(apart), base.middle.saturating_sub(apart));
            Some(ClockCorrection { offset, middle, drift: base.drift, error: None })
        };
        // Ranks that share a GPU share a machine, and their collectives end a time slice apart.
        let uuid = rank.data.gpu_uuid.as_deref();
        let beside = uuid.and_then(|uuid| self.on_gpu.get(uuid)).and_then(|(epoch, base)| after(Some(*epoch), *base));
        let by_epoch = after(first.file.epoch, ClockCorrection::default());
        // A buffered send ends long before its receive, so such collectives only correct a clock that is plainly wrong.
        let is_plausible = |clock: &ClockCorrection| {
            let overlapping = known()
                .filter(|((own, _), (start, end))| clock.align(own.start) <= *end && *start <= clock.align(own.end));
            4 * overlapping.count() >= known().count()
        };
        let clock = (beside.filter(is_plausible))
            .or_else(|| points(true).map(ClockCorrection::fit))
            .or(by_epoch.filter(is_plausible))
            .or_else(|| points(false).map(ClockCorrection::fit))
            .unwrap_or_default();
        self.clocks[rank.clock] = Some(clock);
        if let Some((uuid, epoch)) = uuid.zip(rank.file.epoch) {
            self.on_gpu.entry(uuid).or_insert((epoch, clock));
        }
        clock
    }
}
