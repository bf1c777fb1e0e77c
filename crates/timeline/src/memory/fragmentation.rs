//! The rule `memory-fragmentation`.

use gpuscope_stats::memory::{MemoryAccount, Part, Source};
use gpuscope_stats::readable::binary_size;

use super::finding::{AllocationSite, MemoryFinding, MemoryRule};

pub static RULE: MemoryRule = MemoryRule {
    id: "memory-fragmentation",
    title: "PyTorch has free memory, in pieces that do not fit its requests",
    help: &[
        "Either the program ran out of memory while the allocator had more free than was asked for, or the allocator \
         reserved a third more than it ever had allocated, and 1 GiB or more. The pools of CUDA graphs are left out.",
        "It saves that free memory.",
    ],
};

pub(super) const FIX: &str =
    "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or pad the tensors to a few fixed sizes.";
const MIN_WASTED_BYTES: i64 = 1 << 30;

pub(super) fn check(account: &MemoryAccount) -> Option<MemoryFinding> {
    let has = |source| account.allocations.iter().any(|allocation| allocation.source == source);
    (has(Source::Block) && !has(Source::ExpandableSegment)).then_some(())?;
    let bytes_of = |parts: &[Part], position| -> i64 {
        let holders = account.holders_at(position);
        holders.iter().filter(|holder| parts.contains(&holder.part)).map(|holder| holder.bytes).sum()
    };
    let at_failure =
        account.out_of_memory().filter(|failure| failure.request.source == Source::Block).and_then(|failure| {
            let free = bytes_of(&[Part::Cache, Part::Fragmentation], failure.request.made);
            let [size, requested] = [free, failure.request.bytes].map(binary_size);
            let message =
                format!("PyTorch had {size} free when it could not give {requested}, but no piece was large enough.");
            (free >= failure.request.bytes).then_some((free, message))
        });
    let over_the_run = || {
        // Without its segments, what a trace shows as reserved may stem from a higher peak before it began.
        has(Source::Segment).then_some(())?;
        let position = account.highest(|position| account.levels[position].reserved);
        let (reserved, allocated) = (account.levels[position].reserved, account.levels[account.peak()].allocated);
        let has_grown =
            account.allocations.iter().any(|made| made.made == position && account.levels[position].time > 0);
        let wasted = reserved - allocated - bytes_of(&[Part::GraphPools], position);
        let [size, needed] = [reserved, allocated].map(binary_size);
        let message =
            format!("PyTorch reserved {size} for at most {needed} of tensors, as what it had cached did not fit.");
        (has_grown && wasted >= MIN_WASTED_BYTES && 4 * wasted >= reserved).then_some((wasted, message))
    };
    let (saved_bytes, message) = at_failure.or_else(over_the_run)?;
    Some(MemoryFinding { rule: RULE.id, saved_bytes, message, fix: FIX.to_owned(), place: AllocationSite::default() })
}
