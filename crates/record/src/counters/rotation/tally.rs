//! Which groups of launches are wanted, and what has become of them.

use gpuscope_cubin::{KernelNames, is_collective};
use gpuscope_model::is_other_work;
use gpuscope_select::{Candidate, Filter, Selector};
use gpuscope_wire::rotation::{LaunchSignature, NameHash};
use rustc_hash::FxHashMap;

use super::observations::Observations;
use super::survey::{Group, Standing, Survey};
use super::windows::{self, Planned};

/// A group that has failed once is tried again alone.
const MOST_FAILURES: u32 = 2;

#[derive(Clone, Copy, Default)]
struct Outcome {
    duration: i64,
    failures: u32,
    is_measured: bool,
}

pub struct Tally {
    /// Only the name counts here.
    selector: Selector,
    standings: FxHashMap<NameHash, Standing>,
    /// Of all processes, so that ranks share the work.
    outcomes: FxHashMap<LaunchSignature, Vec<Outcome>>,
    /// How many more groups may be measured.
    room: u64,
}

impl Tally {
    pub fn new(Filter { name, name_base, count, .. }: Filter) -> Self {
        let selector = Selector::new(Filter { name, name_base, ..Filter::default() });
        Self {
            selector,
            standings: FxHashMap::default(),
            outcomes: FxHashMap::default(),
            room: count.unwrap_or(u64::MAX),
        }
    }

    pub fn is_full(&self) -> bool {
        self.room == 0
    }

    pub fn standing(&mut self, name: NameHash, observations: &std::sync::Mutex<Observations>) -> Standing {
        *self.standings.entry(name).or_insert_with(|| {
            let mangled = &crate::counters::lock(observations).symbol(name).to_owned();
            let KernelNames { short, demangled, .. } = &KernelNames::from_symbol(mangled);
            match self.selector.would_want(&Candidate { function: short, demangled, mangled, ..Candidate::default() }) {
                _ if is_collective(mangled) => Standing::Untouchable,
                true => Standing::Wanted,
                false => Standing::Unwanted,
            }
        })
    }

    fn outcome(&self, group: &Group) -> Outcome {
        let mut known = self.outcomes.get(&group.signature).into_iter().flatten();
        known.find(|outcome| !is_other_work(outcome.duration, group.duration)).copied().unwrap_or_default()
    }

    pub fn is_measured(&self, group: &Group) -> bool {
        self.outcome(group).is_measured
    }

    pub fn note(&mut self, group: &Group, is_measured: bool) {
        let failures = self.outcome(group).failures + u32::from(!is_measured);
        let known = self.outcomes.entry(group.signature).or_default();
        known.retain(|outcome| is_other_work(outcome.duration, group.duration));
        known.push(Outcome { duration: group.duration, failures, is_measured });
        self.room = self.room.saturating_sub(is_measured.into());
    }

    /// For those of the groups that are still to be measured.
    pub fn plan(&self, survey: &Survey, groups: &[usize]) -> Vec<Planned> {
        let outcome = |group: &usize| self.outcome(&survey.groups[*group]);
        let is_open = |group: &usize| !outcome(group).is_measured && outcome(group).failures < MOST_FAILURES;
        let open =
            Vec::from_iter(groups.iter().copied().filter(is_open).take(self.room.try_into().unwrap_or(usize::MAX)));
        windows::plan(survey, &open, &Vec::from_iter(open.iter().copied().filter(|group| outcome(group).failures > 0)))
    }
}
