//! Measures each kernel of a graph launch.
//!
//! The range profiler does not see the kernels of a graph launch. So the nodes of our copy of the graph run one by one
//! beforehand, all of that is undone, and the program's launch then runs as it would without us. Where that cannot be
//! undone, the nodes run [in place](super::graph_in_place) of the program's launch.

use gpuscope_cuda::DriverCall;
use gpuscope_wire::counters::MeasurementId;
use gpuscope_wire::records::problem;

use super::bench::Bench;
use super::graph_in_place::{self, NodeObserver};
use super::graphs::{Node, Script};
use super::hazards::{GraphRun, ReplayCheck, Replayability};
use super::memory::Snapshot;
use super::printing::Muted;
use super::target::Site;
use super::work::{GraphWork, Subject, Work};
use super::{MeasureError, Result, SharedState, launcher};

/// The measurement of one launch of a graph.
pub struct NodeMeasurement<'a> {
    pub shared: &'a SharedState,
    pub bench: &'a mut Bench,
    pub site: Site,
    /// For each kernel node that has not run yet, its measurement id if it is to be measured.
    pub tickets: &'a [Option<MeasurementId>],
}

impl NodeMeasurement<'_> {
    /// Measures the selected kernels. `call` must be the program's launch of the graph, and be entering.
    pub fn run(mut self, call: &DriverCall, script: &Script, graph: &GraphWork) -> Result<()> {
        let (shared, site) = (self.shared, self.site);
        self.bench.close_batch(shared);
        if let Err(cause) = shared.idle.wait_for_queue(shared.driver, site.context) {
            return self.decline(&cause);
        }
        let tools = self.bench.tools(site);
        let snapshot = match ReplayCheck::new(shared, site).judge(tools, Work::Graph(graph), GraphRun::NodeByNode) {
            Replayability::Safe(regions) => self.bench.snapshot(site, regions).ok(),
            // The nodes may be waiting for a peer or for the host, so they cannot be serialized.
            Replayability::Unsafe(hazard) if hazard.may_wait() => {
                return self.decline(&MeasureError::GraphCannotRunByNodes);
            }
            Replayability::Unsafe(_) | Replayability::HasSurfaces => None,
        };
        if let Some(snapshot) = snapshot {
            log::debug!("running the nodes of a graph from a snapshot, before its launch");
            let _muted = Muted::if_any_prints(&graph.kernels);
            let ran = self.run_beforehand(script, &snapshot);
            self.bench.close_batch(shared);
            return ran.and(snapshot.restore());
        }
        let decoy = (!graph.has_events).then(|| self.bench.empty_graphs.of(shared.driver, site.context, graph.stream));
        let Some(decoy) = decoy.flatten() else { return self.decline(&MeasureError::GraphCannotRunByNodes) };
        // SAFETY: the call launches this graph, and is entering.
        let ran = unsafe { graph_in_place::run(shared.driver, call, decoy, script, &mut self) };
        self.bench.close_batch(shared);
        ran
    }

    fn decline(&self, cause: &MeasureError) -> Result<()> {
        self.tickets.iter().flatten().try_for_each(|ticket| launcher::decline(self.shared.link, *ticket, cause))
    }

    /// Runs the nodes up to the last kernel that is measured.
    fn run_beforehand(&mut self, script: &Script, saved: &Snapshot) -> Result<()> {
        let driver = self.shared.driver;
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
                    self.bench.close_batch(self.shared);
                    // SAFETY: as above.
                    unsafe { driver.transfer(transfer) }?;
                    driver.synchronize()?;
                }
                // This transfer could not be undone, and it writes nothing that the kernels can reach.
                Node::Transfer(_) => {}
            }
        }
        Ok(())
    }

    fn before_kernel(&mut self, subject: &Subject) -> Result<()> {
        match self.tickets.split_off_first().copied().flatten() {
            Some(ticket) => self.bench.before(self.shared, self.site, ticket, Work::Kernel(subject))?,
            None => self.bench.prepare_debut(self.shared, self.site),
        }
        Ok(())
    }
}

impl NodeObserver for NodeMeasurement<'_> {
    fn before_node(&mut self, kernel: Option<&Subject>) {
        match kernel.map(|subject| self.before_kernel(subject)) {
            Some(Ok(())) => return,
            Some(Err(cause)) => self.shared.link.report(problem::NOT_MEASURED, &cause.to_string()),
            None => {}
        }
        self.bench.close_batch(self.shared);
    }

    fn after_node(&mut self, was_kernel_launched: bool) {
        self.bench.after(self.shared, was_kernel_launched);
    }
}
