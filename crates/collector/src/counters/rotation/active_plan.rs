//! Runs one rotation plan, window by window.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

use gpuscope_cuda::{Context, Launch};
use gpuscope_wire::Channel;
use gpuscope_wire::counters::{CounterConfig, CounterError, SkipReason};
use gpuscope_wire::rotation::{
    LaunchSignature, RotationPlan, RotationUpdate, RotationWindow, TriggerMatcher, Unmeasurable, WindowFailure,
    hash_name,
};

use super::window_passes::WindowPasses;
use crate::counters::hardware::CounterHardware;
use crate::counters::hazards::waiting_hazard;
use crate::counters::idle::LaunchKey;
use crate::counters::launch_context::LaunchContext;
use crate::counters::memory::CacheFlusher;
use crate::counters::work::LoadedKernel;
use crate::counters::{Result, SharedState};

/// One run of the program through the launches of the current window.
#[derive(Clone, Copy, Default)]
struct Iteration {
    /// The offset of the next kernel, and the index of the window's next launch.
    offset: usize,
    next: usize,
    /// Whether the iteration is not counted, because it has a [trial run](ActivePlan::start_trial_run).
    has_trial: bool,
}

/// What remains to be done when the program's launch has returned.
enum PendingLaunch {
    Counted,
    Trial(LaunchKey),
}

/// A rotation plan that is running in one context.
pub struct ActivePlan {
    pub context: Context,
    channel: Channel,
    config: std::result::Result<CounterConfig, CounterError>,
    flusher: Option<CacheFlusher>,
    /// The windows that are left. The first one is being measured.
    windows: VecDeque<RotationWindow>,
    matcher: TriggerMatcher,
    iteration: Option<Iteration>,
    window_passes: WindowPasses,
    pending: Option<PendingLaunch>,
    /// When the last launch of a window was made, and the number of kernels since.
    last_progress: (Instant, usize),
}

impl ActivePlan {
    pub fn new(
        channel: Channel,
        context: Context,
        RotationPlan { config, windows, history }: RotationPlan,
        flusher: Option<CacheFlusher>,
    ) -> Self {
        Self {
            context,
            channel,
            config,
            flusher,
            windows: windows.into(),
            matcher: TriggerMatcher::after(history),
            iteration: None,
            window_passes: WindowPasses::default(),
            pending: None,
            last_progress: (Instant::now(), 0),
        }
    }

    /// Whether no window is left, or the current one has not recurred. Its loop is then over, so the other windows are
    /// not waited for.
    pub fn has_ended(&self) -> bool {
        let (time, launches) = self.last_progress;
        self.windows.front().is_none_or(|window| launches > window.max_gap || time.elapsed() > window.timeout)
    }

    pub fn is_in_window(&self) -> bool {
        self.iteration.is_some()
    }

    /// Whether a launch is between [`before`](Self::before) and [`after`](Self::after).
    pub fn has_pending_launch(&self) -> bool {
        self.pending.is_some()
    }

    /// Whether the next kernel is one of the current window's, or takes the place of one.
    pub fn wants(&self, launch: LaunchSignature) -> bool {
        self.windows.front().is_some_and(|window| match self.iteration {
            Some(Iteration { offset, next, .. }) => window.launches.get(next).is_some_and(|own| own.offset == offset),
            None => self.matcher.opens(window, launch),
        })
    }

    /// The indices of the window's launches that may be among the next kernels, which are those of a graph.
    pub fn wanted_among(&self, launches: &[LaunchSignature]) -> Range<usize> {
        let Some(window) = self.windows.front() else { return 0..0 };
        let opening = || {
            let at = launches.iter().position(|launch| *launch == window.launches[0].signature)?;
            Some((0, launches.len() - at))
        };
        let (first, end) = match self.iteration {
            Some(Iteration { offset, next, .. }) => (next, offset + launches.len()),
            None => opening().unwrap_or_default(),
        };
        first..window.launches.partition_point(|launch| launch.offset < end)
    }

    /// Notes a kernel that is not measured.
    pub fn pass_over(&mut self, launch: LaunchSignature) {
        let is_planned = self.is_in_window() && self.wants(launch);
        self.advance(launch, is_planned);
        self.end_complete_iteration();
    }

    fn advance(&mut self, launch: LaunchSignature, is_planned: bool) {
        self.matcher.observe(launch);
        self.last_progress.1 += 1;
        if let Some(iteration) = &mut self.iteration {
            iteration.offset += 1;
            iteration.next += usize::from(is_planned);
        }
    }

    /// Returns whether the program has passed the window's last launch.
    fn end_complete_iteration(&mut self) -> bool {
        let length = self.windows.front().map_or(0, |window| window.launches.len());
        self.iteration.take_if(|iteration| iteration.next == length).is_some()
    }

