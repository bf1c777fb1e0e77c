//! One rank of a job: its number, and its results.

use std::collections::BTreeSet;

use gpuscope_model::rank_in_name;
use gpuscope_model::tables::job_rank;
use serde::Serialize;

use super::memory::RankMemory;
use super::partial::{FileSummary, PartialJob};
use super::rank_data::RankData;
use crate::collectives::MatchedRank;
use crate::phase::TimeBreakdown;

/// The most runs of consecutive ranks that a sentence lists.
pub const MAX_LISTED: usize = 12;

/// A rank whose number is settled, with the data from its file.
pub struct JobRank<'j> {
    pub number: i64,
    pub path: &'j str,
    pub file: &'j FileSummary,
    /// The number of its clock, which the ranks of one recording share.
    pub clock: usize,
    pub data: &'j RankData,
    pub memory: Option<&'j RankMemory>,
}

impl<'j> JobRank<'j> {
    /// Returns the ranks of a job in their order. A process with no GPU and no collective is none, unless it states a
    /// rank that no other has, or all are like it.
    pub fn all(job: &'j PartialJob) -> Vec<Self> {
        let mut files = Vec::from_iter(&job.files);
        files.sort_by_key(|(path, _)| path.len());
        let mut ranks = Vec::<Self>::new();
        for (path, file) in files {
            for (position, data) in file.ranks_data.iter().enumerate() {
                let is_new_clock = position == 0 || data.has_own_clock;
                let clock = ranks.last().map_or(0, |last| last.clock + usize::from(is_new_clock));
                let memory = file.memory.get(position).and_then(Option::as_ref);
                ranks.push(Self { number: 0, path, file, clock, data, memory });
            }
        }
        let works = |rank: &Self| rank.data.lane.is_some() || !rank.data.collectives.all.is_empty();
        let working = BTreeSet::from_iter(ranks.iter().filter(|rank| works(rank)).map(|rank| rank.data.rank));
        if !working.is_empty() {
            ranks.retain(|rank| works(rank) || rank.data.rank.is_some() && !working.contains(&rank.data.rank));
        }

        let count = ranks.len();
        let of_world = |rank: &Self| {
            let (size, member) = rank.data.in_largest_communicator?;
            (size as usize >= count).then_some(member.into())
        };
        let of_folder = |rank: &Self| rank.path.rsplit('/').skip(1).find_map(rank_in_name);
        let with = |hint: &dyn Fn(&Self) -> Option<i64>| {
            Vec::from_iter(ranks.iter().map(|rank| rank.data.rank.or(hint(rank))))
        };
        let is_complete = |numbers: &Vec<_>| BTreeSet::from_iter(numbers.iter().flatten()).len() == count;
        let stated =
            [with(&of_world), with(&of_folder)].into_iter().find(is_complete).unwrap_or_else(|| with(&|_| None));
        ranks.iter_mut().zip(fill_in_ranks(&stated)).for_each(|(rank, number)| rank.number = number);
        ranks.sort_by_key(|rank| rank.number);
        ranks
    }

    pub fn for_matching(&self) -> MatchedRank<'j> {
        MatchedRank { number: self.number, clock: self.clock, collectives: &self.data.collectives }
    }

    pub fn host(&self) -> Option<&'j String> {
        self.data.host.as_ref().or(self.file.host.as_ref())
    }
}

/// Lists sorted ranks, as in `2, 5 to 9`, with at most `max_runs` runs of consecutive ones.
pub fn list(ranks: &[i64], max_runs: usize) -> String {
    let runs = ranks.chunk_by(|a, b| a.checked_add(1) == Some(*b)).take(max_runs + 1);
    let mut runs = Vec::from_iter(runs.map(|run| match run {
        [first, second] => format!("{first}, {second}"),
        [first, .., last] => format!("{first} to {last}"),
        _ => run[0].to_string(),
    }));
    if runs.len() > max_runs {
        "and more".clone_into(&mut runs[max_runs]);
    }
    runs.join(", ")
}

/// Names sorted ranks in a sentence, as in `ranks 2, 5 to 9`.
pub fn name(ranks: &[i64]) -> String {
    format!("rank{} {}", if ranks.len() > 1 { "s" } else { "" }, list(ranks, MAX_LISTED))
}

/// The results for one rank. The help of the report `job_rank_sum` explains the fields.
#[derive(Clone, Debug, Serialize)]
pub struct RankSummary {
    pub rank: i64,
    pub host: Option<String>,
    pub file: String,
    pub pid: Option<u32>,
    pub device: Option<u32>,
    pub bound: String,
    pub span_ns: i64,
    pub busy_ns: i64,
    pub time: TimeBreakdown,
    pub communication_ns: i64,
    pub overlap_ns: i64,
    pub collectives: i64,
    pub waiting_ns: i64,
    pub moving_ns: i64,
    pub times_last: i64,
    pub delay_ns: i64,
    pub clock_offset_ns: Option<i64>,
    pub clock_error_ns: Option<i64>,
    pub step_ns: Option<i64>,
    pub work_ns: Option<i64>,
    pub group_work_ns: Option<i64>,
    pub stage: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<RankMemory>,
}

impl RankSummary {
    pub(super) fn row(&self) -> job_rank::Row {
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
            step: self.step_ns,
            work: self.work_ns,
            group_work: self.group_work_ns,
            stage: self.stage.map(|stage| stage as i64),
        }
    }
}

/// Gives the lowest free numbers to the ranks that state none.
pub fn fill_in_ranks(stated: &[Option<i64>]) -> Vec<i64> {
    let taken = BTreeSet::from_iter(stated.iter().flatten());
    let mut free = (0..).filter(|number| !taken.contains(number));
    stated.iter().map(|rank| rank.or_else(|| free.next()).unwrap_or_default()).collect()
}
