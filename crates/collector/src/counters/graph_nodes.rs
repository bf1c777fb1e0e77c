//! Measuring each kernel of a graph launch.
//!
//! The range profiler does not see the kernels of a graph launch. So the nodes of our copy of the graph run one by one
//! beforehand, all of that is undone, and the program's launch then runs as it would without us. Where that cannot be
//! undone, the nodes run [in place](super::graph_in_place) of the program's launch.

use gpuscope_cuda::DriverCall;
use gpuscope_wire::counters::MeasurementId;
use gpuscope_wire::records::problem;

use super::bench::{Bench, Site};
use super::graph_in_place::{self, NodeObserver};
use super::graphs::{Node, Script};
use super::hazards::{GraphRun, ReplayCheck, Replayability};
use super::memory::Snapshot;
use super::printing::Muted;
use super::work::{GraphWork, Subject, Work};
use super::{Profiler, Result, launcher};

const CANNOT_RUN_NODES: &str = "its graph can reach memory that others use, or that cannot be saved, so its nodes \
                                cannot run one by one; use --graph-profiling graph or --replay-mode rotate";

/// The measurement of one launch of a graph.
pub struct NodeMeasurement<'a> {
    pub profiler: &'a Profiler,
    pub bench: &'a mut Bench,
    pub site: Site,
    /// An entry for each kernel that has not run yet, with a ticket if it is to be measured.
    pub tickets: &'a [Option<MeasurementId>],
}

impl NodeMeasurement<'_> {
    /// `call` must be the program's launch of the graph, and be entering.
    pub fn run(mut self, call: &DriverCall, script: &Script, graph: &GraphWork) -> Result<()> {
        let (profiler, site) = (self.profiler, self.site);
        self.bench.close_batch(profiler);
        if let Err(cause) = profiler.idle.wait_for_queue(profiler.driver, site.context) {
            return self.decline(&cause.to_string());
        }
        let tools = self.bench.tools(site);
        let snapshot = match ReplayCheck::new(profiler, site).judge(tools, Work::Graph(graph), GraphRun::NodeByNode) {
            Replayability::Safe(regions) => self.bench.snapshot(site, regions).ok(),
            // Its nodes may be waiting for each other's peers, or for the host.
            Replayability::Unsafe(hazard) if hazard.may_wait() => return self.decline(CANNOT_RUN_NODES),
            Replayability::Unsafe(_) | Replayability::HasSurfaces => None,
        };
        if let Some(snapshot) = snapshot {
            let _muted = Muted::if_any_prints(&graph.kernels);
            let ran = self.run_beforehand(script, &snapshot);
            self.bench.close_batch(profiler);
            return ran.and(snapshot.restore());
        }
        let decoy =
            (!graph.has_events).then(|| self.bench.empty_graphs.of(profiler.driver, site.context, graph.stream));
        let Some(decoy) = decoy.flatten() else { return self.decline(CANNOT_RUN_NODES) };
        // SAFETY: the call launches this graph, and is entering.
        let ran = unsafe { graph_in_place::run(profiler.driver, call, decoy, script, &mut self) };
        self.bench.close_batch(profiler);
        ran
    }

    fn decline(&self, cause: &str) -> Result<()> {
        self.tickets.iter().flatten().try_for_each(|ticket| launcher::decline(self.profiler.link, *ticket, cause))
    }

    /// Runs the nodes up to the last kernel that is measured.
    fn run_beforehand(&mut self, script: &Script, saved: &Snapshot) -> Result<()> {
        let driver = self.profiler.driver;
        for node in &script.nodes {
            match node {
                _ if self.tickets.iter().all(Option::is_none) => break,
                Node::Kernel(subject) => {
                    self.before_kernel(subject)?;
                    // SAFETY: the caller restores the snapshot, which holds all that the kernel can reach.
                    let ran = unsafe { Work::Kernel(subject).run(driver) };
                    self.after_node(ran.is_ok());
                    ran?;
                }
                Node::Transfer(transfer) if transfer.destination().is_some_and(|address| saved.holds(address)) => {
                    self.bench.close_batch(self.profiler);
                    // SAFETY: as above.
                    unsafe { driver.transfer(transfer) }?;
                    driver.synchronize()?;
                }
                // It could not be undone, and writes nothing that the kernels can reach.
                Node::Transfer(_) => {}
            }
        }
        Ok(())
    }

    fn before_kernel(&mut self, subject: &Subject) -> Result<()> {
        match self.tickets.split_off_first().copied().flatten() {
            Some(ticket) => self.bench.before(self.profiler, self.site, ticket, Work::Kernel(subject))?,
            None => self.bench.prepare_debut(self.profiler, self.site),
        }
        Ok(())
    }
}

impl NodeObserver for NodeMeasurement<'_> {
    fn before_node(&mut self, kernel: Option<&Subject>) {
        match kernel.map(|subject| self.before_kernel(subject)) {
            Some(Ok(())) => return,
            Some(Err(cause)) => self.profiler.link.report(problem::NOT_MEASURED, &cause.to_string()),
            None => {}
        }
        self.bench.close_batch(self.profiler);
    }

    fn after_node(&mut self, was_kernel_launched: bool) {
        self.bench.after(self.profiler, was_kernel_launched);
    }
}
