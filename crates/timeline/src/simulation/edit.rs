//! A fix, as changes to a schedule. Each change only shortens a time, so edits combine in any order.

use super::Schedule;

/// The changes that one fix makes. Ops and calls are named by their indices in the schedule.
#[derive(Clone, Debug, Default)]
pub struct Edit {
    pub(super) durations: Vec<(usize, f64)>,
    pub(super) gpu_gaps: Vec<(usize, f64)>,
    pub(super) detached_ops: Vec<usize>,
    pub(super) host_gaps: Vec<(usize, f64)>,
    pub(super) call_costs: Vec<(usize, f64)>,
    pub(super) removed_waits: Vec<usize>,
    pub(super) replaced_lane: Option<usize>,
}

impl Edit {
    /// Makes the edit after which the GPU never waits for the host.
    pub fn without_host(schedule: &Schedule) -> Self {
        let mut edit = Self::default();
        for call in 0..schedule.calls.len() {
            edit.shorten_host_gap(call, 0.0);
            edit.remove_wait(call);
        }
        edit
    }

    pub fn is_empty(&self) -> bool {
        let changes = [&self.durations, &self.gpu_gaps, &self.host_gaps, &self.call_costs];
        changes.iter().all(|list| list.is_empty()) && self.detached_ops.is_empty() && self.removed_waits.is_empty()
    }

    /// The ops that the edit shortens, with their new durations.
    pub fn shortened_ops(&self) -> &[(usize, f64)] {
        &self.durations
    }

    pub fn changes_calls(&self) -> bool {
        !self.call_costs.is_empty()
    }

    /// The calls before which the edit shortens the host's work, with the new lengths of that work.
    pub fn shortened_host_gaps(&self) -> &[(usize, f64)] {
        &self.host_gaps
    }

    pub fn shorten_op(&mut self, op: usize, duration: f64) {
        self.durations.push((op, duration));
    }

    /// Shortens the time between an op and the work that it follows.
    pub fn shorten_gpu_gap(&mut self, op: usize, gap: f64) {
        self.gpu_gaps.push((op, gap));
    }

    /// Moves an op to a side stream that no other op waits for.
    pub fn detach_op(&mut self, op: usize) {
        self.detached_ops.push(op);
    }

    /// Shortens the host's work before a call.
    pub fn shorten_host_gap(&mut self, call: usize, gap: f64) {
        self.host_gaps.push((call, gap));
    }

    pub fn shorten_call(&mut self, call: usize, cost: f64) {
        self.call_costs.push((call, cost));
    }

    pub fn remove_wait(&mut self, call: usize) {
        self.removed_waits.push(call);
        self.shorten_call(call, 0.0);
    }

    pub fn remove_op(&mut self, schedule: &Schedule, op: usize) {
        self.shorten_op(op, 0.0);
        self.remove_launch(schedule, op);
    }

    /// Makes an op a part of the one before it. Its launch goes, with the framework's work that leads to the launch.
    pub fn remove_launch(&mut self, schedule: &Schedule, op: usize) {
        self.shorten_gpu_gap(op, 0.0);
        let call = schedule.ops[op].call;
        // The ops of a graph share one call.
        let shares_call =
            |other: Option<usize>| other.and_then(|at| schedule.ops.get(at)).is_some_and(|op| op.call == call);
        if !shares_call(op.checked_sub(1)) && !shares_call(Some(op + 1)) {
            self.shorten_call(call, 0.0);
            if !schedule.calls[call].follows_host_work() {
                self.shorten_host_gap(call, 0.0);
            }
        }
    }

    /// Makes one lane take as long as the others do on average.
    pub fn match_other_lanes(&mut self, lane: usize) {
        self.replaced_lane = Some(lane);
    }
}
