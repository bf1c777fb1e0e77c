//! Gives the governor the costs of the program's processes, and passes its choice on to them.

use std::collections::BTreeMap;

use gpuscope_wire::ControlPage;

use crate::overhead::cost::Costs;
use crate::overhead::governor::{Governor, Workload};
use crate::overhead::measurement::StepTimes;
use crate::process::MonitoredProcess;
use crate::steps::step::Step;
use crate::time::SECOND;

/// Costs hold once a process has run its loop this long, or has been busy this long without one.
const SETTLED: (u64, u64) = (SECOND / 2, 5 * SECOND);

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

    /// Whether a callback at each launch costs too much.
    pub fn are_calls_too_costly(&self) -> bool {
        self.workload.costs.is_some_and(|costs| self.governor.are_calls_too_costly(&costs))
    }

    /// Estimates the costs of the busy processes.
    pub fn review(&mut self, processes: &BTreeMap<u32, MonitoredProcess>, now: u64) {
        self.step_times.retain(|pid, _| processes.contains_key(pid));
        let busy = processes.values().filter(|process| process.is_busy(now));
        let measured = Vec::from_iter(busy.clone().filter_map(|process| {
            let estimate = process.meter.costs(process.steps.ends_with_wait())?;
            Some((process, self.step_times.get(&process.pid).map_or(estimate, |times| times.correct(estimate, now))))
        }));
        let is_settled = |process: &MonitoredProcess| {
            let has_loop = !process.steps.is_searching(now) && process.steps.time_in_loop() >= SETTLED.0;
            has_loop || process.meter.active_time >= SETTLED.1
        };
        self.workload = Workload {
            costs: measured.iter().map(|(_, costs)| *costs).reduce(Costs::max),
            is_settled: measured.iter().all(|(process, _)| is_settled(process)),
            is_searching: busy.clone().any(|process| process.steps.is_searching(now)),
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
