//! Chooses the level of detail over time, so that its mean cost stays within the budget.
//!
//! The highest level that fits runs all the time, and what it leaves of the budget pays for windows with more detail. A
//! part of the budget is saved up, for finding a loop and for catching a slow step again.

use gpuscope_wire::monitor::Detail;

use super::cost::Costs;
use super::lasting::LastingCost;
use crate::time::{MILLISECOND, SECOND};

/// The share of the budget that is spent on normal steps. The rest is saved.
const NORMAL_SHARE: f64 = 0.7;
/// The savings at the start, the least that is worth spending, and the most, each in seconds of the whole budget.
const SAVINGS: [f64; 3] = [30.0, 2.0, 600.0];
/// CUPTI is started only if what it leaves behind takes at most this share of the budget.
const RESIDUE_SHARE: f64 = 0.5;
/// With this budget, CUPTI's residue fits any program, so kernels are traced from the start.
const AMPLE_BUDGET: f64 = 0.25;
/// A window with more detail lasts this long, and this many steps.
const WINDOW: (u64, u64) = (250 * MILLISECOND, 6);
/// More detail after a slow step lasts at most this long.
const MAX_RAISE: u64 = 600 * SECOND;

/// The state of the program, as far as the choice depends on it.
#[derive(Clone, Copy, Default)]
pub struct Workload {
    /// The costs for the busy processes. It is `None` while none is busy or none has been measured.
    pub costs: Option<Costs>,
    /// Whether a process is in no known loop.
    pub is_searching: bool,
    /// Whether a process is in a loop that may be a part of a longer one.
    pub is_unconfirmed: bool,
    pub step_time: u64,
}

/// The choice of the level of detail, and the account of what it has cost.
pub struct Governor {
    budget: f64,
    pub detail: Detail,
    has_traced: bool,
    has_traced_nodes: bool,
    /// The evidence for starting to trace kernels, and the kernels of graphs.
    residue: LastingCost,
    node_residue: LastingCost,
    /// The nanoseconds that may be spent on the next window, and on higher detail that is asked for.
    credit: f64,
    savings: f64,
    /// The part of the savings at the start that the run has yet to earn. Half of what it saves goes to that.
    debt: f64,
    window_until: u64,
    /// The detail that a slow step has asked for, and until when.
    raised: Option<(Detail, u64)>,
    is_spending_savings: bool,
    last_time: u64,
    /// The time in which the program was busy, and the part of it that monitoring has cost.
    busy_time: f64,
    cost: f64,
    /// The busy time at each level.
    level_times: [f64; Detail::ALL.len()],
    /// The costs when they were last known.
    pub costs: Costs,
}

impl Governor {
    pub fn new(budget: f64, now: u64) -> Self {
        let has_traced = budget >= AMPLE_BUDGET;
        let savings = SAVINGS[0] * budget * SECOND as f64;
        Self {
            budget,
            detail: if has_traced { Detail::Kernels } else { Detail::Calls },
            has_traced,
            has_traced_nodes: false,
            residue: LastingCost::default(),
            node_residue: LastingCost::default(),
            credit: 0.0,
            savings,
            debt: savings,
            window_until: 0,
            raised: None,
            is_spending_savings: false,
            last_time: now,
            busy_time: 0.0,
            cost: 0.0,
            level_times: [0.0; Detail::ALL.len()],
            costs: Costs::default(),
        }
    }

    /// Asks for more detail after a slow step, for as long as the savings last.
    pub fn raise(&mut self, detail: Detail, now: u64) {
        self.raised = Some((self.raised.map_or(detail, |(other, _)| other.max(detail)), now + MAX_RAISE));
    }

    /// Ends the higher detail, as a slow step has been explained. A host stall does not explain one of the GPU, which is
    /// what the levels above the calls are for.
    pub fn lower(&mut self, is_on_host: bool) {
        self.raised.take_if(|(detail, _)| !is_on_host || *detail <= Detail::Calls);
    }

    /// What normal steps may cost. Tracing all kernels may take the whole budget, as slow steps then need no more detail.
    fn normal_cost(&self, costs: &Costs) -> f64 {
        let traced = Some(costs.of(Detail::Kernels, true)).filter(|cost| self.has_traced && *cost <= self.budget);
        traced.unwrap_or(0.0).max(NORMAL_SHARE * self.budget)
    }

    /// The share of the program's busy time that monitoring has cost so far.
    pub fn overhead(&self) -> f64 {
        self.cost / self.busy_time.max(1.0)
    }

    /// The share of the program's busy time that has had at least this detail.
    pub fn share_with(&self, detail: Detail) -> f64 {
        self.level_times[detail as usize..].iter().sum::<f64>() / self.busy_time.max(1.0)
    }

    /// The budget with which kernels would be traced, if this one is too small for that.
    pub fn budget_for_kernels(&self) -> Option<f64> {
        let needed = self.costs.of(Detail::Steps, true) / RESIDUE_SHARE;
        (!self.has_traced && needed > self.budget).then_some(needed)
    }

