//! Rotation over the kernels of a graph, whose nodes then run [in place](graph_in_place) of the program's launch.

use gpuscope_cuda::{DriverCall, GraphExec, Stream};

use super::turn::{Turn, signature_of};
use crate::counters::Result;
use crate::counters::graph_in_place::{self, EmptyGraphs, NodeObserver};
use crate::counters::graphs::Script;
use crate::counters::hardware::Hardware;
use crate::counters::hazards::waiting_hazard;
use crate::counters::idle::LaunchKey;
use crate::counters::launch_context::Occasion;
use crate::counters::work::Subject;

/// A launch of a graph while a rotation plan is running.
pub struct GraphLaunch<'a> {
    pub occasion: &'a Occasion,
    /// The program's call, which launches `exec` into `stream`, and is entering.
    pub call: &'a DriverCall<'a>,
    pub exec: GraphExec,
    pub stream: Stream,
    pub turn: &'a mut Turn,
    pub hardware: &'a mut Hardware,
}

impl GraphLaunch<'_> {
    /// Runs the graph node by node if it may hold the current window, and otherwise only observes its kernels.
    pub fn follow(mut self, empty_graphs: &mut EmptyGraphs, is_in_scope: bool) -> Result<()> {
        let Occasion { shared, site, .. } = self.occasion;
        self.end_open_pass();
        let Some((graph, is_edited)) = shared.graphs.find(self.exec) else { return Ok(()) };
        let script = Script::new(shared, *site, &graph, self.stream)?;
        let kernels = script.kernels();
        let signature = |subject: &&Subject| signature_of(&subject.kernel.launch, subject.name.as_bytes());
        let launches = Vec::from_iter(kernels.iter().map(signature));
        if is_in_scope && launches.iter().any(|launch| self.turn.awaits(*launch)) {
            let key = LaunchKey::of(self.exec);
            let finishes_alone = match waiting_hazard(shared, *site, &kernels) {
                _ if script.obstacle.is_some() || script.has_events || is_edited => Some(false),
                Some(_) => shared.idle.finishes_alone(key),
                None => Some(true),
            };
            match finishes_alone {
                None => self.turn.try_out(shared, self.hardware, key)?,
                Some(true) => {
                    shared.idle.wait_for_queue(shared.driver, site.context)?;
                    if let Some(decoy) = empty_graphs.of(shared.driver, site.context, self.stream) {
                        kernels.iter().for_each(|subject| shared.idle.note(subject.key(), true));
                        // SAFETY: the call launches this graph, and is entering.
                        let ran = unsafe { graph_in_place::run(shared.driver, self.call, decoy, &script, &mut self) };
                        self.end_open_pass();
                        return ran;
                    }
                    shared.report_unavailable("the kernels of graphs by rotation, with this driver");
                    self.turn.give_up_window(shared, self.hardware);
                }
                Some(false) => {
                    shared.report_unavailable(
                        "by rotation the kernels of a graph that was edited, or that has collectives, events or calls to the host",
                    );
                    self.turn.give_up_window(shared, self.hardware);
                }
            }
        }
        launches.into_iter().for_each(|launch| self.turn.note(launch));
        Ok(())
    }

    fn end_open_pass(&mut self) {
        if self.turn.is_in_pass() {
            self.turn.give_up_window(self.occasion.shared, self.hardware);
        }
    }
}

impl NodeObserver for GraphLaunch<'_> {
    fn before_node(&mut self, kernel: Option<&Subject>) {
        if kernel.is_none_or(|subject| self.turn.before(self.occasion, self.hardware, subject, true).is_err()) {
            self.end_open_pass();
        }
    }

    fn after_node(&mut self, was_kernel_launched: bool) {
        self.turn.after(self.occasion.shared, self.hardware, was_kernel_launched);
    }
}
