//! The state of rotation in this process: looking for a loop, or running a plan.

use gpuscope_cuda::{Context, DriverCall};
use gpuscope_wire::rotation::LaunchSignature;

use super::repeats::Repeats;
use super::turn::Turn;
use crate::counters::SharedState;
use crate::counters::hardware::Hardware;
use crate::cuda::Tracer;

/// Detects loops, and runs the rotation plans that the launcher sends.
#[derive(Default)]
pub struct Rotor {
    pub(super) repeats: Repeats,
    /// The plan that is running, if any.
    pub(super) turn: Option<Turn>,
}

impl Rotor {
    /// Observes a launch, and returns whether it needs the exclusive launch lock. Most launches do not.
    pub(super) fn needs_gate(
        &mut self,
        shared: &SharedState,
        call: &DriverCall,
        key: u64,
        kernel: Option<LaunchSignature>,
    ) -> bool {
        let SharedState { link, driver, settings, .. } = shared;
        match &mut self.turn {
            Some(turn) if call.context() != Some(turn.context) => false,
            Some(turn) => turn.has_ended() || kernel.is_none_or(|kernel| !turn.lets_pass(kernel)),
            None if settings.seeks_loops => {
                link.control.state().is_capturing() && self.repeats.note(shared, key, call.correlation())
            }
            None => link
                .control
                .requested_checkpoint(link.pid)
                .is_some_and(|wanted| driver.current_device().is_ok_and(|own| own == wanted)),
        }
    }

    pub fn is_turning(&self) -> bool {
        self.turn.is_some()
    }

    pub fn is_counting(&self) -> bool {
        self.turn.as_ref().is_some_and(Turn::is_in_pass)
    }

    /// Whether it is time to [`finish`](Self::finish).
    pub fn has_ended(&self) -> bool {
        self.turn.as_ref().is_some_and(Turn::has_ended)
    }

    pub fn after(&mut self, shared: &SharedState, hardware: &mut Hardware, was_launched: bool) {
        self.turn.iter_mut().for_each(|turn| turn.after(shared, hardware, was_launched));
    }

    /// Abandons the current window if a pass is open, because work has come that the plan does not contain.
    pub fn break_pass(&mut self, shared: &SharedState, hardware: &mut Hardware) {
        self.turn.iter_mut().filter(|turn| turn.is_in_pass()).for_each(|turn| turn.give_up_window(shared, hardware));
    }

    /// Releases the counters, and resumes the timeline.
    pub fn finish(&mut self, shared: &SharedState, hardware: &mut Hardware) {
        if let Some(turn) = self.turn.take() {
            let _ = shared.driver.in_context(turn.context, || turn.finish(shared, hardware));
            self.repeats.start_afresh();
            Tracer::current().into_iter().for_each(|tracer| tracer.follow_control_after(|| ()));
        }
    }

    pub fn forget(&mut self, shared: &SharedState, hardware: &mut Hardware, context: Context) {
        if self.turn.as_ref().is_some_and(|turn| turn.context == context) {
            self.finish(shared, hardware);
        }
    }
}
