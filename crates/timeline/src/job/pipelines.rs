//! Finds the pipelines of a job from its sends and receives, and times their stages.

use std::collections::BTreeMap;

use gpuscope_model::tables::job_stage;
use gpuscope_stats::readable::{factor, percent, time};
use serde::Serialize;

use super::aligned::AlignedJob;
use super::mean_steps::MeanSteps;
use super::rank::{MAX_LISTED, list, name};
use super::replay::{Replay, ReplayEdit, WorkScale, speedup_of};

/// An interleaved pipeline is a ring, whose last link carries less than this share of the others' transfers.
const MAX_WRAPPING_SHARE: f64 = 0.95;

/// The place of a rank in a pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StagePosition {
    pub stages: usize,
    pub stage: usize,
}

/// Which ranks of a job form which pipelines.
pub struct PipelineLayout {
    /// The indices of the ranks of each pipeline, from its first stage.
    pub chains: Vec<Vec<usize>>,
    pub positions: Vec<Option<StagePosition>>,
}

/// The transfers between a rank and one neighbour, in a step.
#[derive(Clone, Copy, Default)]
struct Link {
    calls: f64,
    sends: f64,
    lone_transfers: f64,
}

impl PipelineLayout {
    /// A pipeline is a path of ranks that send to their neighbours. Ranks that always send and receive at once exchange
    /// halos or pass blocks round a ring, and are none.
    pub fn find(job: &AlignedJob, pace: &MeanSteps) -> Self {
        let mut links = vec![BTreeMap::<usize, Link>::new(); job.ranks.len()];
        for (rank, own) in pace.ranks.iter().enumerate() {
            for (group, used) in own.groups.iter().map(|(group, used)| (&job.matches.groups[*group as usize], used)) {
                let other = group.ranks.iter().map(|other| *other as usize).find(|other| *other != rank);
                let Some(other) = other.filter(|_| group.is_pair) else { continue };
                links[other].entry(rank).or_default();
                let link = links[rank].entry(other).or_default();
                link.calls += used.calls;
                link.sends += used.sends;
                link.lone_transfers += used.lone_transfers;
            }
        }
        let mut found = Self { chains: Vec::new(), positions: vec![None; job.ranks.len()] };
        let mut is_seen = vec![false; job.ranks.len()];
        // Paths are followed from an end. What is left of the ranks with two neighbours are rings.
        for first in [1, 2]
            .into_iter()
            .flat_map(|count| Vec::from_iter((0..links.len()).filter(|rank| links[*rank].len() == count)))
        {
            let mut chain = Vec::new();
            let mut next = Some(first).filter(|first| !is_seen[*first]);
            while let Some(rank) = next {
                is_seen[rank] = true;
                chain.push(rank);
                next = links[rank].keys().copied().find(|other| !is_seen[*other]);
            }
            if let Some(chain) = in_order_of_stages(chain, &links) {
                for (stage, rank) in chain.iter().enumerate() {
                    found.positions[*rank] = Some(StagePosition { stages: chain.len(), stage });
                }
                found.chains.push(chain);
            }
        }
        found
    }
}

/// Orders a path or a ring from its first stage, or returns `None` if it is no pipeline.
fn in_order_of_stages(mut chain: Vec<usize>, links: &[BTreeMap<usize, Link>]) -> Option<Vec<usize>> {
    let all_links = || chain.iter().flat_map(|rank| links[*rank].values());
    let count = all_links().count();
    if chain.len() < 2
        || chain.iter().any(|rank| links[*rank].len() > 2)
        || all_links().all(|link| link.lone_transfers == 0.0)
    {
        return None;
    }
    let link = |from: usize, to: usize| links[from].get(&to).copied().unwrap_or_default();
    if count == 2 * chain.len() {
        let before = |at: usize| link(chain[at], chain[(at + chain.len() - 1) % chain.len()]).calls;
        let mut cuts = Vec::from_iter((0..chain.len()).map(|at| (before(at), at)));
        cuts.sort_by(|a, b| a.0.total_cmp(&b.0));
        chain.rotate_left(Some(cuts[0].1).filter(|_| cuts[0].0 < MAX_WRAPPING_SHARE * cuts[1].0)?);
    } else if count != 2 * (chain.len() - 1) {
        return None;
    }
    // In training, data flows both ways, and the lower rank is taken for the first stage.
    let (first, last) = (chain[0], chain[chain.len() - 1]);
    let is_reversed =
        match [link(first, chain[1]).sends, link(last, chain[chain.len() - 2]).sends].map(|sends| sends > 0.0) {
            [true, false] => false,
            [false, true] => true,
            _ => last < first,
        };
    if is_reversed {
        chain.reverse();
    }
    Some(chain)
}

/// One stage, over all pipelines of one length. Times are for one step, and are means over its ranks.
#[derive(Clone, Debug, Serialize)]
pub struct Stage {
    pub ranks: Vec<i64>,
    /// Its own work, with the collectives among its ranks.
    pub time_ns: i64,
    /// The rest of the step, in which it waits for other stages.
    pub bubble_ns: i64,
}

