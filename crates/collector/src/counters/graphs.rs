//! Measuring graphs.
//!
//! The range profiler does not see the kernels of a graph launch. So we rehearse: the nodes of our copy of the graph
//! run one by one, all of that is undone, and the program's launch then runs as it would without us.

use std::sync::{Arc, Mutex};

use gpuscope_cuda::{Driver, Graph, GraphCopy, GraphExec, Step, Stream, Transfer};
use gpuscope_wire::counters::{Obstacle, Ticket, is_collective};
use rustc_hash::FxHashMap;

use super::bench::{Bench, Site};
use super::memory::Snapshot;
use super::printing::Muted;
use super::work::{Subject, Work};
use super::{Profiler, Result};
use crate::link::lock;

/// With whether the program has changed the executable graph since the copy was made.
#[derive(Default)]
pub struct Graphs(Mutex<FxHashMap<GraphExec, (Arc<GraphCopy>, bool)>>);

impl Graphs {
    pub fn define(&self, driver: &'static Driver, exec: GraphExec, graph: Graph) {
        self.forget(exec);
        if let Ok(copy) = GraphCopy::new(driver, graph) {
            lock(&self.0).insert(exec, (Arc::new(copy), false));
        }
    }

    pub fn note_edit(&self, exec: GraphExec) {
        lock(&self.0).entry(exec).and_modify(|(_, is_edited)| *is_edited = true);
    }

    pub fn forget(&self, exec: GraphExec) {
        // Dropping it calls the driver, so the lock goes first.
        let known = lock(&self.0).remove(&exec);
        drop(known);
    }

    pub fn find(&self, exec: GraphExec) -> Option<(Arc<GraphCopy>, bool)> {
        lock(&self.0).get(&exec).cloned()
    }
}

pub enum Node<'a> {
    Kernel(Subject<'a>),
    Transfer(Transfer),
}

/// A graph's work, in an order in which it can run.
pub struct Script<'a> {
    pub nodes: Vec<Node<'a>>,
    /// Its nodes leave these out.
    pub has_events: bool,
    /// Why it cannot run an extra time.
    pub obstacle: Option<Obstacle>,
}

impl<'a> Script<'a> {
    pub fn new(profiler: &Profiler, site: Site, graph: &'a GraphCopy, stream: Stream) -> gpuscope_cuda::Result<Self> {
        let (mut nodes, mut obstacles, mut has_events) = (Vec::new(), Vec::new(), false);
        for step in graph.steps(stream)? {
            match step {
                Step::Kernel(launch, context) if context.is_none_or(|context| context == site.context) => {
                    let subject = Subject::new(profiler, launch, None)?;
                    obstacles.extend(is_collective(&subject.name).then_some(Obstacle::Collective));
                    obstacles.extend(subject.code.allocates.then_some(Obstacle::GraphHasSideEffects));
                    nodes.push(Node::Kernel(subject));
                }
                Step::Transfer(transfer) => nodes.push(Node::Transfer(transfer)),
                Step::Event => has_events = true,
                Step::Kernel(..) | Step::Other => obstacles.push(Obstacle::GraphHasSideEffects),
            }
        }
        obstacles.extend(profiler.has_surfaces().then_some(Obstacle::GraphHasSideEffects));
        Ok(Self { nodes, has_events, obstacle: obstacles.into_iter().min() })
    }

    pub fn kernels(&self) -> Vec<&Subject<'a>> {
        self.nodes
            .iter()
            .filter_map(|node| if let Node::Kernel(subject) = node { Some(subject) } else { None })
            .collect()
    }

    /// Measures each kernel that has a ticket. There is an entry for every kernel.
    pub fn rehearse(
        &self,
        profiler: &Profiler,
        bench: &mut Bench,
        site: Site,
        tickets: &[Option<Ticket>],
    ) -> Result<()> {
        bench.close_batch(profiler);
        profiler.driver.synchronize()?;
        let snapshot = bench.snapshot(profiler, site, &self.kernels())?;
        let _muted = Muted::if_any_prints(&self.kernels());
        let rehearsed = self.run_nodes(profiler, bench, site, tickets, &snapshot);
        bench.close_batch(profiler);
        rehearsed.and(snapshot.restore())
    }

    fn run_nodes(
        &self,
        profiler: &Profiler,
        bench: &mut Bench,
        site: Site,
        tickets: &[Option<Ticket>],
        saved: &Snapshot,
    ) -> Result<()> {
        let mut left = &tickets[..tickets.iter().rposition(Option::is_some).map_or(0, |last| last + 1)];
        for node in &self.nodes {
            match (node, left) {
                (_, []) => break,
                (Node::Kernel(subject), [ticket, rest @ ..]) => {
                    left = rest;
                    match ticket {
                        Some(ticket) => bench.before(profiler, site, *ticket, Work::Kernel(subject))?,
                        None => bench.prepare_debut(profiler, site),
                    }
                    // SAFETY: the caller restores the snapshot, which holds all that the kernel can reach.
                    let ran = unsafe { Work::Kernel(subject).run(profiler.driver) };
                    bench.after(profiler, ran.is_ok());
                    ran?;
                }
                (Node::Transfer(transfer), _) if transfer.destination().is_some_and(|address| saved.holds(address)) => {
                    bench.close_batch(profiler);
                    // SAFETY: as above.
                    unsafe { profiler.driver.transfer(transfer) }?;
                    profiler.driver.synchronize()?;
                }
                // It could not be undone, and writes nothing that the kernels have the address of.
                (Node::Transfer(_), _) => {}
            }
        }
        Ok(())
    }
}
