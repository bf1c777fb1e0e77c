//! The rule `memory-growth`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpuscope_stats::memory::{Allocation, MemoryAccount, MemoryStep, Part};
use gpuscope_stats::readable::{binary_size, count};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::finding::{AllocationSite, MemoryFinding, MemoryRule};

pub static RULE: MemoryRule = MemoryRule {
    id: "memory-growth",
    title: "Memory grows with each step",
    help: &[
        "What one line holds at the end of a step rises through every quarter of the loop, by 16 KiB a step or more, and \
         so does all memory together. A list of bounded length, a cache that fills and a history that is cleared after \
         each epoch do not count.",
        "It saves what the line has gathered by the end of the run.",
    ],
};

const MIN_BYTES_PER_STEP: i64 = 16 << 10;
/// The first step makes what the loop keeps, such as the optimizer's state, and is left out.
const WARM_UP_STEPS: usize = 1;
const MIN_STEPS: usize = 3;
/// Blocks that get larger without getting more must do so for this many steps, as the sizes of batches vary by chance.
const MIN_STEPS_OF_RESIZING: usize = 8;
const MAX_LINES: usize = 64;
const MAX_FINDINGS: usize = 3;

/// The memory that one line adds in each step.
#[derive(Clone, Debug, Serialize)]
pub struct Growth {
    pub bytes_per_step: i64,
    /// What the line holds after its last allocation.
    pub bytes: i64,
    /// After how many more steps all growth together fills the GPU. It is `None` if the GPU's size is not known.
    pub steps_until_full: Option<i64>,
    #[serde(flatten)]
    pub place: AllocationSite,
    /// Whether the number of blocks grows, and not only their size.
    #[serde(skip)]
    adds_blocks: bool,
    #[serde(skip)]
    part: Part,
}

/// The bytes and the number of some allocations at the start and at the end of each step.
fn at_boundaries(allocations: &[&Allocation], steps: &[MemoryStep]) -> Vec<[(i64, i64); 2]> {
    let boundaries = Vec::from_iter(steps.iter().flat_map(|step| [step.positions.start, step.positions.end]));
    let mut changes = vec![(0, 0); boundaries.len() + 1];
    for allocation in allocations {
        for (position, sign) in [(allocation.made, 1), (allocation.released, -1)] {
            let change = &mut changes[boundaries.partition_point(|boundary| *boundary <= position)];
            *change = (change.0 + sign * allocation.bytes, change.1 + sign);
        }
    }
    let sums = changes.iter().scan((0, 0), |sum, change| {
        *sum = (sum.0 + change.0, sum.1 + change.1);
        Some(*sum)
    });
    Vec::from_iter(sums).chunks_exact(2).map(|pair| [pair[0], pair[1]]).collect()
}

/// Whether both the least and the most of the values rise from each quarter to the next.
fn keeps_rising(values: &[i64]) -> bool {
    let parts = values.len().min(4);
    let extremes = Vec::from_iter((0..parts).map(|part| {
        let quarter = &values[part * values.len() / parts..(part + 1) * values.len() / parts];
        (quarter.iter().min(), quarter.iter().max())
    }));
    extremes.windows(2).all(|pair| pair[0].0 < pair[1].0 && pair[0].1 < pair[1].1)
}

/// Whether some of the allocations, which are in the order of their making, are held at every moment of the steps.
fn is_never_empty(allocations: &[&Allocation], steps: &[MemoryStep]) -> bool {
    let covered = allocations.iter().try_fold(steps[0].positions.end, |until, allocation| {
        (allocation.made <= until).then(|| until.max(allocation.released)).ok_or(until)
    });
    covered.unwrap_or_else(|until| until) >= steps[steps.len() - 1].positions.end
}

/// The growth of the allocations of one line, if they grow.
fn of_line(account: &MemoryAccount, allocations: &[&Allocation], steps: &[MemoryStep]) -> Option<Growth> {
    let levels = at_boundaries(allocations, steps);
    let (bytes, blocks): (Vec<i64>, Vec<i64>) = levels.iter().map(|[_, end]| *end).unzip();
    let adds_blocks = keeps_rising(&blocks);
    let is_resized = steps.len() >= MIN_STEPS_OF_RESIZING && bytes.is_sorted() && is_never_empty(allocations, steps);
    let mut rises = Vec::from_iter(levels.iter().map(|[start, end]| end.0 - start.0));
    rises.sort_unstable();
    // A step that the recording cuts off would lower the mean, and a leak in every tenth step has a median of zero.
    let is_regular = rises[rises.len() / 4] > 0;
    let bytes_per_step =
        if is_regular { rises[rises.len() / 2] } else { rises.iter().sum::<i64>() / rises.len() as i64 };
    (bytes_per_step >= MIN_BYTES_PER_STEP && keeps_rising(&bytes) && (adds_blocks || is_resized)).then_some(())?;

    let last = allocations.last()?.made;
    let held = || allocations.iter().filter(|allocation| allocation.is_held_at(last));
    let mut origins = BTreeMap::<_, i64>::new();
    held().for_each(|block| *origins.entry((account.origin(block), block.part)).or_default() += block.bytes);
    let (&(origin, part), _) = origins.iter().max_by_key(|(_, bytes)| **bytes)?;
    let layer = origin.layer().filter(|path| !path.is_empty()).map(|path| path.to_string());
    let place = AllocationSite { module: layer, ..AllocationSite::of(origin) };
    let bytes = held().map(|allocation| allocation.bytes).sum();
    Some(Growth { bytes_per_step, bytes, steps_until_full: None, place, adds_blocks, part })
}