/// Which ranks of a job form which pipelines.that have one number of stages.
#[derive(Clone, Debug, Serialize)]
pub struct Pipeline {
    pub count: usize,
    pub stages: Vec<Stage>,
    /// The share of all stages' time that is bubble, from 0 to 1.
    pub bubble: f64,
    /// The stage that bounds the pipeline, if one stands out.
    pub bottleneck: Option<usize>,
    /// The gain from giving all stages equal work.
    pub speedup: f64,
    pub message: String,
    pub fix: &'static str,
}

impl Pipeline {
    pub(super) fn all(job: &AlignedJob, pace: &MeanSteps, chains: &PipelineLayout, replay: &Replay) -> Vec<Self> {
        let least = job.thresholds();
        let is_within_stage = Vec::from_iter(job.matches.groups.iter().map(|group| {
            let position = |rank: &u32| chains.positions[*rank as usize];
            group.ranks.iter().all(|rank| position(rank) == position(&group.ranks[0]))
        }));
        let mut by_length = BTreeMap::<usize, Vec<&Vec<usize>>>::new();
        chains.chains.iter().for_each(|chain| by_length.entry(chain.len()).or_default().push(chain));
        let describe = |(length, pipelines): (usize, Vec<&Vec<usize>>)| {
            let mean = |stage: usize, value: &dyn Fn(usize) -> f64| {
                pipelines.iter().map(|chain| value(chain[stage])).sum::<f64>() / pipelines.len() as f64
            };
            let stage_time = |rank: usize| {
                let within = pace.ranks[rank].groups.iter().filter(|(group, _)| is_within_stage[**group as usize]);
                pace.ranks[rank].work.total() + within.map(|(_, used)| used.exposed).sum::<f64>()
            };
            let stages = Vec::from_iter((0..length).map(|stage| {
                let mut ranks = job.numbers(pipelines.iter().map(|chain| chain[stage]));
                ranks.sort_unstable();
                let bubble_ns = mean(stage, &|rank| (pace.ranks[rank].step - stage_time(rank)).max(0.0)) as i64;
                Stage { ranks, time_ns: mean(stage, &stage_time) as i64, bubble_ns }
            }));
            let works = Vec::from_iter((0..length).map(|stage| mean(stage, &|rank| pace.ranks[rank].work.total())));
            let mut by_work = Vec::from_iter(0..length);
            by_work.sort_by(|a, b| works[*a].total_cmp(&works[*b]));
            let (slowest, usual) = (by_work[length - 1], by_work[(length - 1) / 2]);
            // This gives the gain from a change of each stage's work.
            let gain = |new_work: &dyn Fn(f64) -> f64| {
                let mut edit = ReplayEdit::default();
                for (rank, work) in pipelines.iter().flat_map(|chain| chain.iter().zip(&works)) {
                    let scale = new_work(*work) / work.max(1.0);
                    edit.work.insert(*rank, WorkScale { busy: scale, idle: scale });
                }
                speedup_of(&replay.unedited, &replay.run(&edit), |rank| edit.work.contains_key(&rank))
            };
            let stands_out = works[slowest] > (1.0 + least.excess) * works[usual]
                && gain(&|work| work.min(works[usual])) >= least.speedup;
            let speedup = gain(&|_| works.iter().sum::<f64>() / length as f64);
            Self::new(pipelines.len(), stages, stands_out.then_some((slowest, usual)), speedup, pace.unit())
        };
        by_length.into_iter().map(describe).collect()
    }

    /// `bottleneck` has the slowest stage and the median one.
    fn new(count: usize, stages: Vec<Stage>, bottleneck: Option<(usize, usize)>, speedup: f64, unit: &str) -> Self {
        let sum = |value: fn(&Stage) -> i64| stages.iter().map(|stage| value(stage) as f64).sum::<f64>();
        let bubble =
            sum(|stage| stage.bubble_ns) / (sum(|stage| stage.bubble_ns) + sum(|stage| stage.time_ns)).max(1.0);
        let mut times = Vec::from_iter(stages.iter().take(MAX_LISTED).map(|stage| time(stage.time_ns as f64)));
        times.extend((stages.len() > MAX_LISTED).then(|| "and more".to_owned()));
        let mut message = format!(
            "In {unit}, the stages of the pipeline take {}. The bubble is {}.",
            times.join(", "),
            percent(bubble)
        );
        if let Some((slowest, usual)) = bottleneck {
            message += &format!(
                " Stage {slowest} ({}) bounds the pipeline, and takes {} as long as the median stage.",
                name(&stages[slowest].ranks),
                factor(stages[slowest].time_ns as f64 / stages[usual].time_ns.max(1) as f64),
            );
            if speedup > 1.0 {
                message += &format!(" With the same work in equal stages, {unit} would be {} faster.", factor(speedup));
            }
        }
        let fix = match bottleneck {
            Some(_) => "Move layers from that stage to the others.",
            None => "More microbatches, or an interleaved or zero-bubble schedule, make the bubble smaller.",
        };
        let bubble = (1e4 * bubble).round() / 1e4;
        Self { count, stages, bubble, bottleneck: bottleneck.map(|(slowest, _)| slowest), speedup, message, fix }
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = job_stage::Row> {
        (0..).zip(&self.stages).map(|(stage, own)| job_stage::Row {
            stages: self.stages.len() as i64,
            stage,
            members: list(&own.ranks, MAX_LISTED),
            time: own.time_ns,
            bubble: own.bubble_ns,
        })
    }
}