    /// Accounts for the time since the last call, and chooses the detail from now on.
    pub fn advance(&mut self, now: u64, workload: Workload) -> Detail {
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.last_time, now)) as f64;
        let Some(costs) = workload.costs else {
            // An idle program pays nothing, and its next launches may be those of another loop.
            self.detail = self.detail.max(Detail::Calls);
            return self.detail;
        };
        // Graphs are traced from their capture on, so CUPTI has started.
        self.has_traced |= costs.has_graphs;
        let added = if self.has_traced_nodes { costs.node_residue } else { 0.0 };
        let costs = Costs { levels: costs.levels.map(|cost| cost + added), ..costs };
        self.costs = costs;
        let normal = self.normal_cost(&costs);
        let spent = costs.of(self.detail, self.has_traced) * elapsed;
        self.busy_time += elapsed;
        self.cost += spent;
        self.level_times[self.detail as usize] += elapsed;
        if self.is_spending_savings {
            // The lowest level cannot be avoided, so the savings pay only for what is above it.
            self.savings += normal.max(costs.of(Detail::Steps, self.has_traced)) * elapsed - spent;
        } else {
            self.credit += normal * elapsed - spent;
        }
        let saved = (self.budget - normal) * elapsed;
        let repaid = self.debt.min(saved / 2.0);
        self.debt -= repaid;
        self.savings = (self.savings + saved - repaid).min(SAVINGS[2] * self.budget * SECOND as f64);

        let (elapsed, is_in_loop) = (elapsed as u64, !workload.is_searching);
        let of_kernels = (costs.of(Detail::Steps, true), RESIDUE_SHARE * self.budget);
        let of_nodes = (costs.of(Detail::GraphNodes, true) + costs.node_residue, NORMAL_SHARE * self.budget / 2.0);
        self.has_traced |= self.residue.fits(of_kernels, elapsed, &costs, is_in_loop);
        self.has_traced_nodes |= costs.has_graphs && self.node_residue.fits(of_nodes, elapsed, &costs, is_in_loop);
        let scheduled = self.scheduled(now, &costs, workload.step_time);
        self.raised = self.raised.filter(|(_, until)| now < *until);
        let for_search = (workload.is_searching || workload.is_unconfirmed).then_some(Detail::Calls);
        let wanted = self.raised.map(|(detail, _)| self.available(detail)).max(for_search);
        let least = if self.is_spending_savings { 0.0 } else { SAVINGS[1] * self.budget * SECOND as f64 };
        let wanted = wanted.filter(|wanted| *wanted > scheduled);
        if wanted.is_some() && self.savings <= least {
            self.raised = None;
        }
        let wanted = wanted.filter(|_| self.savings > least);
        self.is_spending_savings = wanted.is_some();
        self.detail = wanted.unwrap_or(scheduled);
        self.has_traced_nodes |= self.detail == Detail::GraphNodes;
        self.detail
    }

    /// The level that stands for a wanted one, given what CUPTI may do and has done.
    fn available(&self, wanted: Detail) -> Detail {
        match wanted.has_kernels() {
            true if !self.has_traced => Detail::Markers,
            true if self.has_traced_nodes => Detail::GraphNodes,
            true if self.costs.node_residue > RESIDUE_SHARE * self.budget => Detail::Kernels,
            _ => wanted,
        }
    }

    /// The highest level that fits all the time, or the highest of all during a window.
    fn scheduled(&mut self, now: u64, costs: &Costs, step_time: u64) -> Detail {
        let normal = self.normal_cost(costs);
        let excess = |detail| costs.of(detail, self.has_traced) - normal;
        let highest = if self.has_traced { self.available(Detail::Kernels) } else { Detail::Calls };
        let steady =
            [highest, Detail::Calls].into_iter().find(|detail| excess(*detail) <= 0.0).unwrap_or(Detail::Steps);
        let length = WINDOW.0.max(WINDOW.1 * step_time);
        let price = excess(highest).max(0.0) * length as f64;
        self.credit = self.credit.min(2.0 * price);
        if now >= self.window_until && self.credit >= price {
            self.window_until = now + length;
        }
        if now < self.window_until { highest } else { steady }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: u64 = 10 * MILLISECOND;
    const GPU_BOUND: Costs = Costs {
        levels: [0.0, 0.001, 0.01, 0.003, 0.003],
        residue: 0.0,
        node_residue: 0.0,
        has_graphs: false,
        gpu_share: 0.9,
        launch_share: 0.9,
    };
    const LAUNCH_BOUND: Costs =
        Costs { levels: [0.005, 0.03, 0.2, 0.17, 0.17], residue: 0.07, gpu_share: 0.05, ..GPU_BOUND };
    const SMALL_GRAPHS: Costs =
        Costs { levels: [0.0, 0.001, 0.003, 0.002, 0.11], node_residue: 0.001, has_graphs: true, ..GPU_BOUND };

    /// Runs for a number of seconds, and returns the share of them at each level.
    fn run(governor: &mut Governor, costs: Costs, seconds: u64) -> [f64; 5] {
        let workload = Workload { costs: Some(costs), step_time: 10 * MILLISECOND, ..Workload::default() };
        let (mut shares, ticks) = ([0.0; 5], seconds * SECOND / TICK);
        (0..ticks)
            .for_each(|_| shares[governor.advance(governor.last_time + TICK, workload) as usize] += 1.0 / ticks as f64);
        shares
    }

    fn cost_of(shares: [f64; 5], costs: Costs, has_traced: bool) -> f64 {
        Detail::ALL.into_iter().map(|detail| shares[detail as usize] * costs.of(detail, has_traced)).sum()
    }

    #[test]
    fn what_is_cheap_is_always_traced() {
        // Tracing starts once its cost has fitted for two seconds.
        let after_the_start = |costs| {
            let mut governor = Governor::new(0.02, 0);
            run(&mut governor, costs, 2);
            run(&mut governor, costs, 60)
        };
        assert!(after_the_start(GPU_BOUND)[Detail::Kernels as usize] > 0.999);
        assert!(run(&mut Governor::new(0.02, 0), SMALL_GRAPHS, 60)[Detail::Kernels as usize] > 0.999);
        let near_the_budget = Costs { levels: [0.002, 0.006, 0.03, 0.019, 0.019], residue: 0.005, ..GPU_BOUND };
        assert!(after_the_start(near_the_budget)[Detail::Kernels as usize] > 0.999);
        let large_graphs = Costs { has_graphs: true, ..GPU_BOUND };
        assert!(after_the_start(large_graphs)[Detail::GraphNodes as usize] > 0.999);
    }

    #[test]
    fn cupti_never_starts_if_its_residue_would_break_the_budget() {
        let mut governor = Governor::new(0.02, 0);
        let shares = run(&mut governor, LAUNCH_BOUND, 600);
        assert!(shares[Detail::Calls as usize] > 0.3 && cost_of(shares, LAUNCH_BOUND, false) < 0.0145, "{shares:?}");
        governor.raise(Detail::Kernels, governor.last_time);
        let shares = run(&mut governor, LAUNCH_BOUND, 60);
        assert!(shares[Detail::Markers as usize] > 0.3 && shares[3] + shares[4] == 0.0, "{shares:?}");
        assert!(governor.overhead() < 0.0205 && governor.budget_for_kernels().is_some_and(|budget| budget > 0.14));
    }

    #[test]
    fn a_host_stall_does_not_end_the_detail_that_a_slow_gpu_asked_for() {
        let share_of_markers = |is_on_host| {
            let mut governor = Governor::new(0.02, 0);
            run(&mut governor, LAUNCH_BOUND, 600);
            governor.raise(Detail::Kernels, governor.last_time);
            governor.lower(is_on_host);
            run(&mut governor, LAUNCH_BOUND, 5)[Detail::Markers as usize]
        };
        assert!(share_of_markers(true) > 0.99 && share_of_markers(false) == 0.0);
    }

    #[test]
    fn savings_buy_as_much_detail_where_the_lowest_level_exceeds_the_budget() {
        let share_of_markers = |lowest: f64| {
            let mut governor = Governor::new(0.02, 0);
            governor.raise(Detail::Markers, 0);
            let costs = Costs { levels: [0.0, 0.04, 0.1, 0.1, 0.1].map(|added| lowest + added), ..LAUNCH_BOUND };
            run(&mut governor, costs, 60)[Detail::Markers as usize]
        };
        let shares = [0.02, 0.1].map(share_of_markers);
        assert!(shares[0] > 0.05 && (shares[0] - shares[1]).abs() < 0.001, "{shares:?}");
    }

    #[test]
    fn a_larger_budget_traces_some_steps() {
        let shares = run(&mut Governor::new(0.16, 0), LAUNCH_BOUND, 600);
        assert!(shares[Detail::Kernels as usize] > 0.1 && cost_of(shares, LAUNCH_BOUND, true) < 0.16, "{shares:?}");
    }

    #[test]
    fn the_kernels_of_graphs_are_not_traced_if_their_residue_would_break_the_budget() {
        let mut governor = Governor::new(0.02, 0);
        governor.raise(Detail::GraphNodes, 0);
        assert!(run(&mut governor, Costs { node_residue: 0.1, ..SMALL_GRAPHS }, 60)[Detail::Kernels as usize] > 0.999);
    }

    #[test]
    fn graphs_are_never_traced_as_a_whole_again() {
        let mut governor = Governor::new(0.02, 0);
        run(&mut governor, SMALL_GRAPHS, 1);
        governor.raise(Detail::GraphNodes, governor.last_time);
        assert!(run(&mut governor, SMALL_GRAPHS, 1)[Detail::GraphNodes as usize] > 0.99);
        let shares = run(&mut governor, SMALL_GRAPHS, 600);
        assert!(shares[Detail::Kernels as usize] == 0.0 && cost_of(shares, SMALL_GRAPHS, true) < 0.02, "{shares:?}");
    }
}
