//! Finds the ranks whose own work takes longer than their group's, and that hold the others up by it.

use std::collections::BTreeMap;

use gpuscope_findings::Source;
use gpuscope_stats::readable::{count, factor, time};
use serde::Serialize;

use super::aligned::AlignedJob;
use super::causes::{Cause, ComparedRank};
use super::mean_steps::MeanSteps;
use super::pipelines::PipelineLayout;
use super::rank::name;
use super::replay::{Replay, ReplayEdit, WorkScale, speedup_of};
use super::waiting::CollectiveTotals;

/// Each straggler takes a simulation of the whole job, so only the worst are listed.
const MAX_STRAGGLERS: usize = 16;
/// A rank passes a delay on if that is at least this share of the straggler's.
const MIN_PASSED_ON_SHARE: f64 = 0.1;

/// A rank that the others wait for, because of its own work.
#[derive(Clone, Debug, Serialize)]
pub struct Straggler {
    pub rank: i64,
    pub host: Option<String>,
    pub times_last: i64,
    pub delay_ns: i64,
    /// Its own work in a step, and that of the median rank of its group.
    pub work_ns: i64,
    pub group_work_ns: i64,
    /// `compute`, `clock`, `shared-gpu`, `copies` or `host`.
    pub cause: &'static str,
    pub operator: Option<String>,
    pub module: Option<String>,
    pub source: Option<Source>,
    /// The ranks that wait for it, and then come late to other collectives.
    pub passed_on_by: Vec<i64>,
    /// The gain from bringing it to its group's pace, once the other stragglers are.
    pub speedup: f64,
    pub message: String,
    pub fix: String,
    /// The index of its lane in its timeline.
    #[serde(skip)]
    pub(crate) lane: Option<usize>,
}

/// The rank that another is compared with.
#[derive(Clone, Copy)]
pub struct Reference {
    pub rank: usize,
    /// No other rank runs the same stage, so it is another stage of the pipeline.
    pub is_other_stage: bool,
}

/// Returns the reference of each rank. It is the median rank of the fastest of its groups, among those of its own stage.
pub fn references(job: &AlignedJob, pace: &MeanSteps, chains: &PipelineLayout) -> Vec<Option<Reference>> {
    let work = |rank: usize| pace.ranks[rank].work.total();
    let mut references = vec![None::<Reference>; job.ranks.len()];
    let mut compare = |mut ranks: Vec<usize>, is_other_stage: bool| {
        ranks.sort_by(|a, b| work(*a).total_cmp(&work(*b)));
        let usual = ranks[(ranks.len() - 1) / 2];
        for rank in ranks {
            if references[rank].is_none_or(|known| !is_other_stage && work(usual) < work(known.rank)) {
                references[rank] = Some(Reference { rank: usual, is_other_stage });
            }
        }
    };
    for (index, group) in (0..).zip(&job.matches.groups) {
        let mut by_stage = BTreeMap::<_, Vec<usize>>::new();
        for rank in
            group.ranks.iter().map(|rank| *rank as usize).filter(|rank| pace.ranks[*rank].groups.contains_key(&index))
        {
            by_stage.entry(chains.positions[rank]).or_default().push(rank);
        }
        by_stage.into_values().filter(|ranks| ranks.len() > 1).for_each(|ranks| compare(ranks, false));
    }
    chains.chains.iter().for_each(|chain| compare(chain.clone(), true));
    references
}

/// The search for a job's stragglers.
pub struct StragglerSearch<'s> {
    pub job: &'s AlignedJob<'s>,
    pub pace: &'s MeanSteps,
    pub references: &'s [Option<Reference>],
    pub totals: &'s [CollectiveTotals],
    pub replay: &'s Replay<'s>,
}

