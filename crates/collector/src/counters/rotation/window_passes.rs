//! Collects all passes of one rotation window. Between two passes the program runs at full speed.

use gpuscope_cuda::{Context, PassMode, RangeMode, RangeProfilerConfig};
use gpuscope_wire::counters::{CounterConfig, CounterError, LaunchCandidate, LaunchMeasurement};
use gpuscope_wire::rotation::{MergedLaunches, RotationUpdate};

use crate::counters::hardware::CounterHardware;
use crate::counters::launch_context::{LaunchContext, workload_of};
use crate::counters::memory::CacheFlusher;
use crate::counters::work::{LoadedKernel, MeasuredWork};
use crate::counters::{Result, SharedState};

/// The progress and the results of the passes over one window.
#[derive(Default)]
pub struct WindowPasses {
    pass: u32,
    passes: u32,
    /// `None` between passes. In a pass, `Ok` if the hardware is counting, or the reason why it is not.
    counting: Option<std::result::Result<(), CounterError>>,
    /// The name of each launch of this pass, and whether the plan wants it measured.
    launched: Vec<(String, bool)>,
    /// The number of ranges that the range profiler has seen in this pass. The kernels that flush the caches count too.
    ranges: u32,
    merged: Vec<MergedLaunches>,
}

impl WindowPasses {
    pub fn pass(&self) -> u32 {
        self.pass
    }

    pub fn is_in_pass(&self) -> bool {
        self.counting.is_some()
    }

    /// The index in the window of the next launch.
    pub fn position(&self) -> usize {
        self.launched.len()
    }

    pub fn start_pass(
        &mut self,
        shared: &SharedState,
        hardware: &mut CounterHardware,
        context: Context,
        config: &std::result::Result<CounterConfig, CounterError>,
        ranges: RangeMode,
    ) -> Result<()> {
        shared.idle.wait_for_queue(shared.driver, context)?;
        let start = |CounterConfig { configuration, metrics, passes, .. }: &CounterConfig| {
            self.passes = *passes;
            match self.pass {
                0 => hardware
                    .start(context, &RangeProfilerConfig { configuration, metrics, ranges, passes: PassMode::ByUs }),
                _ => hardware.start_pass(),
            }
        };
        self.counting = Some(config.as_ref().map_err(CounterError::clone).and_then(start));
        // If tracing fails there are no durations, but the counts are still right.
        let _ = shared.kernel_tracer.start();
        Ok(())
    }

    pub fn add(
        &mut self,
        launch_context: &LaunchContext,
        loaded: &LoadedKernel,
        is_wanted: bool,
        flusher: Option<&CacheFlusher>,
    ) -> Result<()> {
        let LaunchContext { shared, origin, .. } = launch_context;
        if let Some(flusher) = flusher.filter(|_| is_wanted) {
            flusher.flush()?;
            self.ranges += flusher.kernels();
        }
        let workload = workload_of(&loaded.kernel.launch, &loaded.name);
        match self.merged.get_mut(self.launched.iter().filter(|(_, is_wanted)| *is_wanted).count()) {
            _ if !is_wanted => {}
            Some(earlier) => earlier.has_changed_shape |= earlier.candidate.workload != workload,
            None => self.merged.push(MergedLaunches {
                candidate: LaunchCandidate {
                    workload,
                    origin: *origin,
                    ranges: shared.range_tracker.open_ranges(),
                    skip_reason: None,
                },
                measurement: LaunchMeasurement {
                    range: self.ranges,
                    properties: MeasuredWork::Kernel(loaded).properties(shared.driver),
                    ..LaunchMeasurement::default()
                },
                launches: 0,
                nanoseconds: Vec::new(),
                has_changed_shape: false,
            }),
        }
        self.launched.push((loaded.name.clone(), is_wanted));
        self.ranges += 1;
        Ok(())
    }

    /// Ends the open pass. After the last pass, returns the window's results.
    pub fn end_pass(&mut self, shared: &SharedState, hardware: &mut CounterHardware) -> Option<RotationUpdate> {
        let was_last = self.counting.take()?.and_then(|()| hardware.end_pass());
        let mut traced = shared.kernel_tracer.finish();
        let kernel_tracer = self.launched.drain(..).map(|(name, is_wanted)| (traced.next_of(&name), is_wanted));
        for (merged, (activity, _)) in self.merged.iter_mut().zip(kernel_tracer.filter(|(_, is_wanted)| *is_wanted)) {
            merged.launches += 1;
            merged.measurement.activity = merged.measurement.activity.or(activity);
            merged.nanoseconds.extend(activity.map(|activity| activity.nanoseconds));
        }
        let ranges = std::mem::take(&mut self.ranges) as usize;
        self.pass += 1;
        let counts = match was_last {
            Ok(false) if self.pass < self.passes => return None,
            Ok(false) => {
                hardware.release();
                Err(CounterError::Failed(format!(
                    "CUPTI wanted more than the {} passes that it had planned",
                    self.passes
                )))
            }
            other => other.and_then(|_| hardware.read(ranges)),
        };
        Some(RotationUpdate::Measured { counts, launches: std::mem::take(&mut self.merged) })
    }

    /// Discards the open pass, and releases the counters. The window's context must be current.
    pub fn abandon(&mut self, shared: &SharedState, hardware: &mut CounterHardware) {
        if let Some(counting) = self.counting.take() {
            let _ = counting.and_then(|()| hardware.end_pass());
            shared.kernel_tracer.finish();
        }
        hardware.release();
    }
}
