//! Keeps graph launches outside capture windows out of a trace of whole graphs.
//!
//! CUPTI crashes when it traces, as a whole, a graph that was instantiated while that kind of record was off. So the
//! kind stays on for the whole run, and the records of launches outside the windows are dropped here.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Once};

use gpuscope_cuda::{CuptiClient, CuptiSwitch, DriverCall, Result, Subscription, sys};
use rustc_hash::FxHashSet;

use crate::locking::lock;

const WHOLE_GRAPHS: CuptiSwitch = CuptiSwitch::Kind(sys::CUPTI_ACTIVITY_KIND_GRAPH_TRACE);

/// The tracing of graphs as a whole. It is switched on at most once, so no graph is ever made in a gap of it.
pub struct WholeGraphTracing {
    first_switch: Once,
    is_on: AtomicBool,
}

impl Default for WholeGraphTracing {
    fn default() -> Self {
        Self { first_switch: Once::new(), is_on: AtomicBool::new(false) }
    }
}

impl WholeGraphTracing {
    /// Switches it on, unless it has begun or ended before. Other threads that call this meanwhile wait for it.
    pub fn begin(&self, subscription: &Subscription) -> Result<()> {
        let mut result = Ok(());
        self.first_switch.call_once(|| {
            result = subscription.switch(CuptiClient::Collector, WHOLE_GRAPHS, true);
            self.is_on.store(result.is_ok(), Ordering::Release);
        });
        result
    }

    /// Switches it off for good, so that the kernels of graphs are traced.
    pub fn end(&self, subscription: &Subscription) {
        self.first_switch.call_once(|| ());
        if self.is_on.swap(false, Ordering::AcqRel) {
            let _ = subscription.switch(CuptiClient::Collector, WHOLE_GRAPHS, false);
        }
    }

    pub fn is_on(&self) -> bool {
        self.is_on.load(Ordering::Acquire)
    }
}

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
