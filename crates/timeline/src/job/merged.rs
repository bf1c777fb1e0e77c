//! Turns the merged summaries of all files into the analysis of the job.

use std::collections::BTreeSet;

use gpuscope_model::tables::job_time;
use gpuscope_model::{Loss, MemoryTrace};
use serde::Serialize;

use super::clocks::{self, ClockCorrection};
use super::collectives::{self, CollectiveTotals};
use super::matching::{self, median};
use super::missing_data::MissingData;
use super::partial::{FileSummary, PartialJob};
use super::rank::{JobRank, RankSummary, fill_in_ranks};
use super::rank_data::RankData;
use super::stragglers::{self, Straggler};
use crate::phase::TimeBreakdown;

/// The times of two ranks differ by this many nanoseconds even on one clock.
const MIN_TOLERANCE: i64 = 2_000;

/// The analysis of all ranks of a job.
#[derive(Clone, Debug, Serialize)]
pub struct Job {
    pub hosts: usize,
    /// The rank of the first of `stragglers`.
    pub straggler: Option<i64>,
    pub stragglers: Vec<Straggler>,
    /// This and the five times that follow are means over the ranks.
    pub span_ns: i64,
    pub time: TimeBreakdown,
    pub communication_ns: i64,
    pub overlap_ns: i64,
    pub waiting_ns: i64,
    pub moving_ns: i64,
    pub collectives: usize,
    pub unmatched_collectives: u64,
    /// The largest error of any rank's aligned clock. It is `None` if no clocks could be aligned.
    pub clock_error_ns: Option<i64>,
    #[serde(flatten)]
    pub missing: MissingData,
    pub ranks: Vec<RankSummary>,
    /// The records that all files together lack.
    #[serde(skip)]
    pub loss: Loss,
}

fn ranks_of<'j>(files: &[(&String, &'j FileSummary)]) -> Vec<JobRank<'j>> {
    let ranks_data = || {
        files.iter().enumerate().flat_map(|(index, (_, file))| file.ranks_data.iter().map(move |data| (index, data)))
    };
    let numbers = fill_in_ranks(&Vec::from_iter(ranks_data().map(|(_, data)| data.rank)));
    let mut ranks =
        Vec::from_iter(ranks_data().zip(numbers).map(|((file, data), number)| JobRank { number, file, data }));
    ranks.sort_by_key(|rank| rank.number);
    ranks
}

fn summary(
    rank: &JobRank,
    totals: CollectiveTotals,
    files: &[(&String, &FileSummary)],
    clock: &ClockCorrection,
) -> RankSummary {
    let (path, file) = files[rank.file];
    let RankData { bound, span, parts, busy, communication, overlap, .. } = rank.data;
    let apart = file.epoch.zip(files[clock.reference].1.epoch).and_then(|(own, reference)| own.checked_sub(reference));
    let correction = clock.align(clock.middle).saturating_sub(clock.middle);
    RankSummary {
        rank: rank.number,
        host: file.host.clone(),
        file: path.clone(),
        bound: bound.clone(),
        span_ns: *span,
        busy_ns: *busy,
        time: *parts,
        communication_ns: *communication,
        overlap_ns: *overlap,
        collectives: totals.collectives,
        waiting_ns: totals.waiting,
        moving_ns: totals.moving,
        times_last: totals.times_last,
        delay_ns: totals.delay,
        clock_offset_ns: apart.filter(|_| totals.collectives > 0).map(|apart| apart.saturating_sub(correction)),
        clock_error_ns: clock.error,
    }
}

impl PartialJob {
    /// Analyzes the job. It also returns the tables that the `job_*` reports read.
    pub fn finish(&self) -> (Job, MemoryTrace) {
        let files = Vec::from_iter(&self.files);
        let ranks = ranks_of(&files);
        let sequences = matching::sequences(&ranks);
        let clocks = clocks::align(files.len(), &ranks, &sequences);
        let mut errors = Vec::from_iter(clocks.iter().filter_map(|clock| clock.error));
        let usual_error = if errors.is_empty() { 0 } else { median(&mut errors) };
        let split = collectives::split(&ranks, &sequences, &clocks, usual_error.saturating_mul(2).max(MIN_TOLERANCE));
        let summaries =
            ranks.iter().zip(split.totals).map(|(rank, totals)| summary(rank, totals, &files, &clocks[rank.file]));
        let summaries = Vec::from_iter(summaries);

        let mut tables = MemoryTrace::default();
        tables.push_rows(&Vec::from_iter(summaries.iter().map(RankSummary::row)));
        tables.push_rows(&self.time_rows(&summaries));
        tables.push_rows(&split.rows);

        let mean = |value: &dyn Fn(&RankSummary) -> i64| {
            (summaries.iter().map(|rank| i128::from(value(rank))).sum::<i128>() / summaries.len().max(1) as i128) as i64
        };
        let [compute_ns, communication_ns, copies_ns, launch_ns, sync_ns, host_ns] =
            std::array::from_fn(|part| mean(&|rank| rank.time.values()[part]));
        let stragglers = stragglers::find(&summaries, usual_error);
        let job = Job {
            hosts: BTreeSet::from_iter(self.files.values().filter_map(|file| file.host.as_ref())).len(),
            straggler: stragglers.first().map(|straggler| straggler.rank),
            stragglers,
            span_ns: mean(&|rank| rank.span_ns),
            time: TimeBreakdown { compute_ns, communication_ns, copies_ns, launch_ns, sync_ns, host_ns },
            communication_ns: mean(&|rank| rank.communication_ns),
            overlap_ns: mean(&|rank| rank.overlap_ns),
            waiting_ns: mean(&|rank| rank.waiting_ns),
            moving_ns: mean(&|rank| rank.moving_ns),
            collectives: split.rows.len(),
            unmatched_collectives: split.unmatched,
            clock_error_ns: errors.into_iter().max(),
            missing: MissingData::new(self, &ranks),
            loss: self.files.values().fold(Loss::default(), |all, file| all.with(&file.loss)),
            ranks: summaries,
        };
        (job, tables)
    }

    fn time_rows(&self, ranks: &[RankSummary]) -> Vec<job_time::Row> {
        let first_ranks: rustc_hash::FxHashMap<_, _> = ranks.iter().rev().map(|rank| (&rank.file, rank.rank)).collect();
        let rows = self.times.iter().map(|((kind, name), histogram)| job_time::Row {
            kind: *kind,
            name: name.clone(),
            count: histogram.count as i64,
            total: histogram.total(),
            min: histogram.min,
            max: histogram.max,
            median: histogram.median(),
            stddev: histogram.stddev(),
            files: histogram.files as i64,
            slowest_rank: first_ranks.get(&histogram.slowest.1).copied(),
            slowest_total: histogram.slowest.0.try_into().unwrap_or(i64::MAX),
        });
        rows.collect()
    }
}
