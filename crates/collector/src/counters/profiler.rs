//! The counter profiler of this process, and exclusive access to its measurement state.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use gpuscope_cuda::{CallEffects, Cupti, Driver, Operations, Subscription};
use gpuscope_wire::counters::CounterSettings;

use super::first_launches::FirstLaunches;
use super::launch_lock::{LaunchGuard, LaunchLock};
use super::own_calls::OwnCalls;
use super::state::MeasurementState;
use super::{MeasureError, Result, SharedState};
use crate::connection::Connection;
use crate::fork_local::ForkLocal;
use crate::locking::lock;

static CURRENT: ForkLocal<Profiler> = ForkLocal::new();

/// The owner of all state of counter collection, and of the launch lock that guards measurements.
pub struct Profiler {
    pub(super) shared: SharedState,
    pub(super) operations: Operations,
    pub(super) call_effects: CallEffects,
    pub(super) first_launches: FirstLaunches,
    pub(super) launch_lock: LaunchLock,
    state: Mutex<MeasurementState>,
}

impl Profiler {
    /// The profiler of this process, if it collects counters.
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    pub fn init(
        connection: &'static Connection,
        settings: &'static CounterSettings,
        driver: &'static Driver,
        cupti: &'static Cupti,
    ) -> &'static Self {
        CURRENT.get_or_init(|| Self {
            shared: SharedState::new(connection, settings, driver, cupti),
            operations: Operations::new(cupti),
            call_effects: CallEffects::new(cupti),
            first_launches: FirstLaunches::default(),
            launch_lock: LaunchLock::default(),
            state: Mutex::new(MeasurementState::new(driver, cupti, settings)),
        })
    }

    /// Enables the callbacks that counter collection needs.
    pub fn prepare(&self, subscription: &Subscription) -> gpuscope_cuda::Result<()> {
        if !self.shared.connection.settings().has_timeline() {
            self.shared.kernel_tracer.prepare()?;
        }
        subscription.watch_modules_and_context_ends()?;
        if self.shared.launches_per_replay() > 1 {
            // CUPTI names some functions for which it has no callback.
            self.call_effects.function_ids().for_each(|id| _ = subscription.watch_driver_function(id, true));
        }
        self.operations.function_ids().try_for_each(|id| subscription.watch_driver_function(id, true))
    }

    /// The measurement state. Without the exclusive launch lock, use it only for bookkeeping.
    pub(super) fn state(&self) -> MutexGuard<'_, MeasurementState> {
        lock(&self.state)
    }

    /// Takes the launch lock exclusively, runs `work`, and returns the lock, which the program's launch then holds.
    pub(super) fn lock_and_measure(
        &self,
        work: impl FnOnce(&mut MeasurementState) -> Result<()>,
    ) -> Result<LaunchGuard<'_>> {
        let guard = self.launch_lock.lock_exclusive(Duration::MAX).filter(|_| !self.shared.is_capturing());
        let guard = guard.ok_or(MeasureError::CaptureBegan)?;
        let mut state = lock(&self.state);
        self.shared.tool_threads.enter_tool();
        let done = work(&mut state);
        self.shared.tool_threads.leave_tool();
        state.last_used = std::time::Instant::now();
        done.map(|()| guard)
    }

    /// Runs `work` under the exclusive launch lock. Does nothing if the lock is not free within `timeout`.
    pub(super) fn with_exclusive_lock(&self, timeout: Duration, work: impl FnOnce(&mut MeasurementState)) {
        if let Some(_guard) = self.launch_lock.lock_exclusive(timeout) {
            let _ours = OwnCalls::begin();
            work(&mut lock(&self.state));
        }
    }
}
