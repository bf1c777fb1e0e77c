//! Gives the governor the costs of the program's processes, and passes its choice on to them.

use std::collections::BTreeMap;

use gpuscope_wire::ControlPage;

use crate::overhead::cost::Costs;
use crate::overhead::governor::{Governor, Workload};
use crate::overhead::measurement::StepTimes;
use crate::process::MonitoredProcess;
use crate::steps::step::Step;

/// The governor, with what it was last told.
pub struct Budget {
    pub governor: Governor,
    workload: Workload,
    step_times: BTreeMap<u32, StepTimes>,
}

impl Budget {
    pub fn new(governor: Governor) -> Self {
        Self { governor, workload: Workload::default(), step_times: BTreeMap::new() }
    }

    /// Adds a step that was not slow.
    pub fn add_step(&mut self, pid: u32, step: &Step) {
        self.step_times.entry(pid).or_default().add(step);
    }

    /// Estimates the costs of the busy processes.
    pub fn review(&mut self, processes: &BTreeMap<u32, MonitoredProcess>, now: u64) {
        self.step_times.retain(|pid, _| processes.contains_key(pid));
        let busy = processes.values().filter(|process| process.is_busy(now));
        let costs = busy.clone().filter_map(|process| {
            let estimate = process.meter.costs(process.steps.callback_share())?;
            Some(self.step_times.get(&process.pid).map_or(estimate, |times| times.correct(estimate, now)))
        });
        self.workload = Workload {
            costs: costs.reduce(Costs::max),
            is_searching: busy.clone().any(|process| process.steps.is_searching(now)),
            is_unconfirmed: busy.clone().any(|process| process.steps.is_unconfirmed()),
            step_time: busy.map(|process| process.steps.median()).max().unwrap_or(0),
        };
    }

    pub fn set_detail(&mut self, control: &ControlPage, now: u64) {
        let (before, detail) = (self.governor.detail, self.governor.advance(now, self.workload));
        if detail != before {
            log::debug!("the detail is now {detail:?}, with {:?}", self.workload.costs);
            control.set_detail(detail);
        }
    }
}
