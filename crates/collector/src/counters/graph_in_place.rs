//! Running the nodes of a graph one by one, in place of the program's launch of it.
//!
//! The range profiler does not see the kernels of a graph launch. Here each node runs just once, as an ordinary launch,
//! and the program's call launches an empty graph.

use std::cell::Cell;

use gpuscope_cuda::{Context, Driver, DriverCall, EmptyGraph, Operation, Operations, Stream};
use rustc_hash::FxHashMap;

use super::graph_schedule::{GraphSchedule, Node};
use super::work::LoadedKernel;
use super::{MeasureError, Result};

thread_local! {
    static PROBING_WITH: Cell<Option<EmptyGraph>> = const { Cell::new(None) };
}

/// Handles the callbacks of the collector's own calls, to replace the graph that probes the driver.
pub fn observe_own(call: &DriverCall, operations: &Operations) {
    if let Some(empty_graph) = PROBING_WITH.get().filter(|_| call.is_entering())
        && matches!(operations.decode(call), Some(Operation::LaunchGraph(..)))
    {
        // SAFETY: the call has just been found to launch a graph.
        unsafe { call.replace_graph(empty_graph) };
    }
}

/// The empty graph of each context, or `None` where the driver does not let a launch be replaced.
#[derive(Default)]
pub struct EmptyGraphs(FxHashMap<Context, Option<EmptyGraph>>);

impl EmptyGraphs {
    /// The context must be current and idle.
    pub fn of(&mut self, driver: &Driver, context: Context, stream: Stream) -> Option<EmptyGraph> {
        *self.0.entry(context).or_insert_with(|| {
            PROBING_WITH.set(Some(EmptyGraph::new(driver).ok()?));
            let works = EmptyGraph::can_replace(driver, stream);
            PROBING_WITH.take().filter(|_| works.unwrap_or(false))
        })
    }

    pub fn forget(&mut self, context: Context) {
        self.0.remove(&context);
    }
}

/// Callbacks that measure the nodes of a graph. Each node runs whether or not its measurement succeeds.
pub trait NodeObserver {
    /// Called before each node. `kernel` is `None` for a copy or a memset.
    fn before_node(&mut self, kernel: Option<&LoadedKernel>);

    fn after_node(&mut self, was_kernel_launched: bool);
}

/// Runs each node once, and makes the program's call launch the empty graph.
///
/// # Safety
/// `call` must be entering, and launch the graph that `schedule` was made from.
pub unsafe fn run(
    driver: &Driver,
    call: &DriverCall,
    empty_graph: EmptyGraph,
    schedule: &GraphSchedule,
    observer: &mut impl NodeObserver,
) -> Result<()> {
    // SAFETY: the caller vouches for the call.
    unsafe { call.replace_graph(empty_graph) };
    log::debug!("running the {} nodes of a graph in place of its launch", schedule.nodes.len());
    let mut first_failure = None;
    for node in &schedule.nodes {
        observer.before_node(node.kernel());
        // SAFETY: each node runs this once, in place of the graph.
        let ran = unsafe {
            match node {
                Node::Kernel(loaded) => loaded.kernel.launch(),
                Node::Transfer(transfer) => {
                    driver.synchronize().and_then(|()| driver.transfer(transfer)).and_then(|()| driver.synchronize())
                }
            }
        };
        observer.after_node(node.kernel().is_some() && ran.is_ok());
        first_failure = first_failure.or(ran.err());
    }
    first_failure.map_or(Ok(()), |cause| Err(MeasureError::GraphNodeFailed(cause)))
}
