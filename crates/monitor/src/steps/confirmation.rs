//! Decides when a loop is known not to be the layers of a model, which also repeat during its slow first step.

use gpuscope_stats::steps::MAX_LAYERS;

use super::step::Step;
use crate::time::SECOND;

/// Steps in a row that are alike must outnumber any model's layers, and take this long.
const MIN_RUN: u64 = 2 * SECOND;
/// This many need take no time, as they would make up enough passes of any model for the search to find those.
const AMPLE_STEPS: u64 = 5 * MAX_LAYERS as u64;
/// Any loop is confirmed once its steps have taken this long, as a longer loop would have been found by then.
const MAX_TIME: u64 = 10 * SECOND;

/// The evidence that a loop is the program's own.
#[derive(Default)]
pub struct LoopConfirmation {
    /// The number and the time of the latest steps in a row that had the usual number of launches.
    run: (u64, u64),
    time: u64,
}

impl LoopConfirmation {
    pub fn is_confirmed(&self) -> bool {
        let (steps, time) = self.run;
        self.time >= MAX_TIME || steps >= AMPLE_STEPS || (steps > MAX_LAYERS as u64 && time >= MIN_RUN)
    }

    /// Adds a step. `is_like` says whether it had the usual number of launches.
    pub fn add(&mut self, step: &Step, is_like: bool) {
        if !self.is_confirmed() {
            self.run = if is_like { (self.run.0 + step.count, self.run.1 + step.duration()) } else { (0, 0) };
            // One long wait, as for a compiler, is no evidence.
            self.time += step.duration().min(SECOND);
        }
    }
}
