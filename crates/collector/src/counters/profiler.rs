//! The counter profiler of this process, and exclusive access to its measurement state.

use std::sync::{Mutex, MutexGuard, Once};
use std::time::Duration;

use gpuscope_cuda::{Cupti, Driver, Operations, Subscription};
use gpuscope_wire::counters::CounterSettings;

use super::bench::Bench;
use super::debuts::Debuts;
use super::gate::{Gate, Pass};
use super::own_calls::OwnCalls;
use super::{MeasureError, Result, SharedState};
use crate::fork_local::ForkLocal;
use crate::link::Link;
use crate::locking::lock;

static CURRENT: ForkLocal<Profiler> = ForkLocal::new();

/// The owner of all state of counter collection, and of the launch lock that guards measurements.
pub struct Profiler {
    pub(super) shared: SharedState,
    pub(super) operations: Operations,
    pub(super) debuts: Debuts,
    pub(super) gate: Gate,
    /// Sends the GPUs' properties in a run without a timeline.
    pub(super) described: Once,
    bench: Mutex<Bench>,
}

impl Profiler {
    /// The profiler of this process, if it collects counters.
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    pub fn init(
        link: &'static Link,
        settings: &'static CounterSettings,
        driver: &'static Driver,
        cupti: &'static Cupti,
    ) -> &'static Self {
        CURRENT.get_or_init(|| Self {
            shared: SharedState::new(link, settings, driver, cupti),
            operations: Operations::new(cupti),
            debuts: Debuts::default(),
            gate: Gate::default(),
            described: Once::new(),
            bench: Mutex::new(Bench::new(driver, cupti, settings)),
        })
    }

    /// Enables the callbacks that counter collection needs.
    pub fn prepare(&self, subscription: &Subscription) -> gpuscope_cuda::Result<()> {
        if !self.shared.link.settings().has_timeline() {
            self.shared.traces.prepare()?;
        }
        subscription.watch_modules_and_context_ends()?;
        self.operations.function_ids().try_for_each(|id| subscription.watch_driver_function(id, true))
    }

    /// The measurement state. Without the exclusive launch lock, use it only for bookkeeping.
    pub(super) fn bench(&self) -> MutexGuard<'_, Bench> {
        lock(&self.bench)
    }

    /// Takes the launch lock exclusively, runs `work`, and returns the lock, which the program's launch then holds.
    pub(super) fn take_gate(&self, work: impl FnOnce(&mut Bench) -> Result<()>) -> Result<Pass<'_>> {
        let pass = self.gate.take(Duration::MAX).filter(|_| !self.shared.is_capturing());
        let pass = pass.ok_or(MeasureError::CaptureBegan)?;
        let mut bench = lock(&self.bench);
        self.shared.tool_threads.enter_tool();
        let done = work(&mut bench);
        self.shared.tool_threads.leave_tool();
        bench.last_used = std::time::Instant::now();
        done.map(|()| pass)
    }

    /// Runs `work` under the exclusive launch lock. Does nothing if the lock is not free within `timeout`.
    pub(super) fn when_alone(&self, patience: Duration, work: impl FnOnce(&mut Bench)) {
        if let Some(_pass) = self.gate.take(patience) {
            let _ours = OwnCalls::begin();
            work(&mut lock(&self.bench));
        }
    }
}
