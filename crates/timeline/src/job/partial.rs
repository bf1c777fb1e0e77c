//! Summarizes each file of a job, and merges the summaries.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use gpuscope_model::codes::job_time_kind;
use gpuscope_model::tables::{environment, session};
use gpuscope_model::{JOB_SIZE_VARIABLES, Loss, OWN_RANK_VARIABLES, Trace};
use gpuscope_stats::cuda::{self, KernelNaming};
use gpuscope_stats::nvtx::RangeStyle;
use gpuscope_stats::summary::Groups;
use gpuscope_stats::{ReportOptions, Result, View};
use serde::{Deserialize, Serialize};

use super::histogram::DurationHistogram;
use super::rank_data::{self, RankData};
use crate::families::Families;

/// All that the job's analysis keeps of one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct FileSummary {
    pub host: Option<String>,
    pub job_size: Option<i64>,
    /// The file's time zero, in nanoseconds since 1970.
    pub epoch: Option<i64>,
    pub loss: Loss,
    pub ranks_data: Vec<RankData>,
}

/// The summary of some files of a job. Merging the same files in any order and grouping gives the same result.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PartialJob {
    /// The files that were read, by their paths.
    pub(super) files: BTreeMap<String, FileSummary>,
    /// The reason why each other file could not be read, by its path.
    pub(super) unreadable: BTreeMap<String, String>,
    /// The durations of kernels, calls and ranges, by their kind and name.
    pub(super) times: BTreeMap<(u32, String), DurationHistogram>,
}

fn number_in(trace: &dyn Trace, variables: &[&str]) -> gpuscope_model::Result<Option<i64>> {
    let set = trace.rows::<environment::Row>()?;
    let value = |name: &&str| set.iter().find(|row| row.name == *name)?.value.trim().parse::<u32>().ok();
    Ok(variables.iter().find_map(value).map(i64::from))
}

/// Returns the rank that a file's environment gives, or else the one in its name, as in `rank-3.json`.
pub fn stated_rank(trace: &dyn Trace, path: &str) -> gpuscope_model::Result<Option<i64>> {
    Ok(number_in(trace, &OWN_RANK_VARIABLES)?.or_else(|| rank_in_name(path)))
}

pub(super) fn rank_in_name(path: &str) -> Option<i64> {
    let name = path.rsplit('/').next()?.to_ascii_lowercase();
    let after = name.rsplit_once("rank")?.1.trim_start_matches(['-', '_', '.', '=']);
    after.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok().map(i64::from)
}

impl PartialJob {
    pub fn of_file(path: &str, host: Option<String>, view: &View, families: &Families) -> Result<Self> {
        let (mut ranks_data, ranges) = rank_data::load(view, families)?;
        let trace = view.trace();
        let strings = view.strings()?;
        if let [only] = ranks_data.as_mut_slice() {
            only.rank = only.rank.or(stated_rank(trace, path)?);
        }
        let kernels = cuda::kernel_times(view, KernelNaming::new(&ReportOptions::default()), [])?;
        let groups = Groups::merge([
            kernels.rekey(|(name, [])| (job_time_kind::KERNEL, name.into_owned())),
            cuda::api_times(view)?.rekey(|name| (job_time_kind::CALL, cuda::api_name(strings, name).to_owned())),
            ranges
                .durations(&[RangeStyle::PushPop, RangeStyle::StartEnd])
                .rekey(|(name, _)| (job_time_kind::RANGE, name)),
        ]);
        let times = groups.reduce(|durations| DurationHistogram::of(durations, path)).into_iter().collect();
        let epoch = trace.rows::<session::Row>()?.pop().and_then(|session| session.utc_epoch);
        let file = FileSummary {
            host,
            job_size: number_in(trace, &JOB_SIZE_VARIABLES)?,
            epoch,
            loss: view.loss()?,
            ranks_data,
        };
        Ok(Self { files: BTreeMap::from([(path.to_owned(), file)]), times, ..Self::default() })
    }

    pub fn of_unreadable(path: &str, cause: String) -> Self {
        Self { unreadable: BTreeMap::from([(path.to_owned(), cause)]), ..Self::default() }
    }

    /// Adds another summary, which must have no file in common with this one.
    pub fn merge(&mut self, other: Self) {
        self.files.extend(other.files);
        self.unreadable.extend(other.unreadable);
        for (name, histogram) in other.times {
            match self.times.entry(name) {
                Entry::Vacant(new) => _ = new.insert(histogram),
                Entry::Occupied(known) => known.into_mut().merge(histogram),
            }
        }
    }
}
