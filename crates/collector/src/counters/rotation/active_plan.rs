//! Runs one rotation plan, window by window.

use std::collections::VecDeque;
use std::time::Instant;

use gpuscope_cuda::{Context, Launch, RangeMode};
use gpuscope_wire::Channel;
use gpuscope_wire::counters::{CounterConfig, CounterError};
use gpuscope_wire::rotation::{
    LaunchSignature, RotationPlan, RotationUpdate, RotationWindow, TriggerMatcher, hash_name,
};

use super::window_passes::WindowPasses;

use crate::counters::hardware::CounterHardware;
use crate::counters::hazards::waiting_hazard;
use crate::counters::idle::LaunchKey;
use crate::counters::launch_context::LaunchContext;
use crate::counters::memory::CacheFlusher;
use crate::counters::work::LoadedKernel;
use crate::counters::{Result, SharedState};

/// A rotation plan that is running in one context.
pub struct ActivePlan {
    pub context: Context,
    channel: Channel,
    config: std::result::Result<CounterConfig, CounterError>,
    flusher: Option<CacheFlusher>,
    /// Sized for the largest window, so that one range profiler serves all. Each range that it has room for costs time.
    ranges: RangeMode,
    /// The windows that are left. The first one is being measured.
    windows: VecDeque<RotationWindow>,
    matcher: TriggerMatcher,
    window_passes: WindowPasses,
    /// The launch that is on a [trial run](Self::start_trial_run).
    trial: Option<LaunchKey>,
    last_progress: Instant,
}

impl ActivePlan {
    pub fn new(
        channel: Channel,
        context: Context,
        RotationPlan { config, windows }: RotationPlan,
        flusher: Option<CacheFlusher>,
    ) -> Self {
        let flush_kernels = flusher.as_ref().map_or(0, CacheFlusher::kernels) as usize;
        let ranges_of = |RotationWindow { launches, .. }: &RotationWindow| {
            launches.len() + flush_kernels * launches.iter().filter(|planned| planned.is_wanted).count()
        };
        let ranges = RangeMode::Kernels(windows.iter().map(ranges_of).max().unwrap_or(1));
        let windows = windows.into();
        let matcher = TriggerMatcher::default();
        let window_passes = WindowPasses::default();
        Self {
            context,
            channel,
            config,
            flusher,
            ranges,
            windows,
            matcher,
            window_passes,
            trial: None,
            last_progress: Instant::now(),
        }
    }

    pub fn is_in_pass(&self) -> bool {
        self.window_passes.is_in_pass()
    }

    /// Whether no window is left, or the current one has timed out. A timeout means that the loop is over, so the other
    /// windows are not waited for.
    pub fn has_ended(&self) -> bool {
        self.windows.front().is_none_or(|window| self.last_progress.elapsed() > window.timeout)
    }

    fn wants(&self, launch: LaunchSignature) -> bool {
        self.is_in_pass() || self.windows.front().is_some_and(|window| self.matcher.opens(window, launch))
    }

    /// Whether the current window begins with this kernel, regardless of its trigger.
    pub fn awaits(&self, launch: LaunchSignature) -> bool {
        self.windows.front().is_some_and(|window| window.launches[0].signature == launch)
    }

    /// Returns true for a launch that is not to be measured. Such a launch is observed, and needs no
    /// [`before`](Self::before).
    pub fn skips(&mut self, launch: LaunchSignature) -> bool {
        let passes = !self.wants(launch);
        if passes {
            self.note(launch);
        }
        passes
    }

    pub fn note(&mut self, launch: LaunchSignature) {
        self.matcher.observe(launch);
    }

