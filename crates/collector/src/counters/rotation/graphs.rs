//! Rotation over the kernels of a graph, whose nodes then run [in place](graph_in_place) of the program's launch.

use gpuscope_cuda::{DriverCall, GraphExec, Stream};

use super::active_plan::{ActivePlan, signature_of};
use crate::counters::Result;
use crate::counters::graph_in_place::{self, EmptyGraphs, NodeObserver};
use crate::counters::graph_schedule::GraphSchedule;
use crate::counters::hardware::CounterHardware;
use crate::counters::hazards::waiting_hazard;
use crate::counters::idle::LaunchKey;
use crate::counters::launch_context::LaunchContext;
use crate::counters::work::LoadedKernel;

/// A launch of a graph while a rotation plan is running.
pub struct GraphLaunch<'a> {
    pub launch_context: &'a LaunchContext,
    /// The program's call, which launches `exec` into `stream`, and is entering.
    pub call: &'a DriverCall<'a>,
    pub exec: GraphExec,
    pub stream: Stream,
    pub active_plan: &'a mut ActivePlan,
    pub hardware: &'a mut CounterHardware,
}

impl GraphLaunch<'_> {
    /// Runs the graph node by node if it may hold the current window, and otherwise only observes its kernels.
    pub fn follow(mut self, empty_graphs: &mut EmptyGraphs, is_in_scope: bool) -> Result<()> {
        let LaunchContext { shared, target, .. } = self.launch_context;
        self.end_open_pass();
        let Some((graph, is_edited)) = shared.graphs.find(self.exec) else { return Ok(()) };
        let schedule = GraphSchedule::new(shared, *target, &graph, self.stream)?;
        let kernels = schedule.kernels();
        let signature = |loaded: &&LoadedKernel| signature_of(&loaded.kernel.launch, loaded.name.as_bytes());
        let launches = Vec::from_iter(kernels.iter().map(signature));
        if is_in_scope && launches.iter().any(|launch| self.active_plan.awaits(*launch)) {
            let key = LaunchKey::of(self.exec);
            let finishes_alone = match waiting_hazard(shared, *target, &kernels) {
                _ if schedule.skip_reason.is_some() || schedule.has_events || is_edited => Some(false),
                Some(_) => shared.idle.finishes_alone(key),
                None => Some(true),
            };
            match finishes_alone {
                None => self.active_plan.start_trial_run(shared, self.hardware, key)?,
                Some(true) => {
                    shared.idle.wait_for_queue(shared.driver, target.context)?;
                    if let Some(empty_graph) = empty_graphs.of(shared.driver, target.context, self.stream) {
                        kernels.iter().for_each(|loaded| shared.idle.note(loaded.key(), true));
                        // SAFETY: the call launches this graph, and is entering.
                        let ran =
                            unsafe { graph_in_place::run(shared.driver, self.call, empty_graph, &schedule, &mut self) };
                        self.end_open_pass();
                        return ran;
                    }
                    shared.report_unavailable("the kernels of graphs by rotation, with this driver");
                    self.active_plan.abandon_window(shared, self.hardware);
                }
                Some(false) => {
                    shared.report_unavailable(
                        "by rotation the kernels of a graph that was edited, or that has collectives, events or calls to the host",
                    );
                    self.active_plan.abandon_window(shared, self.hardware);
                }
            }
        }
        launches.into_iter().for_each(|launch| self.active_plan.note(launch));
        Ok(())
    }

    fn end_open_pass(&mut self) {
        if self.active_plan.is_in_pass() {
            self.active_plan.abandon_window(self.launch_context.shared, self.hardware);
        }
    }
}

impl NodeObserver for GraphLaunch<'_> {
    fn before_node(&mut self, kernel: Option<&LoadedKernel>) {
        if kernel
            .is_none_or(|loaded| self.active_plan.before(self.launch_context, self.hardware, loaded, true).is_err())
        {
            self.end_open_pass();
        }
    }

    fn after_node(&mut self, was_kernel_launched: bool) {
        self.active_plan.after(self.launch_context.shared, self.hardware, was_kernel_launched);
    }
}