/// Returns the lines that grow, the fastest first, and the allocations that they gather.
pub(super) fn find(account: &MemoryAccount) -> (Vec<Growth>, Vec<&Allocation>) {
    let steps = account.steps.get(WARM_UP_STEPS..).filter(|steps| steps.len() >= MIN_STEPS);
    let Some(steps @ [first, .., last]) = steps else { return Default::default() };
    let before = |position: usize| account.levels[position.saturating_sub(1)];
    let total = |step: &MemoryStep| {
        let level = before(step.positions.end);
        level.allocated + level.held - level.reserved
    };
    if total(last) <= total(first) {
        return Default::default();
    }

    let mut of_origins = FxHashMap::<u32, Vec<&Allocation>>::default();
    let counted = account.allocations.iter().filter(|made| !made.source.is_reserve() && made.part != Part::Profiler);
    counted.for_each(|allocation| of_origins.entry(allocation.origin).or_default().push(allocation));
    let mut lines = BTreeMap::<_, Vec<&Allocation>>::new();
    for allocations in of_origins.into_values() {
        lines.entry(account.origin(allocations[0]).code()).or_default().extend(allocations);
    }
    let ends = [first.clone(), last.clone()];
    let gain = |allocations: &[&Allocation]| match at_boundaries(allocations, &ends)[..] {
        [[_, (early, _)], [_, (late, _)]] => late - early,
        _ => 0,
    };
    let mut candidates = Vec::from_iter(lines.into_values().map(|line| (gain(&line), line)).filter(|line| line.0 > 0));
    candidates.sort_by_key(|(gain, _)| Reverse(*gain));
    // Memory that one line takes over from another is no growth.
    let total_gain = total(last) - total(first);
    let (mut growth, mut gathered) = (Vec::new(), Vec::new());
    for (_, mut line) in candidates.into_iter().filter(|(gain, _)| *gain <= 4 * total_gain).take(MAX_LINES) {
        line.sort_unstable_by_key(|allocation| allocation.made);
        if let Some(found) = of_line(account, &line, steps) {
            growth.push(found);
            gathered.extend(line.into_iter().filter(|allocation| allocation.is_lasting));
        }
    }
    growth.sort_by_key(|growth| Reverse(growth.bytes_per_step));

    let latest =
        gathered.iter().map(|allocation| allocation.made).max().unwrap_or(last.positions.end.saturating_sub(1));
    let highest = last.positions.clone().map(|position| account.levels[position].allocated).max();
    let within_step = highest.map_or(0, |highest| (highest - before(last.positions.end).allocated).max(0));
    let fatal = account.fatal_failure();
    let now = account.use_at(fatal.map_or(latest, |failure| failure.request.made));
    let room = fatal
        .and_then(|failure| failure.free)
        .or(now.free)
        .map(|free| (free + now.reserved - now.allocated - within_step).max(0));
    let per_step: i64 = growth.iter().map(|growth| growth.bytes_per_step).sum();
    growth.iter_mut().for_each(|line| line.steps_until_full = room.map(|room| room / per_step));
    (growth, gathered)
}

/// The findings for the lines that grow fastest.
pub(super) fn findings(growth: &[Growth]) -> impl Iterator<Item = MemoryFinding> {
    let total: i64 = growth.iter().map(|line| line.bytes_per_step).sum();
    let notable = growth.iter().filter(move |line| 10 * line.bytes_per_step >= growth[0].bytes_per_step);
    notable.take(MAX_FINDINGS).map(move |line| {
        let [per_step, held, all] = [line.bytes_per_step, line.bytes, total].map(binary_size);
        let rate = if all == per_step { "At this rate".to_owned() } else { format!("At {all} a step in all,") };
        let outlook = match line.steps_until_full {
            Some(0) => " That leaves no room for another step.".to_owned(),
            Some(steps) => format!(" {rate} the GPU is full in {} more steps.", count(steps as f64)),
            None => String::new(),
        };
        let fix = match line.part {
            Part::Allocations | Part::Library(_) => "Release it in each step, or allocate it once and reuse it.",
            _ if !line.adds_blocks => "Its tensors get larger with each step. Bound their length.",
            _ if line.place.module.is_some() || growth.len() > MAX_FINDINGS => {
                "Something keeps the model's outputs from each step, perhaps with their autograd graph. Keep loss.item() or \
                 tensor.detach().cpu() in their place, and run evaluation under torch.no_grad()."
            }
            _ => "Something keeps this tensor from each step. Drop it, or keep tensor.cpu() or tensor.item() in its place.",
        };
        MemoryFinding {
            rule: RULE.id,
            saved_bytes: line.bytes,
            message: format!("Each step keeps {per_step} more from {}, which holds {held} by the end.{outlook}", line.place.describe()),
            fix: fix.to_owned(),
            place: line.place.clone(),
        }
    })
}
