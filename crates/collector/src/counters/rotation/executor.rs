//! The state of rotation in this process: looking for a loop, or running a plan.

use std::ffi::CStr;

use gpuscope_cubin::is_collective;
use gpuscope_cuda::{Context, DriverCall, Operation};

use super::active_plan::{ActivePlan, signature_of};
use super::checkpoint_trigger::CheckpointTrigger;
use crate::counters::SharedState;
use crate::counters::hardware::CounterHardware;
use crate::counters::steady::LoopState;
use crate::cuda::Tracer;

/// Makes checkpoints, and runs the rotation plans that the launcher sends.
#[derive(Default)]
pub struct RotationExecutor {
    pub(super) checkpoint_trigger: CheckpointTrigger,
    /// The plan that is running, if any.
    pub(super) active_plan: Option<ActivePlan>,
    /// The [stretch](LoopState::stretch) in which the last checkpoint was made.
    pub(super) checked_stretch: u32,
}

impl RotationExecutor {
    /// Observes a launch, and returns whether it needs the exclusive launch lock. Most launches do not.
    pub(super) fn needs_exclusive_lock(
        &mut self,
        shared: &SharedState,
        call: &DriverCall,
        operation: &Operation,
    ) -> bool {
        let SharedState { connection, driver, settings, .. } = shared;
        let has_ended = self.has_ended(shared);
        match (&mut self.active_plan, operation) {
            (Some(active_plan), _) if call.context() != Some(active_plan.context) => false,
            // Passing over this launch could end the iteration under another thread's, whose pass would then stay open.
            (Some(active_plan), _) if active_plan.has_pending_launch() => true,
            (Some(active_plan), Operation::Launch(launch, Some(name))) if !has_ended => {
                let signature = signature_of(launch, name.to_bytes());
                let is_needed = active_plan.wants(signature) || breaks_window(active_plan, name);
                if !is_needed {
                    active_plan.pass_over(signature);
                }
                is_needed
            }
            (Some(_), _) => true,
            (None, _) if settings.seeks_loops => {
                connection.control.state().is_capturing() && self.checkpoint_trigger.note(shared, call, operation)
            }
            (None, _) => {
                let control = &connection.control;
                let is_wanted = |wanted| driver.current_device().is_ok_and(|own| own == wanted);
                let is_requested = control.requested_checkpoint(connection.pid).is_some_and(is_wanted);
                let LoopState { is_steady, is_tuning, stretch, .. } = shared.steady.state();
                let has_settled = is_steady && stretch != self.checked_stretch && control.state().is_capturing();
                // After the last capture window no step is timed, so no loop can settle.
                (is_requested && (is_steady || (control.windows_used_up() && !is_tuning)))
                    || (has_settled && settings.steady.is_some_and(|rule| rule.makes_checkpoint))
            }
        }
    }

    pub fn has_active_plan(&self) -> bool {
        self.active_plan.is_some()
    }

    /// Whether it is time to [`finish`](Self::finish). A new kernel ends a plan, so that the timeline has what follows.
    pub fn has_ended(&self, shared: &SharedState) -> bool {
        self.active_plan.as_ref().is_some_and(|active_plan| {
            let LoopState { is_tuning, stretch, .. } = shared.steady.state();
            let has_left_loop = stretch != self.checked_stretch && !shared.connection.control.windows_used_up();
            active_plan.has_ended() || is_tuning || has_left_loop
        })
    }

    pub fn after(&mut self, shared: &SharedState, hardware: &mut CounterHardware, was_launched: bool) {
        self.active_plan.iter_mut().for_each(|active_plan| active_plan.after(shared, hardware, was_launched));
    }

    /// Releases the counters, and resumes the timeline.
    pub fn finish(&mut self, shared: &SharedState, hardware: &mut CounterHardware) {
        if let Some(active_plan) = self.active_plan.take() {
            let _ = shared.driver.in_context(active_plan.context, || active_plan.finish(shared, hardware));
            self.checkpoint_trigger.reset();
            shared.steady.wait_for_timed_steps();
            Tracer::current().into_iter().for_each(|tracer| tracer.sync_with_control_after(|| ()));
        }
    }

    pub fn forget(&mut self, shared: &SharedState, hardware: &mut CounterHardware, context: Context) {
        if self.active_plan.as_ref().is_some_and(|active_plan| active_plan.context == context) {
            self.finish(shared, hardware);
        }
    }
}

/// Whether the kernel is a collective inside a window. It may wait for a peer on the same GPU, so no pass may be open.
pub(super) fn breaks_window(active_plan: &ActivePlan, kernel: &CStr) -> bool {
    active_plan.is_in_window() && is_collective(&kernel.to_string_lossy())
}
