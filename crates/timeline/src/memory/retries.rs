//! The rule `memory-retries`.

use gpuscope_stats::memory::{Allocation, MemoryAccount, Source};
use gpuscope_stats::readable::{binary_size, count, time};

use super::finding::{AllocationSite, MemoryFinding, MemoryRule};
use super::fragmentation;

pub static RULE: MemoryRule = MemoryRule {
    id: "memory-retries",
    title: "PyTorch's allocator stalls steps to empty its cache",
    help: &[
        "The driver refused a segment, so the allocator waited for the GPU, gave its cache back and asked again. This \
         happened at least twice.",
        "It saves the most memory that lay unused in the cache at such a moment, and the time of the stalls.",
    ],
};

const MIN_RETRIES: usize = 2;

/// A request that the allocator met only after it had emptied its cache.
struct Retry<'a> {
    block: &'a Allocation,
    stall: i64,
    cached: i64,
}

pub(super) fn check(account: &MemoryAccount) -> Option<MemoryFinding> {
    let mut retries = Vec::<Retry>::new();
    let mut met_until = 0;
    for (index, failure) in account.failures.iter().enumerate() {
        let position = failure.request.made;
        if !failure.request.source.is_segment() || position < met_until || !account.is_selected(position) {
            continue;
        }
        let Some(block) = account.made_after(position).iter().find(|made| made.source == Source::Block) else { break };
        met_until = block.made;
        let mut meanwhile = account.failures[index..].iter().take_while(|later| later.request.made < block.made);
        if !meanwhile.any(|later| later.request.source == Source::Block) {
            let (level, stall) =
                (account.levels[position], account.levels[block.made].time.saturating_sub(failure.called));
            retries.push(Retry { block, stall, cached: level.reserved - level.allocated });
        }
    }
    let longest = retries.iter().max_by_key(|retry| retry.stall).filter(|_| retries.len() >= MIN_RETRIES)?;
    let place = AllocationSite::of(account.origin(longest.block));
    let expands = account.allocations.iter().any(|allocation| allocation.source == Source::ExpandableSegment);
    let smaller = "lower the peak, with a smaller batch or with activation checkpointing.";
    Some(MemoryFinding {
        rule: RULE.id,
        saved_bytes: retries.iter().map(|retry| retry.cached).max()?,
        message: format!(
            "The GPU was full {} times, and PyTorch stalled for {} in all to empty its cache and try again. The longest \
             stall was for {} from {}.",
            count(retries.len() as f64),
            time(retries.iter().map(|retry| retry.stall as f64).sum()),
            binary_size(longest.block.bytes),
            place.describe()
        ),
        fix: if expands {
            format!("Keep to one stream, or {smaller}")
        } else {
            format!("{} Else {smaller}", fragmentation::FIX)
        },
        place,
    })
}
