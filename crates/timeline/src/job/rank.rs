//! One rank of a job: its number, and its results.

use std::collections::BTreeSet;

use gpuscope_model::tables::job_rank;
use serde::Serialize;

use super::rank_data::RankData;
use crate::phase::TimeBreakdown;

/// A rank whose number is settled, with the data from its file.
pub struct JobRank<'j> {
    pub number: i64,
    /// An index into the files, in the order of their paths.
    pub file: usize,
    pub data: &'j RankData,
}

/// The results for one rank. The help of the report `job_rank_sum` explains the fields.
#[derive(Clone, Debug, Serialize)]
pub struct RankSummary {
    pub rank: i64,
    pub host: Option<String>,
    pub file: String,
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
        }
    }
}

/// Gives the lowest free numbers to the ranks that state none.
pub fn fill_in_ranks(stated: &[Option<i64>]) -> Vec<i64> {
    let taken = BTreeSet::from_iter(stated.iter().flatten());
    let mut free = (0..).filter(|number| !taken.contains(number));
    stated.iter().map(|rank| rank.or_else(|| free.next()).unwrap_or_default()).collect()
}
