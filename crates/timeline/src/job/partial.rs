//! Summarizes each file of a job, and merges the summaries.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use gpuscope_model::codes::{TIME_ZERO_PROPERTY, job_time_kind};
use gpuscope_model::tables::{environment, property, session};
use gpuscope_model::{JOB_SIZE_VARIABLES, Loss, OWN_RANK_VARIABLES, Trace, rank_in_name};
use gpuscope_stats::cuda::{self, GpuWorkKind, KernelNaming};
use gpuscope_stats::memory::MemoryAccount;
use gpuscope_stats::nvtx::RangeStyle;
use gpuscope_stats::operators::Formulas;
use gpuscope_stats::summary::Groups;
use gpuscope_stats::{ReportOptions, Result, View};
use serde::{Deserialize, Serialize};

use super::histogram::DurationHistogram;
use super::memory::RankMemory;
use super::rank_data::{RankData, steady_windows};
use crate::context::{AnalysisContext, LoadedTimeline};
use crate::families::Families;
use crate::program::Program;

/// The kind, beside those of `job_time_kind`, of the kernels in steady steps.
pub(super) const STEADY_KERNEL: u32 = u32::MAX;

/// All that the job's analysis keeps of one file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileSummary {
    pub host: Option<String>,
    pub job_size: Option<i64>,
    /// The file's time zero on its machine's clock, in nanoseconds.
    pub epoch: Option<i64>,
    pub loss: Loss,
    /// The number of steady steps of all its ranks.
    pub steady_steps: u64,
    pub ranks_data: Vec<RankData>,
    /// The memory of each of those ranks, if it was recorded.
    pub memory: Vec<Option<RankMemory>>,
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
    Ok(number_in(trace, &OWN_RANK_VARIABLES)?.or_else(|| rank_in_file_name(path)))
}

pub(super) fn rank_in_file_name(path: &str) -> Option<i64> {
    rank_in_name(path.rsplit('/').next()?)
}

/// Returns the durations of the ranks' kernels in their steady steps, and the number of those steps.
fn steady_kernels(ranks: &[RankData], context: &AnalysisContext, program: &Program) -> (Groups<(u32, String)>, u64) {
    let (mut kernels, mut steps) = (Groups::default(), 0);
    for lane in ranks.iter().filter_map(|rank| Some(&context.lanes[rank.lane?.0])) {
        for window in steady_windows(lane, program) {
            steps += 1;
            let is_kernel = |op: &cuda::LaunchedOp| matches!(context.kind(op).class, GpuWorkKind::Kernel { .. });
            lane.ops.range(window.ops).filter(is_kernel).for_each(|op| kernels.add(op.kind, op.duration()));
        }
    }
    (kernels.rekey(|kind| (STEADY_KERNEL, context.kinds[kind as usize].name.to_owned())), steps)
}

impl PartialJob {
    pub fn of_file(path: &str, host: Option<String>, view: &View, families: &Families) -> Result<Self> {
        let timeline = LoadedTimeline::load(view)?;
        let context = AnalysisContext::load(view, families, &timeline)?;
        let program = Program::load(view, &timeline, &Formulas::default())?;
        let (trace, strings) = (view.trace(), view.strings()?);
        let job_size = number_in(trace, &JOB_SIZE_VARIABLES)?;
        let mut ranks_data = RankData::all(&context, &program, job_size);
        if let [only] = ranks_data.as_mut_slice() {
            only.rank = only.rank.or(stated_rank(trace, path)?);
        }
        let kernels = cuda::kernel_times(view, KernelNaming::new(&ReportOptions::default()), [])?;
        let (steady_kernels, steady_steps) = steady_kernels(&ranks_data, &context, &program);
        let groups = Groups::merge([
            kernels.rekey(|(name, [])| (job_time_kind::KERNEL, name.into_owned())),
            cuda::api_times(view)?.rekey(|name| (job_time_kind::CALL, cuda::api_name(strings, name).to_owned())),
            (timeline.ranges)
                .durations(&[RangeStyle::PushPop, RangeStyle::StartEnd])
                .rekey(|(name, _)| (job_time_kind::RANGE, name)),
            steady_kernels,
        ]);
        let times = groups.reduce(|durations| DurationHistogram::of(durations, path)).into_iter().collect();
        let time_zero = trace.rows::<property::Row>()?.into_iter().find(|row| row.name == TIME_ZERO_PROPERTY);
        let epoch = trace.rows::<session::Row>()?.pop().and_then(|session| session.utc_epoch);
        let epoch = epoch.or(time_zero.and_then(|row| row.value.parse().ok()));
        let accounts = MemoryAccount::with_steps(view, &timeline.work, &program.loops)?;
        let memory = ranks_data.iter().map(|rank| RankMemory::of(rank, &accounts)).collect();
        let file = FileSummary { host, job_size, epoch, loss: view.loss()?, steady_steps, ranks_data, memory };
        Ok(Self { files: BTreeMap::from([(path.to_owned(), file)]), times, ..Self::default() })
    }

    /// Summarizes the ranks of a timeline that is being diagnosed, if it has several. The file gets no name.
    pub(crate) fn of_ranks(context: &AnalysisContext, program: &Program) -> Option<Self> {
        let ranks_data = (context.ranks.len() > 1).then(|| RankData::all(context, program, None))?;
        let file = FileSummary { ranks_data, epoch: Some(0), ..FileSummary::default() };
        Some(Self { files: BTreeMap::from([(String::new(), file)]), ..Self::default() })
    }

    pub fn of_unreadable(path: &str, cause: String) -> Self {
        Self { unreadable: BTreeMap::from([(path.to_owned(), cause)]), ..Self::default() }
    }

    /// Returns the summary with its paths cut to the part below the folder that they have in common.
    pub fn without_common_folder(&self) -> Self {
        let paths = || self.files.keys().chain(self.unreadable.keys());
        let first = paths().next().map_or("", String::as_str);
        let mut folders = first.rmatch_indices('/').map(|(at, _)| &first[..=at]);
        let common = folders.find(|folder| paths().all(|path| path.starts_with(folder))).map_or(0, str::len);
        let mut cut = Self {
            files: self.files.iter().map(|(path, file)| (path[common..].to_owned(), file.clone())).collect(),
            unreadable: self
                .unreadable
                .iter()
                .map(|(path, cause)| (path[common..].to_owned(), cause.clone()))
                .collect(),
            times: self.times.clone(),
        };
        cut.times.values_mut().for_each(|histogram| _ = histogram.slowest.1.drain(..common));
        cut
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
