//! Turns the merged summaries of all files into the analysis of the job.

use std::collections::{BTreeMap, BTreeSet};

use gpuscope_model::tables::job_time;
use gpuscope_model::{Loss, MemoryTrace, ProcessId};
use serde::Serialize;

use super::aligned::AlignedJob;
use super::clocks::ClockCorrection;
use super::exposed::ExposedCommunication;
use super::mean_steps::MeanSteps;
use super::missing_data::MissingData;
use super::parallelism::{Parallelism, ParallelismSummary};
use super::partial::{PartialJob, STEADY_KERNEL};
use super::pipelines::{Pipeline, PipelineLayout};
use super::rank::{JobRank, RankSummary};
use super::replay::Replay;
use super::stragglers::{self, Reference, Straggler, StragglerSearch};
use super::waiting::{self, CollectiveTotals};
use crate::collectives::median;
use crate::context::{AnalysisContext, JobVerdict};
use crate::phase::TimeBreakdown;
use crate::program::Program;

/// The analysis of all ranks of a job.
#[derive(Clone, Debug, Serialize)]
pub struct Job {
    pub hosts: usize,
    /// What bounds the steady steps, or else the whole run, in the words of `analyze`.
    pub bound: String,
    /// It is `None` if no rank has a loop.
    pub steady: Option<JobStep>,
    pub parallelism: Vec<ParallelismSummary>,
    /// The rank of the first of `stragglers`.
    pub straggler: Option<i64>,
    pub stragglers: Vec<Straggler>,
    pub pipelines: Vec<Pipeline>,
    pub exposed_communication: Vec<ExposedCommunication>,
    /// This and the five times that follow are for the whole run, and are means over the ranks.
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
    /// Where the events of each of `ranks` are.
    #[serde(skip)]
    pub placements: Vec<RankPlacement>,
    /// Each file that could be read, in the order of their ranks, with the map from its clock to the job's.
    #[serde(skip)]
    pub files: Vec<(String, ClockCorrection)>,
    #[serde(skip)]
    pub gpu_names: BTreeSet<String>,
}

/// The steady step of a job. Times are means over the ranks.
#[derive(Clone, Debug, Serialize)]
pub struct JobStep {
    /// The number of steps that a rank has.
    pub count: usize,
    pub step_ns: i64,
    /// The median of all ranks' steps, and their median absolute deviation.
    pub median_ns: i64,
    pub deviation_ns: i64,
    pub time: TimeBreakdown,
    /// The kernels of the steady steps of all ranks, and the number of those steps.
    #[serde(skip)]
    pub kernels: Vec<KernelTimes>,
    #[serde(skip)]
    pub kernel_steps: f64,
}

/// A rank's process in its file, and the map from its clock to the job's.
#[derive(Clone, Copy, Debug)]
pub struct RankPlacement {
    pub process: ProcessId,
    pub clock: ClockCorrection,
}

/// The durations of all launches of one kernel, in nanoseconds.
#[derive(Clone, Debug)]
pub struct KernelTimes {
    pub name: String,
    pub count: u64,
    pub total: i64,
    pub stddev: f64,
}

fn mean(values: impl ExactSizeIterator<Item = i64>) -> i64 {
    let count = values.len().max(1) as i128;
    (values.map(i128::from).sum::<i128>() / count) as i64
}

fn mean_parts(all: &[[i64; 6]]) -> TimeBreakdown {
    let [compute_ns, communication_ns, copies_ns, launch_ns, sync_ns, host_ns] =
        std::array::from_fn(|part| mean(all.iter().map(|own| own[part])));
    TimeBreakdown { compute_ns, communication_ns, copies_ns, launch_ns, sync_ns, host_ns, ..Default::default() }
}

/// Ranks that wait for a straggler are bound by communication, and the straggler by something else. So the mean time
/// decides whether communication bounds the job, and otherwise most of the other ranks do.
fn bound_of(ranks: &[RankSummary], time: &TimeBreakdown) -> String {
    let idle = time.launch_ns.saturating_add(time.sync_ns).saturating_add(time.host_ns);
    let is_communication = time.communication_ns > time.compute_ns.max(time.copies_ns).max(idle);
    let mut counts = BTreeMap::<&str, usize>::new();
    ranks.iter().for_each(|rank| *counts.entry(&rank.bound).or_default() += 1);
    let usual = counts.into_iter().max_by_key(|(bound, count)| (*bound != "communication", *count));
    usual
        .filter(|_| !is_communication)
        .map_or(if is_communication { "communication" } else { "unknown" }, |(bound, _)| bound)
        .to_owned()
}

