//! Tracks which groups of launches are wanted, and which have been measured or have failed.

use gpuscope_cubin::{KernelNames, is_collective};
use gpuscope_model::durations_differ;
use gpuscope_record::{RecentWork, lock};
use gpuscope_select::{FilterInput, LaunchFilter, Selector};
use gpuscope_wire::rotation::{LaunchSignature, NameHash};
use rustc_hash::FxHashMap;

use super::launch_groups::{Eligibility, LaunchGroup, LaunchGroups};
use super::windows;
use super::windows::PlannedWindow;

/// The number of failures after which a group is given up. After the first, it is tried again in a window of its own.
const MAX_FAILURES: u32 = 2;

#[derive(Clone, Copy, Default)]
struct Outcome {
    duration: i64,
    failures: u32,
    is_measured: bool,
}

/// The eligibility of each kernel, and the outcome of each group so far.
pub struct GroupOutcomes {
    /// The filter on kernel names. Other filters do not apply here.
    selector: Selector,
    eligibilities: FxHashMap<NameHash, Eligibility>,
    /// The outcomes of all processes together, so that the ranks of a job share the work.
    outcomes: FxHashMap<LaunchSignature, Vec<Outcome>>,
    /// The number of groups that may still be measured.
    remaining: u64,
}

impl GroupOutcomes {
    pub fn new(LaunchFilter { name, name_base, count, .. }: LaunchFilter) -> Self {
        let selector = Selector::new(LaunchFilter { name, name_base, ..LaunchFilter::default() });
        Self {
            selector,
            eligibilities: FxHashMap::default(),
            outcomes: FxHashMap::default(),
            remaining: count.unwrap_or(u64::MAX),
        }
    }

    pub fn is_full(&self) -> bool {
        self.remaining == 0
    }

    pub fn eligibility(&mut self, name: NameHash, recent_work: &std::sync::Mutex<RecentWork>) -> Eligibility {
        *self.eligibilities.entry(name).or_insert_with(|| {
            let mangled = &lock(recent_work).symbol(name).to_owned();
            let KernelNames { short, demangled, .. } = &KernelNames::from_symbol(mangled);
            match self.selector.matches_without_counting(&FilterInput {
                function: short,
                demangled,
                mangled,
                ..FilterInput::default()
            }) {
                _ if is_collective(mangled) => Eligibility::Excluded,
                true => Eligibility::Wanted,
                false => Eligibility::Unwanted,
            }
        })
    }

    fn outcome(&self, group: &LaunchGroup) -> Outcome {
        let mut known = self.outcomes.get(&group.signature).into_iter().flatten();
        known.find(|outcome| !durations_differ(outcome.duration, group.duration)).copied().unwrap_or_default()
    }

    pub fn is_measured(&self, group: &LaunchGroup) -> bool {
        self.outcome(group).is_measured
    }

    pub fn note(&mut self, group: &LaunchGroup, is_measured: bool) {
        let failures = self.outcome(group).failures + u32::from(!is_measured);
        let known = self.outcomes.entry(group.signature).or_default();
        known.retain(|outcome| durations_differ(outcome.duration, group.duration));
        known.push(Outcome { duration: group.duration, failures, is_measured });
        self.remaining = self.remaining.saturating_sub(is_measured.into());
    }

    /// Plans windows for those of the groups that are still to be measured.
    pub fn plan(&self, grouping: &LaunchGroups, groups: &[usize]) -> Vec<PlannedWindow> {
        let outcome = |group: &usize| self.outcome(&grouping.groups[*group]);
        let is_open = |group: &usize| !outcome(group).is_measured && outcome(group).failures < MAX_FAILURES;
        let open = Vec::from_iter(
            groups.iter().copied().filter(is_open).take(self.remaining.try_into().unwrap_or(usize::MAX)),
        );
        windows::plan(
            grouping,
            &open,
            &Vec::from_iter(open.iter().copied().filter(|group| outcome(group).failures > 0)),
        )
    }
}
