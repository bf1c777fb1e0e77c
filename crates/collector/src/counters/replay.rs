//! Kernel replay: runs one kernel or graph once for each pass, and restores its memory after each run.

use std::time::{Duration, Instant};

use gpuscope_cuda::{RangeMode, RangeProfilerConfig};
use gpuscope_wire::Channel;
use gpuscope_wire::counters::{
    CounterConfig, CounterError, LaunchMeasurement, MeasurementId, MeasurementResults, MeasurementUpdate,
};

use super::hardware::{Hardware, PATIENCE};
use super::memory::{Flusher, Snapshot};
use super::printing::Muted;
use super::target::Site;
use super::work::Work;
use super::{MeasureError, Result, SharedState, instructions};

type Counts = std::result::Result<Vec<u8>, CounterError>;

/// The replay of one launch.
pub struct Passes<'a> {
    pub shared: &'a SharedState,
    pub site: Site,
    pub setup: &'a CounterConfig,
    pub flusher: Option<&'a Flusher>,
    pub channel: &'a Channel,
}

impl Passes<'_> {
    /// Collects all passes. When this returns, memory is as in the snapshot again.
    pub fn run(
        &self,
        hardware: &mut Hardware,
        snapshot: &Snapshot,
        ticket: MeasurementId,
        work: Work,
    ) -> MeasurementResults {
        let _muted = Muted::if_any_prints(work.kernels());
        let measured = self.measure(hardware, snapshot, work).inspect_err(|_| hardware.release());
        match (measured, snapshot.restore()) {
            (Ok((reading, counts)), Ok(())) => MeasurementResults { counts, launches: vec![(ticket, Ok(reading))] },
            (Err(cause), _) => failure(ticket, &cause),
            (_, Err(cause)) => failure(ticket, &MeasureError::RestoreFailed(Box::new(cause))),
        }
    }

    fn measure(&self, hardware: &mut Hardware, snapshot: &Snapshot, work: Work) -> Result<(LaunchMeasurement, Counts)> {
        let SharedState { driver, traces, .. } = self.shared;
        // SAFETY: `run` restores the snapshot, which holds all that the work can reach.
        let run = || unsafe { work.run(driver) };

        let profiles_instructions = work.profiles_instructions(self.shared);
        if profiles_instructions {
            // If this fails, the first pass fails the same way and reports it.
            let _ = hardware.reserve(self.site.context, self.setup, PATIENCE);
            hardware.enable_sampler(self.site.context);
        }
        self.flush()?;
        let traced = work.kernel().filter(|_| traces.start().is_ok());
        let (start, first_run) = (Instant::now(), run());
        let waited = start.elapsed();
        let trace = traced.and_then(|subject| traces.finish().next_of(&subject.name));
        first_run?;
        // Starting a pass dirties the caches, so the flush is inside it, and its kernels are ranges too.
        let range = work.kernel().and(self.flusher).map_or(0, Flusher::kernels);
        let reading =
            LaunchMeasurement { range, properties: work.facts(driver), activity: trace, ..Default::default() };

        // Finding the changed chunks reads all memory, which evicts the caches. Where caches are to stay warm, it is
        // done once, and one more run refills them.
        let written = self.flusher.is_none().then(|| snapshot.changes()).transpose()?;
        if let Some(written) = &written {
            snapshot.restore_only(written)?;
            run()?;
        }
        let rewind = || written.as_ref().map_or_else(|| snapshot.restore(), |written| snapshot.restore_only(written));
        let count = |hardware: &mut Hardware| self.count(hardware, work, range, &rewind, &run);
        if !profiles_instructions {
            return Ok((reading, count(hardware)?));
        }

        let duration = trace.map_or(waited, |trace| Duration::from_nanos(trace.nanoseconds));
        let sample = |hardware: &mut Hardware| {
            rewind().and_then(|()| self.flush()).map(|()| instructions::sample(hardware, self.site, duration, run))
        };
        // Switching between the PC sampler and the range profiler is slow, so whichever has the hardware goes first.
        let early = hardware.is_sampling().then(|| sample(hardware)).transpose()?;
        let counts = count(hardware)?;
        if counts.is_err() {
            return Ok((reading, counts));
        }
        let mut found = early.map_or_else(|| sample(hardware), Ok)?;
        rewind()?;
        instructions::count(hardware, self.site, run, &mut found);
        Ok((LaunchMeasurement { instructions: Some(found), ..reading }, counts))
    }

    /// Runs the passes of the range profiler. In each pass, `range` is the index of the work's range.
    fn count(
        &self,
        hardware: &mut Hardware,
        work: Work,
        range: u32,
        rewind: &dyn Fn() -> Result<()>,
        run: &dyn Fn() -> gpuscope_cuda::Result<()>,
    ) -> Result<Counts> {
        let ranges = if work.kernel().is_some() { RangeMode::Kernels(range as usize + 1) } else { RangeMode::Whole };
        let CounterConfig { configuration, metrics, passes, .. } = self.setup;
        let job = RangeProfilerConfig { configuration, metrics, ranges, passes: gpuscope_cuda::PassMode::ByUs };
        for pass in 0..*passes {
            log::debug!("replaying for pass {} of {passes}", pass + 1);
            let _ = self.channel.send(&MeasurementUpdate::Pass(pass));
            rewind()?;
            let started = match pass {
                0 => hardware.start(self.site.context, &job).map(|()| hardware.warm_up()),
                _ => hardware.start_pass(),
            };
            self.flush()?;
            let opened = started.and_then(|()| if ranges == RangeMode::Whole { hardware.open_range() } else { Ok(()) });
            if let Err(refusal) = opened {
                return Ok(Err(refusal));
            }
            let (ran, was_last) = (run(), hardware.end_pass());
            ran?;
            match was_last {
                Ok(false) => {}
                Ok(true) => return Ok(hardware.read(range as usize + 1)),
                Err(refusal) => return Ok(Err(refusal)),
            }
        }
        hardware.release();
        Ok(Err(CounterError::Failed(format!("CUPTI wanted more than the {passes} passes that it had planned"))))
    }

    fn flush(&self) -> Result<()> {
        self.flusher.map_or(Ok(()), Flusher::flush)
    }
}

fn failure(ticket: MeasurementId, cause: &MeasureError) -> MeasurementResults {
    log::debug!("measurement {ticket} failed: {cause}");
    MeasurementResults { counts: Err(CounterError::NotRequested), launches: vec![(ticket, Err(cause.to_string()))] }
}
