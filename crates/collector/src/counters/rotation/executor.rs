//! The state of rotation in this process: looking for a loop, or running a plan.

use gpuscope_cuda::{Context, DriverCall};
use gpuscope_wire::rotation::LaunchSignature;

use super::active_plan::ActivePlan;
use super::loop_detector::LoopDetector;
use crate::counters::SharedState;
use crate::counters::hardware::CounterHardware;
use crate::cuda::Tracer;

/// Detects loops, and runs the rotation plans that the launcher sends.
#[derive(Default)]
pub struct RotationExecutor {
    pub(super) loop_detector: LoopDetector,
    /// The plan that is running, if any.
    pub(super) active_plan: Option<ActivePlan>,
}

impl RotationExecutor {
    /// Observes a launch, and returns whether it needs the exclusive launch lock. Most launches do not.
    pub(super) fn needs_exclusive_lock(
        &mut self,
        shared: &SharedState,
        call: &DriverCall,
        key: u64,
        kernel: Option<LaunchSignature>,
    ) -> bool {
        let SharedState { connection, driver, settings, .. } = shared;
        match &mut self.active_plan {
            Some(active_plan) if call.context() != Some(active_plan.context) => false,
            Some(active_plan) => active_plan.has_ended() || kernel.is_none_or(|kernel| !active_plan.skips(kernel)),
            None if settings.seeks_loops => {
                connection.control.state().is_capturing() && self.loop_detector.note(shared, key, call.correlation())
            }
            None => connection
                .control
                .requested_checkpoint(connection.pid)
                .is_some_and(|wanted| driver.current_device().is_ok_and(|own| own == wanted)),
        }
    }

    pub fn has_active_plan(&self) -> bool {
        self.active_plan.is_some()
    }

    pub fn is_counting(&self) -> bool {
        self.active_plan.as_ref().is_some_and(ActivePlan::is_in_pass)
    }

    /// Whether it is time to [`finish`](Self::finish).
    pub fn has_ended(&self) -> bool {
        self.active_plan.as_ref().is_some_and(ActivePlan::has_ended)
    }

    pub fn after(&mut self, shared: &SharedState, hardware: &mut CounterHardware, was_launched: bool) {
        self.active_plan.iter_mut().for_each(|active_plan| active_plan.after(shared, hardware, was_launched));
    }

    /// Abandons the current window if a pass is open, because work has come that the plan does not contain.
    pub fn break_pass(&mut self, shared: &SharedState, hardware: &mut CounterHardware) {
        self.active_plan
            .iter_mut()
            .filter(|active_plan| active_plan.is_in_pass())
            .for_each(|active_plan| active_plan.abandon_window(shared, hardware));
    }

    /// Releases the counters, and resumes the timeline.
    pub fn finish(&mut self, shared: &SharedState, hardware: &mut CounterHardware) {
        if let Some(active_plan) = self.active_plan.take() {
            let _ = shared.driver.in_context(active_plan.context, || active_plan.finish(shared, hardware));
            self.loop_detector.reset();
            Tracer::current().into_iter().for_each(|tracer| tracer.sync_with_control_after(|| ()));
        }
    }

    pub fn forget(&mut self, shared: &SharedState, hardware: &mut CounterHardware, context: Context) {
        if self.active_plan.as_ref().is_some_and(|active_plan| active_plan.context == context) {
            self.finish(shared, hardware);
        }
    }
}