    pub fn before(
        &mut self,
        launch_context: &LaunchContext,
        hardware: &mut CounterHardware,
        loaded: &LoadedKernel,
        is_in_scope: bool,
    ) -> Result<()> {
        let shared = launch_context.shared;
        let launch = signature_of(&loaded.kernel.launch, loaded.name.as_bytes());
        let is_wanted = self.wants(launch) && (is_in_scope || self.is_in_pass());
        self.note(launch);
        let planned = self.windows.front().and_then(|window| window.launches.get(self.window_passes.position()));
        let Some(planned) = planned.copied().filter(|_| is_wanted) else { return Ok(()) };
        if planned.signature.name != launch.name {
            self.abandon_window(shared, hardware);
            return Ok(());
        }
        if waiting_hazard(shared, launch_context.target, &[loaded]).is_some() {
            match shared.idle.finishes_alone(loaded.key()) {
                None => return self.start_trial_run(shared, hardware, loaded.key()),
                Some(false) => {
                    self.abandon_window(shared, hardware);
                    return Ok(());
                }
                Some(true) => {}
            }
        }
        if !self.is_in_pass() {
            let _ = self.channel.send(&RotationUpdate::Pass(self.window_passes.pass()));
            log::debug!("starting pass {} of a rotation window", self.window_passes.pass() + 1);
            self.window_passes.start_pass(shared, hardware, self.context, &self.config, self.ranges)?;
        }
        self.window_passes.add(launch_context, loaded, planned.is_wanted, self.flusher.as_ref())
    }

    /// In a pass, a launch blocks until its kernel has ended. So a launch that may be waiting for the program first
    /// runs uncounted, to see whether it finishes while the program is blocked. The window starts again in the next
    /// iteration.
    pub fn start_trial_run(
        &mut self,
        shared: &SharedState,
        hardware: &mut CounterHardware,
        launch: LaunchKey,
    ) -> Result<()> {
        std::mem::take(&mut self.window_passes).abandon(shared, hardware);
        shared.idle.wait_for_queue(shared.driver, self.context)?;
        log::debug!("a launch may be waiting for the program, so it first runs uncounted");
        self.trial = Some(launch);
        Ok(())
    }

    pub fn after(&mut self, shared: &SharedState, hardware: &mut CounterHardware, was_launched: bool) {
        if let Some(launch) = self.trial.take().filter(|_| was_launched) {
            // If the kernel fails, the program gets the same error.
            let _ = shared.idle.wait_for_launch(shared.driver, self.context, launch);
            self.last_progress = Instant::now();
        }
        if !self.is_in_pass() {
            return;
        }
        if !was_launched || shared.driver.synchronize().is_err() {
            return self.abandon_window(shared, hardware);
        }
        if self.windows.front().is_some_and(|window| window.launches.len() == self.window_passes.position())
            && let Some(update) = self.window_passes.end_pass(shared, hardware)
        {
            self.next_window(&update);
        }
        self.last_progress = Instant::now();
    }

    pub fn abandon_window(&mut self, shared: &SharedState, hardware: &mut CounterHardware) {
        let _ = shared.driver.in_context(self.context, || self.window_passes.abandon(shared, hardware));
        self.next_window(&RotationUpdate::Failed);
    }

    fn next_window(&mut self, update: &RotationUpdate) {
        self.windows.pop_front();
        let outcome = if matches!(update, RotationUpdate::Failed) { "abandoned" } else { "finished" };
        log::debug!("{outcome} a rotation window; {} are left", self.windows.len());
        (self.window_passes, self.last_progress) = (WindowPasses::default(), Instant::now());
        if self.channel.send(update).is_err() {
            self.windows.clear();
        }
    }

    pub fn finish(mut self, shared: &SharedState, hardware: &mut CounterHardware) {
        if !self.windows.is_empty() {
            self.abandon_window(shared, hardware);
        }
        hardware.release();
        let _ = self.channel.send(&RotationUpdate::Done).and_then(|()| self.channel.receive::<()>());
    }
}

pub fn signature_of(launch: &Launch, name: &[u8]) -> LaunchSignature {
    LaunchSignature { name: hash_name(name), grid: launch.grid, block: launch.block }
}
