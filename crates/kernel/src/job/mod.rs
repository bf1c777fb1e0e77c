//! Jobs with a file for each rank or machine. See `docs/jobs.md`.
//!
//! Each file is reduced to a [`Partial`], on any machine. Those merge, and the whole becomes a [`Job`], whose fields
//! are the keys of `analyze -f json`.

mod clocks;
mod collectives;
mod gaps;
mod matching;
mod partial;
mod spread;
mod stragglers;

use std::collections::BTreeSet;

use clocks::Clock;
use collectives::Share;
pub use gaps::Gaps;
use gpuscope_model::tables::{job_rank, job_time};
use gpuscope_model::{Loss, MemoryTrace};
use matching::median;
use partial::File;
pub use partial::{Partial, stated_rank};
use serde::Serialize;
pub use stragglers::Straggler;

use crate::timeline::Parts;
use crate::timeline::members::Member;

/// What two ranks' times differ by even on one clock, in nanoseconds.
const LEAST_TOLERANCE: i64 = 2_000;

struct Rank<'j> {
    number: i64,
    /// An index into the files, in the order of their paths.
    file: usize,
    member: &'j Member,
}

/// `job_rank_sum` explains these.
#[derive(Clone, Debug, Serialize)]
pub struct RankSummary {
    pub rank: i64,
    pub host: Option<String>,
    pub file: String,
    pub bound: String,
    pub span_ns: i64,
    pub busy_ns: i64,
    pub time: Parts,
    pub communication_ns: i64,
    pub overlap_ns: i64,
    pub collectives: i64,
    pub waiting_ns: i64,
    pub moving_ns: i64,
    pub times_last: i64,
    pub delay_ns: i64,
    pub clock_offset_ns: Option<i64>,
    pub clock_error_ns: Option<i64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Job {
    pub hosts: usize,
    /// The rank of the first of `stragglers`.
    pub straggler: Option<i64>,
    pub stragglers: Vec<Straggler>,
    /// The means over the ranks.
    pub span_ns: i64,
    pub time: Parts,
    pub communication_ns: i64,
    pub overlap_ns: i64,
    pub waiting_ns: i64,
    pub moving_ns: i64,
    pub collectives: usize,
    pub unmatched_collectives: u64,
    /// The largest of any rank. `None` if no clocks could be aligned.
    pub clock_error_ns: Option<i64>,
    #[serde(flatten)]
    pub gaps: Gaps,
    pub ranks: Vec<RankSummary>,
    /// Of all files together.
    #[serde(skip)]
    pub loss: Loss,
}

/// Those without one get the lowest that are free.
pub fn fill_in_ranks(stated: &[Option<i64>]) -> Vec<i64> {
    let taken = BTreeSet::from_iter(stated.iter().flatten());
    let mut free = (0..).filter(|number| !taken.contains(number));
    stated.iter().map(|rank| rank.or_else(|| free.next()).unwrap_or_default()).collect()
}

fn ranks_of<'j>(files: &[(&String, &'j File)]) -> Vec<Rank<'j>> {
    let members = || {
        files.iter().enumerate().flat_map(|(index, (_, file))| file.members.iter().map(move |member| (index, member)))
    };
    let numbers = fill_in_ranks(&Vec::from_iter(members().map(|(_, member)| member.rank)));
    let mut ranks =
        Vec::from_iter(members().zip(numbers).map(|((file, member), number)| Rank { number, file, member }));
    ranks.sort_by_key(|rank| rank.number);
    ranks
}

fn summary(rank: &Rank, share: Share, files: &[(&String, &File)], clock: &Clock) -> RankSummary {
    let ((path, file), Member { bound, span, parts, busy, communication, overlap, .. }) =
        (files[rank.file], rank.member);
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
        collectives: share.collectives,
        waiting_ns: share.waiting,
        moving_ns: share.moving,
        times_last: share.times_last,
        delay_ns: share.delay,
        clock_offset_ns: apart.filter(|_| share.collectives > 0).map(|apart| apart.saturating_sub(correction)),
        clock_error_ns: clock.error,
    }
}

impl Partial {
    /// Also gives the tables that the `job_*` reports read.
    pub fn finish(&self) -> (Job, MemoryTrace) {
        let files = Vec::from_iter(&self.files);
        let ranks = ranks_of(&files);
        let sequences = matching::sequences(&ranks);
        let clocks = clocks::align(files.len(), &ranks, &sequences);
        let mut errors = Vec::from_iter(clocks.iter().filter_map(|clock| clock.error));
        let usual_error = if errors.is_empty() { 0 } else { median(&mut errors) };
        let split = collectives::split(&ranks, &sequences, &clocks, usual_error.saturating_mul(2).max(LEAST_TOLERANCE));
        let summaries =
            ranks.iter().zip(split.shares).map(|(rank, share)| summary(rank, share, &files, &clocks[rank.file]));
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
            time: Parts { compute_ns, communication_ns, copies_ns, launch_ns, sync_ns, host_ns },
            communication_ns: mean(&|rank| rank.communication_ns),
            overlap_ns: mean(&|rank| rank.overlap_ns),
            waiting_ns: mean(&|rank| rank.waiting_ns),
            moving_ns: mean(&|rank| rank.moving_ns),
            collectives: split.rows.len(),
            unmatched_collectives: split.unmatched,
            clock_error_ns: errors.into_iter().max(),
            gaps: Gaps::new(self, &ranks),
            loss: self.files.values().fold(Loss::default(), |all, file| all.with(&file.loss)),
            ranks: summaries,
        };
        (job, tables)
    }

    fn time_rows(&self, ranks: &[RankSummary]) -> Vec<job_time::Row> {
        let first_ranks: rustc_hash::FxHashMap<_, _> = ranks.iter().rev().map(|rank| (&rank.file, rank.rank)).collect();
        let rows = self.times.iter().map(|((kind, name), spread)| job_time::Row {
            kind: *kind,
            name: name.clone(),
            count: spread.count as i64,
            total: spread.total(),
            min: spread.min,
            max: spread.max,
            median: spread.median(),
            stddev: spread.stddev(),
            files: spread.files as i64,
            slowest_rank: first_ranks.get(&spread.slowest.1).copied(),
            slowest_total: spread.slowest.0.try_into().unwrap_or(i64::MAX),
        });
        rows.collect()
    }
}

impl RankSummary {
    fn row(&self) -> job_rank::Row {
        job_rank::Row {
            rank: self.rank,
            host: self.host.clone(),
            file: self.file.clone(),
            bound: self.bound.clone(),
            span: self.span_ns,
            busy: self.busy_ns,
            compute: self.time.compute_ns,
            communication: self.communication_ns,
            overlap: self.overlap_ns,
            waiting: self.waiting_ns,
            moving: self.moving_ns,
            times_last: self.times_last,
            delay: self.delay_ns,
            clock_offset: self.clock_offset_ns,
            clock_error: self.clock_error_ns,
        }
    }
}
