//! Finds the communication that blocks the ranks even without a straggler, and gives the fix for its kind.

use std::collections::BTreeMap;

use gpuscope_stats::readable::{factor, time};
use serde::Serialize;

use super::mean_steps::{GroupUse, MeanSteps};
use super::parallelism::Parallelism;
use super::replay::{Replay, ReplayEdit, speedup_of};
use crate::estimates::speedup;

/// A smaller gain is not reported.
const MIN_SPEEDUP: f64 = 1.1;

/// The kinds of communication that have different fixes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CommunicationKind {
    Gloo,
    Data,
    ShardedData,
    Tensor,
    Pipeline,
    Expert,
    Other,
}

impl CommunicationKind {
    fn of(parallelism: Option<Parallelism>, used: &GroupUse) -> Self {
        match parallelism {
            _ if used.of_gloo > used.calls / 2.0 => Self::Gloo,
            Some(Parallelism::Data) if used.all_gathers >= 0.5 * used.reductions.max(1.0) => Self::ShardedData,
            Some(Parallelism::Data) => Self::Data,
            Some(Parallelism::Tensor) => Self::Tensor,
            Some(Parallelism::Pipeline) => Self::Pipeline,
            Some(Parallelism::Expert) => Self::Expert,
            None => Self::Other,
        }
    }

    /// Returns its name in a sentence, and its fix.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Gloo => (
                "Communication through gloo",
                "Use the NCCL backend for tensors on GPUs. gloo copies them to the host and sends them from there.",
            ),
            Self::Data => (
                "The all-reduce of gradients",
                "Let it start during the backward pass: give DDP smaller buckets (bucket_cap_mb), and \
                 gradient_as_bucket_view=True. Send less with bf16_compress_hook, or less often with no_sync() while \
                 gradients accumulate.",
            ),
            Self::ShardedData => (
                "The gathering and reducing of sharded parameters",
                "Shard layer by layer, and prefetch further: set_modules_to_forward_prefetch and \
                 set_modules_to_backward_prefetch in FSDP2, or forward_prefetch and BACKWARD_PRE in FSDP1. If memory \
                 allows, set reshard_after_forward=False, or shard only within a node.",
            ),
            Self::Tensor => (
                "Tensor-parallel communication",
                "Keep each group within one NVLink domain, or make the groups smaller. Overlap it with the matrix \
                 products, through PyTorch's async tensor parallelism or Megatron's --tp-comm-overlap.",
            ),
            Self::Pipeline => (
                "Sending between stages",
                "Post receives early and send asynchronously, as Megatron's overlap_p2p_comm does. Put neighbouring \
                 stages on fast links.",
            ),
            Self::Expert => (
                "The all-to-all between experts",
                "Overlap it with a shared expert or another microbatch, send tokens in fp8, or keep each group within \
                 one NVLink domain.",
            ),
            Self::Other => (
                "Communication",
                "Start each collective as soon as its data is ready, on its own stream, and wait for it late.",
            ),
        }
    }
}

/// The communication of one kind that nothing overlaps. Times are for one step, and are means over the ranks.
#[derive(Clone, Debug, Serialize)]
pub struct ExposedCommunication {
    pub kind: CommunicationKind,
    /// The time for which it blocks a rank, waiting included.
    pub exposed_ns: i64,
    /// The most that its fix gains, once the stragglers are fixed.
    pub speedup: f64,
    pub message: String,
    pub fix: &'static str,
}

impl ExposedCommunication {
    /// Returns the kinds that are worth fixing, with the largest gain first. `balanced` is the edit that fixes the stragglers.
    pub(super) fn all(
        pace: &MeanSteps,
        kinds: &[Option<Parallelism>],
        replay: &Replay,
        balanced: &ReplayEdit,
    ) -> Vec<Self> {
        let mut groups = BTreeMap::<u32, CommunicationKind>::new();
        for (group, used) in pace.ranks.iter().flat_map(|rank| &rank.groups) {
            groups.entry(*group).or_insert_with(|| CommunicationKind::of(kinds[*group as usize], used));
        }
        let mut edits = BTreeMap::<CommunicationKind, ReplayEdit>::new();
        for (group, kind) in groups {
            edits.entry(kind).or_insert_with(|| balanced.clone()).free_groups.insert(group);
        }
        let step = pace.mean(|rank| rank.step);
        let before = if balanced.work.is_empty() { &replay.unedited } else { &replay.run(balanced) };
        let balanced_step = step / speedup_of(&replay.unedited, before, |_| true);
        let found = edits.into_iter().filter_map(|(kind, edit)| {
            let exposed = pace.mean(|rank| {
                rank.groups.iter().filter(|(group, _)| edit.free_groups.contains(group)).map(|(_, used)| used.exposed).sum()
            });
            if speedup(balanced_step, balanced_step - exposed) < MIN_SPEEDUP {
                return None;
            }
            let mut saved = balanced_step * (1.0 - 1.0 / speedup_of(before, &replay.run(&edit), |_| true));
            // Overlap hides no more than there is compute, while another backend makes the transfer itself shorter.
            if kind != CommunicationKind::Gloo {
                saved = saved.min(pace.mean(|rank| rank.work.busy));
            }
            let (speedup, (subject, fix), unit) = (speedup(balanced_step, balanced_step - saved), kind.words(), pace.unit());
            let condition = if balanced.work.is_empty() { "" } else { " Once no rank is late," };
            let without = if condition.is_empty() { " Hiding" } else { " hiding" };
            let message = format!(
                "{subject} blocks a rank for {} in {unit}, waiting included.{condition}{without} the time in which it moves data would make \
                 {unit} up to {} faster.",
                time(exposed),
                factor(speedup)
            );
            (speedup >= MIN_SPEEDUP).then_some(Self { kind, exposed_ns: exposed as i64, speedup, message, fix })
        });
        let mut found = Vec::from_iter(found);
        found.sort_by(|a, b| b.speedup.total_cmp(&a.speedup));
        found
    }
}
