//! Keeps graph launches outside capture windows out of a trace of whole graphs.
//!
//! CUPTI crashes when it traces, as a whole, a graph that was instantiated while that kind of record was off. So the
//! kind stays on for the whole run, and the records of launches outside the windows are dropped here.

use std::sync::Mutex;

use gpuscope_cuda::{DriverCall, sys};
use rustc_hash::FxHashSet;

use crate::locking::lock;

/// The correlation ids of graph launches that were made outside a window, and whose records have not come yet.
#[derive(Default)]
pub struct UntracedGraphLaunches(Mutex<FxHashSet<u32>>);

impl UntracedGraphLaunches {
    /// The driver functions that launch a graph.
    pub const FUNCTIONS: [u32; 2] =
        [sys::CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, sys::CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch_ptsz];

    /// Handles the callback of one of [`Self::FUNCTIONS`].
    pub fn observe(&self, call: &DriverCall, is_tracing: bool) {
        if call.is_entering() && !is_tracing {
            lock(&self.0).insert(call.correlation());
        } else if !call.is_entering() && !call.has_succeeded() {
            self.take(call.correlation());
        }
    }

    /// Returns whether the launch was made outside a window, and forgets it.
    pub fn take(&self, correlation: u32) -> bool {
        lock(&self.0).remove(&correlation)
    }
}
