//! The groups that rotation did not get, for a second run that replays one launch of each.

use gpuscope_wire::counters::{LaunchCandidate, LaunchDecision, Workload};
use gpuscope_wire::rotation::{LaunchSignature, RotationWindow, Trigger, TriggerMatcher, hash_name};

use super::survey::Survey;
use super::windows;

#[derive(Default)]
pub struct Shortlist {
    lookout: TriggerMatcher,
    windows: Vec<RotationWindow>,
}

impl Shortlist {
    pub fn add(&mut self, survey: &Survey, groups: &[usize]) {
        let windows = windows::plan(survey, groups, groups).into_iter().map(|planned| planned.window);
        // A count holds only from its checkpoint.
        for window in windows.filter(|window| matches!(window.trigger, Trigger::After(_))) {
            if self.windows.iter().all(|known| (&known.trigger, &known.launches) != (&window.trigger, &window.launches))
            {
                self.windows.push(window);
            }
        }
    }

    pub fn len(&self) -> usize {
        self.windows.len()
    }

    /// `None` for a launch that is to be measured. It must see every launch, in order.
    pub fn turn_down(&mut self, offer: &LaunchCandidate) -> Option<LaunchDecision> {
        let Workload::Kernel { name, grid, block, .. } = &offer.workload else { return Some(LaunchDecision::Skip) };
        let launch = LaunchSignature { name: hash_name(name.as_bytes()), grid: *grid, block: *block };
        let opened = self.windows.iter().position(|window| self.lookout.opens(window, launch));
        self.lookout.observe(launch);
        match opened.map(|at| self.windows.swap_remove(at)) {
            Some(_) => None,
            None if self.windows.is_empty() => Some(LaunchDecision::SkipAll),
            None => Some(LaunchDecision::Skip),
        }
    }
}
