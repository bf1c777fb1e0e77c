//! Decides when `kernels --replay-mode rotate` asks for a plan. The launcher would be too late: a short loop is queued
//! whole before its first kernel has ended.
//!
//! Unlike the detector of steady loops, this counts only launches that pass the filters, tells launch shapes apart, and
//! does not wait for start-up to end.

use std::hash::BuildHasher;
use std::ops::RangeInclusive;

use gpuscope_cuda::{DriverCall, Operation};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::active_plan::signature_of;
use crate::counters::{SharedState, launcher};

/// A kernel causes a checkpoint after this many launches, and again each time that its count has grown fourfold.
const FIRST_COUNT: u32 = 12;
/// A checkpoint costs more, the more launches there have been. So checkpoints are at least `1 / SPACING` of all
/// launches apart, up to `MAX_SPACING`.
const SPACING: u64 = 32;
const MAX_SPACING: u64 = 4096;
/// The size limit of each table. Dropping entries only delays a checkpoint.
const MAX_ENTRIES: usize = 1 << 16;

/// Counts the launches of each kernel and graph, to decide when to make a checkpoint.
#[derive(Default)]
pub struct CheckpointTrigger {
    counts: FxHashMap<u64, u32>,
    launches: u64,
    last_checkpoint: u64,
    is_due: bool,
    out_of_scope: Vec<RangeInclusive<u32>>,
    was_out_of_scope: bool,
    /// The launcher's cached answer to whether each set of open ranges passes the filters.
    filter_results: FxHashMap<u64, bool>,
}

impl CheckpointTrigger {
    /// Counts a launch, and returns whether it is time for a checkpoint.
    pub fn note(&mut self, shared: &SharedState, call: &DriverCall, operation: &Operation) -> bool {
        let key = match operation {
            Operation::Launch(launch, Some(name)) => FxBuildHasher.hash_one(signature_of(launch, name.to_bytes())),
            Operation::LaunchGraph(exec, _) => FxBuildHasher.hash_one(exec),
            _ => return false,
        };
        let (is_out, correlation) = (!self.is_in_scope(shared) || !shared.steady.state().is_steady, call.correlation());
        match (std::mem::replace(&mut self.was_out_of_scope, is_out), self.out_of_scope.last_mut()) {
            _ if !is_out => return self.count(key),
            (true, Some(last)) => *last = *last.start()..=correlation,
            _ => self.out_of_scope.push(correlation..=correlation),
        }
        if self.out_of_scope.len() > MAX_ENTRIES {
            self.out_of_scope.drain(..MAX_ENTRIES / 2);
        }
        false
    }

    fn count(&mut self, key: u64) -> bool {
        if self.counts.len() == MAX_ENTRIES {
            self.counts.clear();
        }
        let count = self.counts.entry(key).or_default();
        *count = count.saturating_add(1);
        let multiple = *count / FIRST_COUNT;
        self.is_due |=
            count.is_multiple_of(FIRST_COUNT) && multiple.is_power_of_two() && multiple.ilog2().is_multiple_of(2);
        self.launches += 1;
        let is_time = self.is_due && self.launches - self.last_checkpoint > MAX_SPACING.min(self.launches / SPACING);
        if is_time {
            (self.is_due, self.last_checkpoint) = (false, self.launches);
        }
        is_time
    }

    /// Whether a launch from this thread passes the filters on ranges.
    pub fn is_in_scope(&mut self, shared: &SharedState) -> bool {
        if !shared.is_selecting() || !shared.settings.has_range_filters {
            return shared.is_selecting();
        }
        if self.filter_results.len() == MAX_ENTRIES {
            self.filter_results.clear();
        }
        let ranges = shared.range_tracker.open_ranges();
        let outline = Vec::from_iter(ranges.iter().map(|range| (&range.domain, &range.name, range.id.is_some())));
        let key = FxBuildHasher.hash_one(outline);
        *self.filter_results.entry(key).or_insert_with(|| launcher::match_ranges(shared.connection, ranges))
    }

    pub fn take_out_of_scope(&mut self) -> Vec<RangeInclusive<u32>> {
        std::mem::take(&mut self.out_of_scope)
    }

    /// Resets the counts, because after a pause the launcher looks only at later launches.
    pub fn reset(&mut self) {
        *self = Self { filter_results: std::mem::take(&mut self.filter_results), ..Self::default() };
    }
}
