//! Names the kind of parallelism that each group of ranks serves, where its description or its pattern shows that.

use std::collections::BTreeMap;

use serde::Serialize;

use super::aligned::AlignedJob;
use super::mean_steps::MeanSteps;
use super::pipelines::PipelineLayout;
use crate::collectives::Group;

/// A step with at least this many reductions or all-to-alls has them in its layers.
const MIN_CALLS_OF_LAYERS: f64 = 3.5;
/// A forward pass with at least this many reductions reduces activations.
const MIN_FORWARD_REDUCTIONS: f64 = 1.5;

/// What a group of ranks divides among its ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Parallelism {
    Data,
    Tensor,
    Pipeline,
    Expert,
}

impl Parallelism {
    pub fn label(self) -> &'static str {
        ["data", "tensor", "pipeline", "expert"][self as usize]
    }

    /// Reads a description such as `mesh_dp_shard` or `EXPERT_DATA_PARALLEL_GROUP`.
    fn described(description: &str) -> Option<Self> {
        let description = description.to_ascii_lowercase();
        let has = |words: &[&str]| description.split('_').any(|word| words.contains(&word));
        match [has(&["data", "dp", "fsdp"]), has(&["tensor", "tp"]), has(&["expert", "ep"])] {
            _ if has(&["and"]) => None,
            [true, false, _] => Some(Self::Data),
            [false, true, _] => Some(Self::Tensor),
            [false, false, true] => Some(Self::Expert),
            _ => None,
        }
    }

    /// Returns the kind of each of the job's groups.
    pub(super) fn of_groups(job: &AlignedJob, pace: &MeanSteps, chains: &PipelineLayout) -> Vec<Option<Self>> {
        let kinds =
            (0..).zip(&job.matches.groups).map(|(index, group)| Self::of_group(index, group, job, pace, chains));
        kinds.collect()
    }

    fn of_group(
        index: u32,
        group: &Group,
        job: &AlignedJob,
        pace: &MeanSteps,
        chains: &PipelineLayout,
    ) -> Option<Self> {
        let mut ranks = group.ranks.iter().map(|rank| *rank as usize);
        let (rank, used) = ranks.find_map(|rank| Some((rank, pace.ranks[rank].groups.get(&index)?)))?;
        if group.is_pair {
            return chains.positions[rank].map(|_| Self::Pipeline);
        }
        let data = job.ranks[rank].data;
        let description = group.communicator.as_ref().and_then(|name| data.collectives.communicators.get(name));
        if let Some(kind) = description.and_then(|own| Self::described(own.description.as_ref()?)) {
            return Some(kind);
        }
        // Stages reduce their shared embeddings and their norms with each other.
        let position = |rank: &u32| chains.positions[*rank as usize];
        if !pace.has_loop || group.ranks.iter().any(|other| position(other) != chains.positions[rank]) {
            return None;
        }
        let forward_reductions = used.reductions - used.backward_reductions;
        match data.profile.has_backward_thread {
            _ if used.all_to_alls >= MIN_CALLS_OF_LAYERS => Some(Self::Expert),
            _ if used.reductions < 0.5 => None,
            true if forward_reductions <= 0.1 * used.reductions => Some(Self::Data),
            true => (forward_reductions >= MIN_FORWARD_REDUCTIONS).then_some(Self::Tensor),
            false if used.blocking_reductions >= MIN_CALLS_OF_LAYERS.max(0.9 * used.reductions) => Some(Self::Tensor),
            false => data.profile.has_optimizer.then_some(Self::Data),
        }
    }
}

/// The groups of one kind and size.
#[derive(Clone, Debug, Serialize)]
pub struct ParallelismSummary {
    pub kind: Parallelism,
    pub groups: usize,
    /// The number of ranks in a group, or of stages in a pipeline.
    pub size: usize,
}

impl ParallelismSummary {
    pub(super) fn all(job: &AlignedJob, kinds: &[Option<Parallelism>], chains: &PipelineLayout) -> Vec<Self> {
        let groups = kinds.iter().zip(&job.matches.groups).filter(|(_, group)| !group.is_pair);
        let mut groups =
            Vec::from_iter(groups.filter_map(|(kind, group)| Some(((*kind)?, job.size(group), &group.ranks))));
        // FSDP can gather and reduce through two communicators of the same ranks.
        groups.sort();
        groups.dedup();
        let pipelines = chains.chains.iter().map(|chain| (Parallelism::Pipeline, chain.len()));
        let mut counts = BTreeMap::<_, usize>::new();
        for key in groups.into_iter().map(|(kind, size, _)| (kind, size)).chain(pipelines) {
            *counts.entry(key).or_default() += 1;
        }
        counts.into_iter().map(|((kind, size), groups)| Self { kind, groups, size }).collect()
    }
}