impl JobStep {
    fn new(job: &AlignedJob, pace: &MeanSteps, partial: &PartialJob) -> Option<Self> {
        let ranks = || job.ranks.iter().zip(&pace.ranks).filter(|(rank, _)| rank.data.step.is_some());
        let parts = ranks().filter_map(|(rank, pace)| {
            Some(rank.data.step?.values().map(|part| (part as f64 * pace.own_steps) as i64))
        });
        let parts = Some(Vec::from_iter(parts)).filter(|parts| !parts.is_empty())?;
        let mut times = Vec::from_iter(ranks().flat_map(|(rank, pace)| {
            let counted = rank.data.progress.steps.iter().zip(&pace.is_counted).filter(|(_, is_counted)| **is_counted);
            counted.map(|([start, end], _)| ((end.0 as f64 - start.0 as f64) * pace.own_steps) as i64)
        }));
        let median_ns = median(&mut times);
        times.iter_mut().for_each(|time| *time = time.saturating_sub(median_ns).saturating_abs());
        let own_steps = ranks().map(|(_, pace)| pace.own_steps).sum::<f64>() / parts.len() as f64;
        Some(Self {
            count: pace.mean(|rank| rank.steps).round().max(1.0) as usize,
            step_ns: pace.mean(|rank| rank.step) as i64,
            median_ns,
            deviation_ns: median(&mut times),
            kernels: partial.steady_kernels(),
            time: mean_parts(&parts),
            kernel_steps: partial.files.values().map(|file| file.steady_steps as f64).sum::<f64>() / own_steps,
        })
    }
}

fn summary(
    index: usize,
    job: &AlignedJob,
    totals: &CollectiveTotals,
    pace: &MeanSteps,
    reference: Option<Reference>,
) -> RankSummary {
    let (rank, clock) = (&job.ranks[index], job.clock(index));
    let data = rank.data;
    let apart = rank.file.epoch.zip(job.ranks[0].file.epoch).and_then(|(own, first)| own.checked_sub(first));
    let correction = clock.align(clock.middle).saturating_sub(clock.middle);
    let own = Some(&pace.ranks[index]).filter(|own| own.steps > 0.0);
    RankSummary {
        rank: rank.number,
        host: rank.host().cloned(),
        file: rank.path.to_owned(),
        pid: Some(data.process().pid()).filter(|pid| *pid > 0),
        device: data.lane.map(|(_, device)| device),
        bound: data.bound.clone(),
        span_ns: data.span,
        busy_ns: data.busy,
        time: data.parts,
        communication_ns: data.communication,
        overlap_ns: data.overlap,
        collectives: totals.collectives,
        waiting_ns: totals.waiting,
        moving_ns: totals.moving,
        times_last: totals.times_last,
        delay_ns: totals.delay,
        clock_offset_ns: apart.filter(|_| totals.collectives > 0).map(|apart| apart.saturating_sub(correction)),
        clock_error_ns: clock.error,
        step_ns: own.map(|own| own.step as i64),
        work_ns: own.map(|own| own.work.total() as i64),
        group_work_ns: reference.map(|usual| pace.ranks[usual.rank].work.total() as i64),
        stage: None,
        memory: rank.memory.cloned(),
    }
}

impl Job {
    /// Analyzes the ranks of a timeline that is being diagnosed, if it has several.
    pub(crate) fn of_timeline(context: &AnalysisContext, program: &Program) -> Option<Self> {
        Some(PartialJob::of_ranks(context, program)?.finish().0)
    }

    /// Returns what the rules need of that analysis.
    pub(crate) fn verdict<'c>(context: &'c AnalysisContext, program: &Program) -> &'c JobVerdict {
        context.job_verdict.get_or_init(|| {
            let Some(job) = Self::of_timeline(context, program) else { return JobVerdict::default() };
            // The simulation of one timeline gives each lane a pace of its own, which no stage of a pipeline has.
            let stragglers = job.stragglers.iter().filter(|_| job.pipelines.is_empty());
            JobVerdict {
                straggler_lanes: stragglers.filter_map(|straggler| straggler.lane).collect(),
                communication_fix: job.exposed_communication.first().map(|exposed| exposed.fix),
            }
        })
    }
}