    /// Prepares to count a kernel if the window wants it. The launch lock must be held exclusively.
    pub fn before(
        &mut self,
        launch_context: &LaunchContext,
        hardware: &mut CounterHardware,
        loaded: &LoadedKernel,
        is_in_scope: bool,
    ) -> Result<()> {
        let shared = launch_context.shared;
        let launch = signature_of(&loaded.kernel.launch, loaded.name.as_bytes());
        if !self.wants(launch) || !(is_in_scope || self.is_in_window()) {
            self.pass_over(launch);
            return Ok(());
        }
        let Iteration { next, has_trial, .. } = *self.iteration.get_or_insert_default();
        self.advance(launch, true);
        let window = &self.windows[0];
        let (planned, length) = (window.launches[next].signature, window.launches.len());
        let may_wait = waiting_hazard(shared, launch_context.target, &[loaded]).is_some();
        let prepared = match if may_wait { shared.idle.finishes_alone(loaded.key()) } else { Some(true) } {
            _ if planned.name != launch.name => {
                self.abandon_window(shared, hardware, WindowFailure::LoopChanged);
                Ok(())
            }
            Some(false) => {
                let cause = Unmeasurable::Skipped(SkipReason::WaitsForProgram);
                self.abandon_window(shared, hardware, WindowFailure::Unmeasurable(next..next + 1, cause));
                Ok(())
            }
            None => self.start_trial_run(shared, hardware, loaded.key()),
            Some(true) if has_trial => Ok(()),
            Some(true) => self.count(launch_context, hardware, loaded, length),
        };
        prepared.inspect_err(|_| self.abandon_window(shared, hardware, WindowFailure::LoopChanged))
    }

    /// Makes the hardware count the next kernel, of a window with `length` launches.
    fn count(
        &mut self,
        launch_context: &LaunchContext,
        hardware: &mut CounterHardware,
        loaded: &LoadedKernel,
        length: usize,
    ) -> Result<()> {
        let shared = launch_context.shared;
        shared.idle.wait_for_queue(shared.driver, self.context)?;
        if !self.window_passes.is_in_pass() {
            let _ = self.channel.send(&RotationUpdate::Pass(self.window_passes.pass()));
            log::debug!("starting pass {} of a rotation window", self.window_passes.pass() + 1);
            self.window_passes.start_pass(hardware, self.context, &self.config, (length, self.flusher.as_ref()));
        }
        self.window_passes.start_launch(launch_context, hardware, loaded, self.flusher.as_ref())?;
        self.pending = Some(PendingLaunch::Counted);
        Ok(())
    }

    /// A launch that is counted blocks until its kernel has ended. So a launch that may be waiting for the program first
    /// runs uncounted, to see whether it finishes while the program is blocked. The window starts again in the next
    /// iteration.
    pub fn start_trial_run(
        &mut self,
        shared: &SharedState,
        hardware: &mut CounterHardware,
        launch: LaunchKey,
    ) -> Result<()> {
        self.iteration.iter_mut().for_each(|iteration| iteration.has_trial = true);
        std::mem::take(&mut self.window_passes).abandon(shared, hardware, self.context);
        shared.idle.wait_for_queue(shared.driver, self.context)?;
        log::debug!("a launch may be waiting for the program, so it first runs uncounted");
        self.pending = Some(PendingLaunch::Trial(launch));
        Ok(())
    }

    /// Completes what [`before`](Self::before) has prepared.
    pub fn after(&mut self, shared: &SharedState, hardware: &mut CounterHardware, was_launched: bool) {
        let Some(pending) = self.pending.take() else {
            self.end_complete_iteration();
            return;
        };
        match pending {
            // If the kernel fails, the program gets the same error.
            PendingLaunch::Trial(launch) if was_launched => {
                _ = shared.idle.wait_for_launch(shared.driver, self.context, launch)
            }
            PendingLaunch::Trial(_) => {}
            PendingLaunch::Counted => {
                let has_run = was_launched && shared.driver.synchronize().is_ok();
                self.window_passes.end_launch(shared, hardware);
                if !has_run {
                    return self.abandon_window(shared, hardware, WindowFailure::LoopChanged);
                }
            }
        }
        if self.end_complete_iteration()
            && let Some(update) = self.window_passes.end_pass(shared, hardware)
        {
            self.next_window(&update);
        }
        self.last_progress = (Instant::now(), 0);
    }

    pub fn abandon_window(&mut self, shared: &SharedState, hardware: &mut CounterHardware, cause: WindowFailure) {
        log::debug!("abandoning a rotation window: {cause:?}");
        self.window_passes.abandon(shared, hardware, self.context);
        self.next_window(&RotationUpdate::Failed(cause));
    }

    fn next_window(&mut self, update: &RotationUpdate) {
        self.windows.pop_front();
        log::debug!("{} rotation windows are left", self.windows.len());
        (self.iteration, self.window_passes) = (None, WindowPasses::default());
        self.last_progress = (Instant::now(), 0);
        if self.channel.send(update).is_err() {
            self.windows.clear();
        }
    }

    pub fn finish(mut self, shared: &SharedState, hardware: &mut CounterHardware) {
        if !self.windows.is_empty() {
            self.abandon_window(shared, hardware, WindowFailure::LoopChanged);
        }
        hardware.release();
        let _ = self.channel.send(&RotationUpdate::Done).and_then(|()| self.channel.receive::<()>());
    }
}

pub fn signature_of(launch: &Launch, name: &[u8]) -> LaunchSignature {
    let Launch { grid, block, dynamic_shared_memory, .. } = *launch;
    LaunchSignature { name: hash_name(name), grid, block, dynamic_shared_memory }
}
