//! An empty graph, to launch in place of one whose nodes have already run.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Driver, GraphExec, Stream, fetch};
use crate::library::call;
use crate::{Result, sys};

/// An executable graph with no nodes. It belongs to the context that was current when it was made, and ends with it.
#[derive(Clone, Copy, Debug)]
pub struct EmptyGraph(pub(crate) GraphExec);

static PROBE_HAS_RUN: AtomicBool = AtomicBool::new(false);

extern "C" fn note_run(_: *mut c_void) {
    PROBE_HAS_RUN.store(true, Ordering::Release);
}

impl EmptyGraph {
    pub fn new(driver: &Driver) -> Result<Self> {
        instantiate(driver, None).map(Self)
    }

    /// Tests whether the driver honours a [replaced](crate::DriverCall::replace_graph) graph argument, which nothing
    /// promises. It launches a probe graph that a callback must replace, and checks that the probe did not run.
    pub fn can_replace(driver: &Driver, stream: Stream) -> Result<bool> {
        let probe = instantiate(driver, Some(sys::HostNode { r#fn: note_run as *const () as usize, userData: 0 }))?;
        PROBE_HAS_RUN.store(false, Ordering::Release);
        // SAFETY: the graph is ours, and only sets the flag.
        unsafe {
            let ran = driver.launch_graph(probe, stream).and_then(|()| driver.synchronize());
            let _ = call!(driver, cuGraphExecDestroy(probe.0));
            ran.map(|()| !PROBE_HAS_RUN.load(Ordering::Acquire))
        }
    }
}

fn instantiate(driver: &Driver, node: Option<sys::HostNode>) -> Result<GraphExec> {
    // SAFETY: the results are handles, and the node has no dependencies.
    unsafe {
        let graph = fetch!(driver, cuGraphCreate(0))?;
        let add = |node| fetch!(driver, cuGraphAddHostNode(graph, std::ptr::null(), 0, &node)).map(|_: usize| ());
        let exec = node.map_or(Ok(()), add).and_then(|()| fetch!(driver, cuGraphInstantiateWithFlags(graph, 0)));
        let _ = call!(driver, cuGraphDestroy(graph));
        exec.map(GraphExec)
    }
}