impl PartialJob {
    /// Analyzes the job. It also returns the tables that the `job_*` reports read.
    pub fn finish(&self) -> (Job, MemoryTrace) {
        let job = &AlignedJob::new(JobRank::all(self));
        let pace = &MeanSteps::new(job);
        let chains = &PipelineLayout::find(job, pace);
        let kinds = &Parallelism::of_groups(job, pace, chains);
        let mut tables = MemoryTrace::default();
        let references = &stragglers::references(job, pace, chains);
        let work = |rank: usize| pace.ranks[rank].work.total();
        let excess =
            references.iter().enumerate().map(|(rank, usual)| usual.map_or(0.0, |usual| work(rank) - work(usual.rank)));
        let totals = &waiting::split(job, kinds, &Vec::from_iter(excess), &mut tables);
        let replay = &Replay::new(job, pace);
        let (stragglers, balanced) = StragglerSearch { job, pace, references, totals, replay }.run();
        let missing = MissingData::new(self, &job.ranks);
        let mut pipelines = Pipeline::all(job, pace, chains, replay);
        // A missing rank cuts its pipeline into shorter ones.
        if !missing.missing_ranks.is_empty() {
            pipelines.drain(..pipelines.len().saturating_sub(1));
        }

        let ranks = Vec::from_iter((0..job.ranks.len()).map(|rank| RankSummary {
            stage: chains.positions[rank].map(|position| position.stage),
            ..summary(rank, job, &totals[rank], pace, references[rank])
        }));
        tables.push_rows(&Vec::from_iter(ranks.iter().map(RankSummary::row)));
        tables.push_rows(&self.time_rows(&ranks));
        tables.push_rows(&Vec::from_iter(pipelines.iter().flat_map(Pipeline::rows)));

        let over_ranks = |value: fn(&RankSummary) -> i64| mean(ranks.iter().map(value));
        let time = mean_parts(&Vec::from_iter(ranks.iter().map(|rank| rank.time.values())));
        let steady = JobStep::new(job, pace, self);
        let placement =
            |(index, rank): (usize, &JobRank)| RankPlacement { process: rank.data.process(), clock: *job.clock(index) };
        let analysis = Job {
            hosts: BTreeSet::from_iter(job.ranks.iter().filter_map(JobRank::host)).len(),
            bound: bound_of(&ranks, steady.as_ref().map_or(&time, |steady| &steady.time)),
            steady,
            parallelism: ParallelismSummary::all(job, kinds, chains),
            straggler: stragglers.first().map(|straggler| straggler.rank),
            stragglers,
            pipelines,
            exposed_communication: ExposedCommunication::all(pace, kinds, replay, &balanced),
            span_ns: over_ranks(|rank| rank.span_ns),
            time,
            communication_ns: over_ranks(|rank| rank.communication_ns),
            overlap_ns: over_ranks(|rank| rank.overlap_ns),
            waiting_ns: over_ranks(|rank| rank.waiting_ns),
            moving_ns: over_ranks(|rank| rank.moving_ns),
            collectives: job.matches.instances.len(),
            unmatched_collectives: job.matches.unmatched,
            clock_error_ns: ranks.iter().filter_map(|rank| rank.clock_error_ns).max(),
            missing,
            loss: self.files.values().fold(Loss::default(), |all, file| all.with(&file.loss)),
            placements: job.ranks.iter().enumerate().map(placement).collect(),
            files: self.file_clocks(job),
            gpu_names: job.ranks.iter().filter_map(|rank| rank.data.gpu_name.clone()).collect(),
            ranks,
        };
        (analysis, tables)
    }

    /// A file has the clock of its first rank. One without a rank is placed by its time zero.
    fn file_clocks(&self, job: &AlignedJob) -> Vec<(String, ClockCorrection)> {
        let first = job.ranks.first().and_then(|rank| rank.file.epoch);
        let with_ranks = job.ranks.iter().enumerate().map(|(index, rank)| (rank.path, *job.clock(index)));
        let others = self.files.iter().map(|(path, file)| {
            let apart = file.epoch.zip(first).and_then(|(own, first)| own.checked_sub(first));
            (path.as_str(), ClockCorrection::of_offset(apart.unwrap_or(0)))
        });
        let mut seen = BTreeSet::new();
        with_ranks
            .chain(others)
            .filter(|(path, _)| seen.insert(*path))
            .map(|(path, clock)| (path.to_owned(), clock))
            .collect()
    }

    fn steady_kernels(&self) -> Vec<KernelTimes> {
        let kernels = self.times.iter().filter(|((kind, _), _)| *kind == STEADY_KERNEL).map(|((_, name), times)| {
            KernelTimes { name: name.clone(), count: times.count, total: times.total(), stddev: times.stddev() }
        });
        kernels.collect()
    }

    fn time_rows(&self, ranks: &[RankSummary]) -> Vec<job_time::Row> {
        let first_ranks: rustc_hash::FxHashMap<_, _> = ranks.iter().rev().map(|rank| (&rank.file, rank.rank)).collect();
        let of_runs = self.times.iter().filter(|((kind, _), _)| *kind != STEADY_KERNEL);
        let rows = of_runs.map(|((kind, name), histogram)| job_time::Row {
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
