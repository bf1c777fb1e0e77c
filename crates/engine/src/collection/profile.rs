//! Records the timeline of a program.

use std::time::Duration;

use gpuscope_record::{CaptureTrigger, Destination, Program, RunOptions, RunSummary, RunUpdate};

use super::error::CollectionError;

/// What happens when a capture range ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CaptureRangeEnd {
    /// Whether recording continues past the end of the range.
    pub ignored: bool,
    /// The number of ranges to record. `None` sets no limit.
    pub max_windows: Option<u32>,
    /// Whether the run is shut down after the last range.
    pub shuts_down: bool,
}

/// When the first recording of a run starts.
#[derive(Clone, Debug)]
pub enum RecordingStart {
    /// Recording starts after the delay or, if there is a trigger, when the program fires it.
    Scheduled {
        destination: Destination,
        trigger: CaptureTrigger,
        range_end: CaptureRangeEnd,
        delay: Duration,
        /// How long to record before the run is shut down. `None` and zero set no limit.
        duration: Option<Duration>,
    },
    /// Nothing is recorded until a request from another shell, which may then wait for this NVTX range.
    OnRequest { nvtx_range: Option<CaptureTrigger> },
}

/// The options of [`profile`].
#[derive(Clone, Debug)]
pub struct ProfileOptions {
    /// The program and the sources to record. Its report, trigger and times are set from `start`.
    pub run: RunOptions,
    pub start: RecordingStart,
}

impl ProfileOptions {
    /// Returns the options that the recorder needs for this start.
    pub(super) fn into_run_options(self) -> RunOptions {
        let Self { mut run, start } = self;
        let trigger = match start {
            RecordingStart::Scheduled { destination, trigger, range_end, delay, duration } => {
                run.output = Some(destination);
                run.delay = delay;
                run.duration = duration.filter(|duration| !duration.is_zero());
                run.shut_down_after_windows = trigger != CaptureTrigger::None && range_end.shuts_down;
                run.collector.ignore_trigger_end = range_end.ignored;
                run.collector.max_windows = range_end.max_windows;
                trigger
            }
            // The collector has to watch from the launch for the trigger that a later request may ask for.
            RecordingStart::OnRequest { nvtx_range } => {
                run.collector.on_demand = true;
                nvtx_range.or(run.collector.cuda.then_some(CaptureTrigger::ProfilerApi)).unwrap_or_default()
            }
        };
        run.collector.nvtx |= matches!(trigger, CaptureTrigger::NvtxRange { .. });
        run.collector.trigger = trigger;
        run
    }
}

/// Runs a program and records its timeline. Returns when the last report is complete; the program may then still be
/// exiting. The summary has no path if no report was being written by then, or if it went to the client that asked for
/// the shutdown.
///
/// This takes over the signals of the calling process and reaps its children.
pub fn profile(
    options: ProfileOptions,
    update: impl FnMut(RunUpdate),
) -> Result<(RunSummary, Program), CollectionError> {
    Ok(gpuscope_record::record(&options.into_run_options(), update)?)
}

#[cfg(test)]
mod tests {
    use gpuscope_record::Settings;

    use super::*;

    fn on_request(cuda: bool, nvtx_range: Option<CaptureTrigger>) -> RunOptions {
        let run = RunOptions { collector: Settings { cuda, ..Settings::default() }, ..RunOptions::default() };
        ProfileOptions { run, start: RecordingStart::OnRequest { nvtx_range } }.into_run_options()
    }

    #[test]
    fn a_run_that_waits_for_a_request_watches_for_the_trigger_that_it_can_offer() {
        assert_eq!(on_request(true, None).collector.trigger, CaptureTrigger::ProfilerApi);
        assert_eq!(on_request(false, None).collector.trigger, CaptureTrigger::None);
        let range = CaptureTrigger::NvtxRange { text: "step".into(), domain: None };
        let run = on_request(true, Some(range.clone()));
        assert_eq!(run.collector.trigger, range);
        assert!(run.collector.nvtx && run.output.is_none());
    }
}
