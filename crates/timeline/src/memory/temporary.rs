//! The rule `memory-temporary`.

use gpuscope_stats::memory::{Allocation, MemoryAccount, Part};
use gpuscope_stats::readable::binary_size;

use super::finding::{AllocationSite, MemoryFinding, MemoryRule};

pub static RULE: MemoryRule = MemoryRule {
    id: "memory-temporary",
    title: "A single temporary sets the peak",
    help: &[
        "One short-lived block is at least a quarter of the peak, and without it the peak would be lower by 15% and by 512 \
         MiB or more. Memory that `memory-growth` finds is left out of both peaks.",
        "It saves the difference between the two peaks.",
    ],
};

const MIN_SAVED_BYTES: i64 = 512 << 20;
const MIN_SAVED_SHARE: f64 = 0.15;

/// Takes some allocations out of the allocated bytes at each position.
fn remove<'a>(levels: &mut [i64], allocations: impl Iterator<Item = &'a Allocation>) {
    let mut changes = vec![0; levels.len() + 1];
    for allocation in allocations.filter(|allocation| allocation.is_allocated()) {
        changes[allocation.made] += allocation.bytes;
        changes[allocation.released.min(levels.len())] -= allocation.bytes;
    }
    levels.iter_mut().zip(changes).fold(0, |removed, (level, change)| {
        *level -= removed + change;
        removed + change
    });
}

/// `gathered` are the allocations of the lines that grow.
pub(super) fn check(account: &MemoryAccount, gathered: &[&Allocation]) -> Option<MemoryFinding> {
    let is_temporary = |made: &&Allocation| {
        made.is_allocated() && matches!(made.part, Part::Temporaries | Part::Allocations) && !made.is_lasting
    };
    let mut levels = Vec::from_iter(account.levels.iter().map(|level| level.allocated));
    remove(&mut levels, gathered.iter().copied());
    let position = account.highest(|position| levels[position]);
    let (peak, temporaries) = (levels[position], || account.allocations.iter().filter(is_temporary));
    let largest = temporaries().filter(|made| made.is_held_at(position)).max_by_key(|made| made.bytes)?;
    (4 * largest.bytes >= peak).then_some(())?;

    let origin = account.origin(largest);
    let is_same = |made: &&Allocation| {
        let other = account.origin(made);
        2 * made.bytes >= largest.bytes && other.code() == origin.code()
    };
    remove(&mut levels, temporaries().filter(is_same));
    let lower = levels[account.highest(|position| levels[position])];
    let saved_bytes = peak - lower;
    (saved_bytes >= MIN_SAVED_BYTES && saved_bytes as f64 >= MIN_SAVED_SHARE * peak as f64).then_some(())?;

    let place = AllocationSite::of(origin);
    let step = account.step_at(largest.made).map(|step| format!(" in step {step}")).unwrap_or_default();
    let condition = if gathered.is_empty() { "" } else { " once the growth is fixed" };
    let [size, lower] = [largest.bytes, lower].map(binary_size);
    Some(MemoryFinding {
        rule: RULE.id,
        saved_bytes,
        message: format!(
            "A temporary of {size} from {}{step} sets the peak{condition}. Without that line's temporaries, the peak would \
             be {lower}.",
            place.describe()
        ),
        fix: "Compute it in chunks, in place or in a smaller dtype, or fuse it with the operator that reads it."
            .to_owned(),
        place,
    })
}