impl StragglerSearch<'_> {
    /// Returns the stragglers with the worst first, and the edit that brings them all to their groups' pace.
    pub fn run(&self) -> (Vec<Straggler>, ReplayEdit) {
        let (pace, least) = (self.pace, self.job.thresholds());
        let excesses = self.references.iter().enumerate().filter_map(|(rank, reference)| {
            let (own, usual) = (&pace.ranks[rank], &pace.ranks[reference.as_ref()?.rank]);
            let excess = own.work.total() - usual.work.total();
            let stands_out = excess > (least.excess * usual.work.total()).max(usual.noise);
            let scale = |usual: f64, own: f64| (usual / own.max(1.0)).clamp(0.0, 1.0);
            let scale =
                WorkScale { busy: scale(usual.work.busy, own.work.busy), idle: scale(usual.work.idle, own.work.idle) };
            stands_out.then_some((excess, rank, scale))
        });
        let mut candidates = Vec::from_iter(excesses);
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        let edit = ReplayEdit {
            work: candidates.iter().map(|(_, rank, scale)| (*rank, *scale)).collect(),
            ..Default::default()
        };
        if candidates.is_empty() {
            return (Vec::new(), edit);
        }
        let balanced = self.replay.run(&edit);
        let gains = candidates.iter().take(MAX_STRAGGLERS).map(|(_, rank, _)| {
            let mut others = edit.clone();
            others.work.remove(rank);
            let before = if others.work.is_empty() { &self.replay.unedited } else { &self.replay.run(&others) };
            let is_affected = |other: usize| pace.ranks[other].component == pace.ranks[*rank].component;
            (*rank, speedup_of(before, &balanced, is_affected))
        });
        let mut gains = Vec::from_iter(gains.filter(|(_, speedup)| *speedup >= least.speedup));
        gains.sort_by(|a, b| b.1.total_cmp(&a.1));
        let described = gains.iter().filter_map(|(rank, speedup)| self.describe(*rank, *speedup, gains.len() == 1));
        (described.collect(), if gains.is_empty() { ReplayEdit::default() } else { edit })
    }

    fn describe(&self, index: usize, speedup: f64, is_only: bool) -> Option<Straggler> {
        let (job, reference) = (self.job, self.references[index]?);
        let [own, usual] = [index, reference.rank]
            .map(|rank| ComparedRank { pace: &self.pace.ranks[rank], profile: &job.ranks[rank].data.profile });
        let (rank, totals, unit) = (&job.ranks[index], &self.totals[index], self.pace.unit());
        let Cause { id, explanation, mut fix, operator, module, source } = Cause::of(own, usual);
        let host = rank.host().map(|host| format!(" on {host}")).unwrap_or_default();
        let is_among_others = rank.file.ranks_data.len() > 1;
        let process = if is_among_others { format!(" (process {})", rank.data.process().pid()) } else { String::new() };
        let (role, peer) = match reference.is_other_stage {
            true => ("the bottleneck of its pipeline", "the median stage"),
            false => (if is_only { "the straggler" } else { "a straggler" }, "the median rank of its group"),
        };
        if reference.is_other_stage && id == "compute" {
            "Move layers from this stage to the others.".clone_into(&mut fix);
        }
        let mut message = format!(
            "Rank {}{host}{process} is {role}: it comes last to {} of {} collectives, and delays the others by {} in all. \
             In {unit} it works for {}, and {peer} for {}. {explanation}",
            rank.number,
            count(totals.times_last as f64),
            count(totals.collectives as f64),
            time(totals.delay as f64),
            time(own.pace.work.total()),
            time(usual.pace.work.total()),
        );
        let in_steady_steps = (own.pace.work.total() - usual.pace.work.total()) * own.pace.steps;
        let passed_on =
            totals.passed_on.iter().filter(|(_, delay)| **delay as f64 >= MIN_PASSED_ON_SHARE * in_steady_steps);
        let passed_on_by = job.numbers(passed_on.map(|(rank, _)| *rank));
        if !passed_on_by.is_empty() {
            message += &format!(" Others wait for it through {}.", name(&passed_on_by));
        }
        let condition = if is_only { "At that pace" } else { "At that pace, and with the other stragglers fixed" };
        message += &format!(" {condition}, {unit} would be {} faster.", factor(speedup));
        Some(Straggler {
            rank: rank.number,
            host: rank.host().cloned(),
            times_last: totals.times_last,
            delay_ns: totals.delay,
            work_ns: own.pace.work.total() as i64,
            group_work_ns: usual.pace.work.total() as i64,
            cause: id,
            operator,
            module,
            source,
            passed_on_by,
            speedup,
            message,
            fix,
            lane: rank.data.lane.map(|(lane, _)| lane),
        })
    }
}
