//! The memory at one moment, by part and by holder.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpuscope_stats::memory::{Failure, Holder, MemoryAccount, Origin, Part};
use gpuscope_stats::readable::binary_size;
use serde::Serialize;

use super::finding::AllocationSite;

const MAX_HOLDERS: usize = 20;

/// What one part holds.
#[derive(Clone, Debug, Serialize)]
pub struct PartBytes {
    /// An id such as `optimizer_state`. All libraries share the id `library`.
    pub part: &'static str,
    pub name: &'static str,
    pub bytes: i64,
    /// The most that the part holds at any moment. Only blocks and allocations have it.
    pub max_bytes: Option<i64>,
}

/// What one line holds of one part, in all the layers of one module.
#[derive(Clone, Debug, Serialize)]
pub struct HolderBytes {
    pub part: &'static str,
    pub name: &'static str,
    pub bytes: i64,
    pub blocks: usize,
    #[serde(flatten)]
    pub place: AllocationSite,
}

impl HolderBytes {
    /// Whether it is one of NVIDIA's libraries, which the line only happened to call first.
    pub fn is_library(&self) -> bool {
        self.part == Part::Library(self.name).names().0
    }
}

/// The memory of one process on one GPU at one moment.
#[derive(Clone, Debug, Serialize)]
pub struct MemoryBreakdown {
    pub time_ns: i64,
    pub step: Option<usize>,
    pub allocated_bytes: i64,
    pub reserved_bytes: i64,
    /// These two need NVML's samples.
    pub in_use_bytes: Option<i64>,
    pub other_processes_bytes: Option<i64>,
    pub free_bytes: Option<i64>,
    /// The parts add up to what is in use. The largest comes first.
    pub parts: Vec<PartBytes>,
    /// The largest holders that have an origin.
    pub holders: Vec<HolderBytes>,
}

impl MemoryBreakdown {
    /// Describes any position of an account.
    pub fn at(account: &MemoryAccount, position: usize) -> Self {
        Self::new(account, position, &account.highest_of_parts())
    }

    /// `highest` has the most that each part ever holds.
    pub(super) fn new(account: &MemoryAccount, position: usize, highest: &BTreeMap<Part, i64>) -> Self {
        let (now, holders) = (account.use_at(position), account.holders_at(position));
        let mut sums = BTreeMap::from_iter(highest.iter().filter(|(_, bytes)| **bytes > 0).map(|(part, _)| (*part, 0)));
        holders.iter().for_each(|holder| *sums.entry(holder.part).or_default() += holder.bytes);
        let mut parts = Vec::from_iter(sums.into_iter().map(|(part, bytes)| {
            let max_bytes = highest.get(&part).filter(|_| part != Part::Profiler).copied();
            PartBytes { part: part.names().0, name: part.label(), bytes, max_bytes }
        }));
        parts.sort_by_key(|part| Reverse((part.bytes, part.max_bytes)));
        Self {
            time_ns: now.time,
            step: account.step_at(position),
            allocated_bytes: now.allocated,
            reserved_bytes: now.reserved,
            in_use_bytes: now.in_use,
            other_processes_bytes: now.other_processes,
            free_bytes: now.free,
            parts,
            holders: merge(&holders),
        }
    }

    /// Returns the moment as in `in step 5, at 12.1 s`.
    pub fn when(&self) -> String {
        let time = gpuscope_stats::readable::time(self.time_ns as f64);
        self.step.map_or_else(|| format!("at {time}"), |step| format!("in step {step}, at {time}"))
    }
}

/// Merges the holders of one part, line and kind of layer. They keep what their origins have in common.
fn merge(holders: &[Holder]) -> Vec<HolderBytes> {
    let mut merged = BTreeMap::<_, (Origin, i64, usize)>::new();
    for (holder, origin) in holders.iter().filter_map(|holder| Some((holder, holder.origin?))) {
        let key = (holder.part, origin.code(), origin.layer());
        let (shared, bytes, blocks) = merged.entry(key).or_insert_with(|| (origin.clone(), 0, 0));
        (*shared, *bytes, *blocks) = (shared.shared_with(origin), *bytes + holder.bytes, *blocks + holder.count);
    }
    let mut merged = Vec::from_iter(merged);
    merged.sort_by_key(|(_, (_, bytes, _))| Reverse(*bytes));
    let largest = merged.into_iter().take(MAX_HOLDERS).map(|((part, ..), (origin, bytes, blocks))| HolderBytes {
        part: part.names().0,
        name: part.label(),
        bytes,
        blocks,
        place: AllocationSite::of(&origin),
    });
    largest.collect()
}

/// The last request for memory that failed, with the memory at that moment.
#[derive(Clone, Debug, Serialize)]
pub struct OutOfMemory {
    pub requested_bytes: i64,
    /// Whether the program went on after it.
    pub recovered: bool,
    #[serde(flatten)]
    pub place: AllocationSite,
    #[serde(flatten)]
    pub moment: MemoryBreakdown,
}

impl OutOfMemory {
    pub(super) fn new(account: &MemoryAccount, failure: &Failure, highest: &BTreeMap<Part, i64>) -> Self {
        let moment = MemoryBreakdown::new(account, failure.request.made, highest);
        Self {
            requested_bytes: failure.request.bytes,
            recovered: account.recovers_from(failure),
            place: AllocationSite::of(account.origin(&failure.request)),
            moment: MemoryBreakdown { free_bytes: failure.free.or(moment.free_bytes), ..moment },
        }
    }

    /// Says what was asked for, by whom, and what was free.
    pub fn describe(&self) -> String {
        let MemoryBreakdown { allocated_bytes, reserved_bytes, free_bytes, .. } = self.moment;
        let on_gpu = free_bytes.map(|free| format!(" The GPU had {} free.", binary_size(free)));
        let cached = Some(reserved_bytes - allocated_bytes).filter(|cached| *cached > 0);
        let cached = cached.map(|cached| format!(" The allocator had {} that it could not use.", binary_size(cached)));
        let [on_gpu, cached] = [on_gpu, cached].map(Option::unwrap_or_default);
        format!(
            "The request was for {}, from {}.{on_gpu}{cached}",
            binary_size(self.requested_bytes),
            self.place.describe()
        )
    }
}
