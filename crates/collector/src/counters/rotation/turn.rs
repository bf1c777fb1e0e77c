//! Runs one rotation plan, window by window.

use std::collections::VecDeque;
use std::time::Instant;

use gpuscope_cuda::{Context, Launch, RangeMode};
use gpuscope_wire::Channel;
use gpuscope_wire::counters::{CounterConfig, CounterError};
use gpuscope_wire::rotation::{
    LaunchSignature, RotationPlan, RotationUpdate, RotationWindow, TriggerMatcher, hash_name,
};

use super::round::Round;

use crate::counters::hardware::Hardware;
use crate::counters::hazards::waiting_hazard;
use crate::counters::idle::LaunchKey;
use crate::counters::launch_context::Occasion;
use crate::counters::memory::Flusher;
use crate::counters::work::Subject;
use crate::counters::{Result, SharedState};

/// A rotation plan that is running in one context.
pub struct Turn {
    pub context: Context,
    channel: Channel,
    setup: std::result::Result<CounterConfig, CounterError>,
    flusher: Option<Flusher>,
    /// Sized for the largest window, so that one range profiler serves all. Each range that it has room for costs time.
    ranges: RangeMode,
    /// The windows that are left. The first one is being measured.
    windows: VecDeque<RotationWindow>,
    lookout: TriggerMatcher,
    round: Round,
    /// The launch that is on a [trial run](Self::try_out).
    trial: Option<LaunchKey>,
    last_progress: Instant,
}

impl Turn {
    pub fn new(
        channel: Channel,
        context: Context,
        RotationPlan { config: setup, windows }: RotationPlan,
        flusher: Option<Flusher>,
    ) -> Self {
        let flush_kernels = flusher.as_ref().map_or(0, Flusher::kernels) as usize;
        let ranges_of = |RotationWindow { launches: slots, .. }: &RotationWindow| {
            slots.len() + flush_kernels * slots.iter().filter(|slot| slot.is_wanted).count()
        };
        let ranges = RangeMode::Kernels(windows.iter().map(ranges_of).max().unwrap_or(1));
        let (windows, lookout, round) = (windows.into(), TriggerMatcher::default(), Round::default());
        Self {
            context,
            channel,
            setup,
            flusher,
            ranges,
            windows,
            lookout,
            round,
            trial: None,
            last_progress: Instant::now(),
        }
    }

    pub fn is_in_pass(&self) -> bool {
        self.round.is_in_pass()
    }

    /// Whether no window is left, or the current one has timed out. A timeout means that the loop is over, so the other
    /// windows are not waited for.
    pub fn has_ended(&self) -> bool {
        self.windows.front().is_none_or(|window| self.last_progress.elapsed() > window.timeout)
    }

    fn wants(&self, launch: LaunchSignature) -> bool {
        self.is_in_pass() || self.windows.front().is_some_and(|window| self.lookout.opens(window, launch))
    }

    /// Whether the current window begins with this kernel, regardless of its trigger.
    pub fn awaits(&self, launch: LaunchSignature) -> bool {
        self.windows.front().is_some_and(|window| window.launches[0].signature == launch)
    }

    /// Returns true for a launch that is not to be measured. Such a launch is observed, and needs no
    /// [`before`](Self::before).
    pub fn lets_pass(&mut self, launch: LaunchSignature) -> bool {
        let passes = !self.wants(launch);
        if passes {
            self.note(launch);
        }
        passes
    }

    pub fn note(&mut self, launch: LaunchSignature) {
        self.lookout.observe(launch);
    }

    pub fn before(
        &mut self,
        occasion: &Occasion,
        hardware: &mut Hardware,
        subject: &Subject,
        is_in_scope: bool,
    ) -> Result<()> {
        let (shared, launch) = (occasion.shared, signature_of(&subject.kernel.launch, subject.name.as_bytes()));
        let is_wanted = self.wants(launch) && (is_in_scope || self.is_in_pass());
        self.note(launch);
        let slot = self.windows.front().and_then(|window| window.launches.get(self.round.position()));
        let Some(slot) = slot.copied().filter(|_| is_wanted) else { return Ok(()) };
        if slot.signature.name != launch.name {
            self.give_up_window(shared, hardware);
            return Ok(());
        }
        if waiting_hazard(shared, occasion.site, &[subject]).is_some() {
            match shared.idle.finishes_alone(subject.key()) {
                None => return self.try_out(shared, hardware, subject.key()),
                Some(false) => {
                    self.give_up_window(shared, hardware);
                    return Ok(());
                }
                Some(true) => {}
            }
        }
        if !self.is_in_pass() {
            let _ = self.channel.send(&RotationUpdate::Pass(self.round.pass()));
            log::debug!("starting pass {} of a rotation window", self.round.pass() + 1);
            self.round.start_pass(shared, hardware, self.context, &self.setup, self.ranges)?;
        }
        self.round.add(occasion, subject, slot.is_wanted, self.flusher.as_ref())
    }

    /// In a pass, a launch blocks until its kernel has ended. So a launch that may be waiting for the program first
    /// runs uncounted, to see whether it finishes while the program is blocked. The window starts again in the next
    /// iteration.
    pub fn try_out(&mut self, shared: &SharedState, hardware: &mut Hardware, launch: LaunchKey) -> Result<()> {
        std::mem::take(&mut self.round).abandon(shared, hardware);
        shared.idle.wait_for_queue(shared.driver, self.context)?;
        log::debug!("a launch may be waiting for the program, so it first runs uncounted");
        self.trial = Some(launch);
        Ok(())
    }

    pub fn after(&mut self, shared: &SharedState, hardware: &mut Hardware, was_launched: bool) {
        if let Some(launch) = self.trial.take().filter(|_| was_launched) {
            // If the kernel fails, the program gets the same error.
            let _ = shared.idle.wait_for_launch(shared.driver, self.context, launch);
            self.last_progress = Instant::now();
        }
        if !self.is_in_pass() {
            return;
        }
        if !was_launched || shared.driver.synchronize().is_err() {
            return self.give_up_window(shared, hardware);
        }
        if self.windows.front().is_some_and(|window| window.launches.len() == self.round.position())
            && let Some(report) = self.round.end_pass(shared, hardware)
        {
            self.next_window(&report);
        }
        self.last_progress = Instant::now();
    }

    pub fn give_up_window(&mut self, shared: &SharedState, hardware: &mut Hardware) {
        let _ = shared.driver.in_context(self.context, || self.round.abandon(shared, hardware));
        self.next_window(&RotationUpdate::Failed);
    }

    fn next_window(&mut self, report: &RotationUpdate) {
        self.windows.pop_front();
        let outcome = if matches!(report, RotationUpdate::Failed) { "abandoned" } else { "finished" };
        log::debug!("{outcome} a rotation window; {} are left", self.windows.len());
        (self.round, self.last_progress) = (Round::default(), Instant::now());
        if self.channel.send(report).is_err() {
            self.windows.clear();
        }
    }

    pub fn finish(mut self, shared: &SharedState, hardware: &mut Hardware) {
        if !self.windows.is_empty() {
            self.give_up_window(shared, hardware);
        }
        hardware.release();
        let _ = self.channel.send(&RotationUpdate::Done).and_then(|()| self.channel.receive::<()>());
    }
}

pub fn signature_of(launch: &Launch, name: &[u8]) -> LaunchSignature {
    LaunchSignature { name: hash_name(name), grid: launch.grid, block: launch.block }
}
