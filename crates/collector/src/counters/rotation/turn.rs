//! Following one plan, window by window.

use std::collections::VecDeque;
use std::time::Instant;

use gpuscope_cuda::{Context, RangeMode};
use gpuscope_wire::Channel;
use gpuscope_wire::counters::{CounterConfig, CounterError};
use gpuscope_wire::rotation::{LaunchSignature, RotationPlan, RotationUpdate, RotationWindow, TriggerMatcher};

use super::round::Round;
use super::signature_of;
use crate::counters::hardware::Hardware;
use crate::counters::hazards::waiting_hazard;
use crate::counters::idle::LaunchKey;
use crate::counters::memory::Flusher;
use crate::counters::offers::Occasion;
use crate::counters::work::Subject;
use crate::counters::{Profiler, Result};

pub struct Turn {
    pub context: Context,
    channel: Channel,
    setup: std::result::Result<CounterConfig, CounterError>,
    flusher: Option<Flusher>,
    /// For the largest window, so that one range profiler serves all. Each range that it has room for costs time.
    ranges: RangeMode,
    /// The first is being measured.
    windows: VecDeque<RotationWindow>,
    lookout: TriggerMatcher,
    round: Round,
    /// The launch that is being [tried out](Self::try_out).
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

    /// A window that stays away means that the loop is over, so the others are not waited for.
    pub fn has_ended(&self) -> bool {
        self.windows.front().is_none_or(|window| self.last_progress.elapsed() > window.timeout)
    }

    fn wants(&self, launch: LaunchSignature) -> bool {
        self.is_in_pass() || self.windows.front().is_some_and(|window| self.lookout.opens(window, launch))
    }

    /// Whether the window could begin with this kernel, at the right place.
    pub fn awaits(&self, launch: LaunchSignature) -> bool {
        self.windows.front().is_some_and(|window| window.launches[0].signature == launch)
    }

    /// Returns true for a launch that is not to be measured, and that needs no [`before`](Self::before) then.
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
        let (profiler, launch) = (occasion.profiler, signature_of(&subject.kernel.launch, subject.name.as_bytes()));
        let is_wanted = self.wants(launch) && (is_in_scope || self.is_in_pass());
        self.note(launch);
        let slot = self.windows.front().and_then(|window| window.launches.get(self.round.position()));
        let Some(slot) = slot.copied().filter(|_| is_wanted) else { return Ok(()) };
        if slot.signature.name != launch.name {
            self.give_up_window(profiler, hardware);
            return Ok(());
        }
        if waiting_hazard(profiler, occasion.site, &[subject]).is_some() {
            match profiler.idle.finishes_alone(subject.key()) {
                None => return self.try_out(profiler, hardware, subject.key()),
                Some(false) => {
                    self.give_up_window(profiler, hardware);
                    return Ok(());
                }
                Some(true) => {}
            }
        }
        if !self.is_in_pass() {
            let _ = self.channel.send(&RotationUpdate::Pass(self.round.pass()));
            self.round.start_pass(profiler, hardware, self.context, &self.setup, self.ranges)?;
        }
        self.round.add(occasion, subject, slot.is_wanted, self.flusher.as_ref())
    }

    /// In a pass, a launch blocks until its kernel has ended. So a launch that may be waiting for the program first runs
    /// uncounted, to see whether it finishes while the program is held. The window starts again in the next round.
    pub fn try_out(&mut self, profiler: &Profiler, hardware: &mut Hardware, launch: LaunchKey) -> Result<()> {
        std::mem::take(&mut self.round).abandon(profiler, hardware);
        profiler.idle.wait_for_queue(profiler.driver, self.context)?;
        self.trial = Some(launch);
        Ok(())
    }

    pub fn after(&mut self, profiler: &Profiler, hardware: &mut Hardware, was_launched: bool) {
        if let Some(launch) = self.trial.take().filter(|_| was_launched) {
            // A kernel that fails does so for the program too.
            let _ = profiler.idle.wait_for_launch(profiler.driver, self.context, launch);
            self.last_progress = Instant::now();
        }
        if !self.is_in_pass() {
            return;
        }
        if !was_launched || profiler.driver.synchronize().is_err() {
            return self.give_up_window(profiler, hardware);
        }
        if self.windows.front().is_some_and(|window| window.launches.len() == self.round.position())
            && let Some(report) = self.round.end_pass(profiler, hardware)
        {
            self.next_window(&report);
        }
        self.last_progress = Instant::now();
    }

    pub fn give_up_window(&mut self, profiler: &Profiler, hardware: &mut Hardware) {
        let _ = profiler.driver.in_context(self.context, || self.round.abandon(profiler, hardware));
        self.next_window(&RotationUpdate::Failed);
    }

    fn next_window(&mut self, report: &RotationUpdate) {
        self.windows.pop_front();
        (self.round, self.last_progress) = (Round::default(), Instant::now());
        if self.channel.send(report).is_err() {
            self.windows.clear();
        }
    }

    pub fn finish(mut self, profiler: &Profiler, hardware: &mut Hardware) {
        if !self.windows.is_empty() {
            self.give_up_window(profiler, hardware);
        }
        hardware.release();
        let _ = self.channel.send(&RotationUpdate::Done).and_then(|()| self.channel.receive::<()>());
    }
}
