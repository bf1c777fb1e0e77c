//! The step that runs on each file of a job, and the merging of its results.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use gpuscope_model::codes::timed;
use gpuscope_model::tables::{environment, session};
use gpuscope_model::{JOB_SIZE_VARIABLES, Loss, OWN_RANK_VARIABLES, Trace};
use gpuscope_stats::cuda::{self, KernelNaming};
use gpuscope_stats::nvtx::Style;
use gpuscope_stats::summary::Groups;
use gpuscope_stats::{Options, Result, View};
use serde::{Deserialize, Serialize};

use super::spread::Spread;
use crate::timeline::Families;
use crate::timeline::members::{self, Member};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct File {
    pub host: Option<String>,
    pub job_size: Option<i64>,
    /// Its time zero, in nanoseconds since 1970.
    pub epoch: Option<i64>,
    pub loss: Loss,
    pub members: Vec<Member>,
}

/// What some files of a job give. Merging the same files in any order and grouping gives the same.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Partial {
    /// By their paths.
    pub(super) files: BTreeMap<String, File>,
    /// With the cause.
    pub(super) unreadable: BTreeMap<String, String>,
    /// By their kinds and names.
    pub(super) times: BTreeMap<(u32, String), Spread>,
}

fn number_in(trace: &dyn Trace, variables: &[&str]) -> gpuscope_model::Result<Option<i64>> {
    let set = trace.rows::<environment::Row>()?;
    let value = |name: &&str| set.iter().find(|row| row.name == *name)?.value.trim().parse::<u32>().ok();
    Ok(variables.iter().find_map(value).map(i64::from))
}

/// The rank that a file's environment gives, or else its name, as in `rank-3.json`.
pub fn stated_rank(trace: &dyn Trace, path: &str) -> gpuscope_model::Result<Option<i64>> {
    Ok(number_in(trace, &OWN_RANK_VARIABLES)?.or_else(|| rank_in_name(path)))
}

pub(super) fn rank_in_name(path: &str) -> Option<i64> {
    let name = path.rsplit('/').next()?.to_ascii_lowercase();
    let after = name.rsplit_once("rank")?.1.trim_start_matches(['-', '_', '.', '=']);
    after.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok().map(i64::from)
}

impl Partial {
    pub fn of_file(path: &str, host: Option<String>, view: &View, families: &Families) -> Result<Self> {
        let ((mut members, ranges), trace, strings) = (members::load(view, families)?, view.trace(), view.strings()?);
        if let [only] = members.as_mut_slice() {
            only.rank = only.rank.or(stated_rank(trace, path)?);
        }
        let kernels = cuda::kernel_times(view, KernelNaming::new(&Options::default()), [])?;
        let groups = Groups::merge([
            kernels.rekey(|(name, [])| (timed::KERNEL, name.into_owned())),
            cuda::api_times(view)?.rekey(|name| (timed::CALL, cuda::api_name(strings, name).to_owned())),
            ranges.durations(&[Style::PushPop, Style::StartEnd]).rekey(|(name, _)| (timed::RANGE, name)),
        ]);
        let times = groups.reduce(|durations| Spread::of(durations, path)).into_iter().collect();
        let epoch = trace.rows::<session::Row>()?.pop().and_then(|session| session.utc_epoch);
        let file = File { host, job_size: number_in(trace, &JOB_SIZE_VARIABLES)?, epoch, loss: view.loss()?, members };
        Ok(Self { files: BTreeMap::from([(path.to_owned(), file)]), times, ..Self::default() })
    }

    pub fn of_unreadable(path: &str, cause: String) -> Self {
        Self { unreadable: BTreeMap::from([(path.to_owned(), cause)]), ..Self::default() }
    }

    /// The two must have no file in common.
    pub fn merge(&mut self, other: Self) {
        self.files.extend(other.files);
        self.unreadable.extend(other.unreadable);
        for (name, spread) in other.times {
            match self.times.entry(name) {
                Entry::Vacant(new) => _ = new.insert(spread),
                Entry::Occupied(known) => known.into_mut().merge(spread),
            }
        }
    }
}
