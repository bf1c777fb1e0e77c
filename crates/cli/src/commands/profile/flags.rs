//! The flags of `profile` and `launch`, and their translation to the engine's options.

use std::time::Duration;

use anyhow::{Result, bail};
use gpuscope_engine::{CaptureRangeEnd, CaptureTrigger, ProfileOptions, RecordingStart};

use super::nsys_only::NsysOnly;
use super::output::OutputFlags;
use super::program::ProgramFlags;
use super::sources::SourceFlags;
use super::values::{self, KillSignal, one_of};
use crate::ignored::{self, IgnoredFlags};
use crate::switch::Switch;

/// The flags of `gpuscope profile`, which `gpuscope explain` has too.
#[derive(Debug, clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    #[command(flatten)]
    output: OutputFlags,

    #[command(flatten)]
    sources: SourceFlags,

    /// Record only from cudaProfilerStart to cudaProfilerStop, or inside an NVTX range
    #[arg(short, long, value_name = "TRIGGER", default_value = "none", ignore_case = true, help_heading = "When to record",
          value_parser = one_of(&["none", "cudaProfilerApi", "nvtx"], &[&["hotkey"]]))]
    capture_range: String,

    /// The range for `-c nvtx`: RANGE, RANGE@DOMAIN, or RANGE@* for any domain
    #[arg(short = 'p', long, value_name = "RANGE", value_parser = values::nvtx_range, help_heading = "When to record")]
    nvtx_capture: Option<CaptureTrigger>,

    /// What the end of a capture range does: none, stop, stop-shutdown, repeat[:N] or repeat-shutdown:N
    #[arg(long, value_name = "ACTION", default_value = "stop-shutdown", value_parser = values::range_end,
          help_heading = "When to record")]
    capture_range_end: CaptureRangeEnd,

    /// Start recording this long after the launch
    #[arg(short = 'y', long, value_name = "SECONDS", value_parser = values::seconds, help_heading = "When to record")]
    delay: Option<Duration>,

    /// Shut down after recording this long
    #[arg(short, long, value_name = "SECONDS", value_parser = values::seconds, help_heading = "When to record")]
    duration: Option<Duration>,

    /// The signal that the program gets at a shutdown, or none to leave it running
    #[arg(long, value_name = "SIGNAL", default_value = "sigterm", value_parser = values::kill, help_heading = "The program")]
    kill: KillSignal,

    /// Record nothing until `gpuscope start`
    #[arg(short = 'Y', long, switch = false, help_heading = "When to record")]
    start_later: bool,

    #[command(flatten)]
    program: ProgramFlags,

    #[arg(short = 'x', long, switch = true, hide = true)]
    stop_on_exit: bool,

    #[command(flatten)]
    ignored: IgnoredFlags<NsysOnly>,
}

/// The flags of `gpuscope launch`.
#[derive(Debug, clap::Args)]
#[command(args_override_self = true)]
pub struct LaunchArgs {
    #[command(flatten)]
    sources: SourceFlags,

    /// The range for `start -c nvtx`: RANGE, RANGE@DOMAIN, or RANGE@* for any domain
    #[arg(short = 'p', long, value_name = "RANGE", value_parser = values::nvtx_range)]
    nvtx_capture: Option<CaptureTrigger>,

    #[command(flatten)]
    program: ProgramFlags,

    #[command(flatten)]
    ignored: IgnoredFlags<NsysOnly>,
}

impl LaunchArgs {
    /// Returns the options, and a warning for each thing that was asked for and will not happen.
    pub fn resolve(&self) -> Result<(ProfileOptions, Vec<String>)> {
        let run = self.program.complete(self.sources.options()?, "launch")?;
        let options =
            ProfileOptions { run, start: RecordingStart::OnRequest { nvtx_range: self.nvtx_capture.clone() } };
        let unsupported = self.ignored.flags().map(|flag| ignored::warning(&flag));
        Ok((options, self.sources.warnings().into_iter().chain(unsupported).collect()))
    }
}

impl Args {
    /// Returns the options, and a warning for each thing that was asked for and will not happen.
    pub fn resolve(&self) -> Result<(ProfileOptions, Vec<String>)> {
        let mut run = self.program.complete(self.sources.options()?, "profile")?;
        run.kill = self.kill.0;
        let trigger = self.trigger()?;
        let warnings = self.warnings(&trigger);
        let start = if self.start_later {
            RecordingStart::OnRequest { nvtx_range: self.nvtx_capture.clone() }
        } else {
            RecordingStart::Scheduled {
                destination: self.output.destination(),
                trigger,
                range_end: self.capture_range_end,
                delay: self.delay.unwrap_or_default(),
                duration: self.duration,
            }
        };
        Ok((ProfileOptions { run, start }, warnings))
    }

    fn trigger(&self) -> Result<CaptureTrigger> {
        Ok(match (self.capture_range.to_ascii_lowercase().as_str(), &self.nvtx_capture) {
            ("cudaprofilerapi", _) => CaptureTrigger::ProfilerApi,
            ("nvtx", Some(range)) => range.clone(),
            ("nvtx", None) => bail!("-c nvtx needs the range's name, as in: -p step"),
            _ => CaptureTrigger::None,
        })
    }

    fn warnings(&self, trigger: &CaptureTrigger) -> Vec<String> {
        let mut warnings = [self.sources.warnings(), self.output.warnings()].concat();
        warnings.extend(values::unsupported("--capture-range", std::slice::from_ref(&self.capture_range), &["hotkey"]));
        let stays = (!self.stop_on_exit).then(|| "--stop-on-exit false".to_owned());
        warnings.extend(stays.into_iter().chain(self.ignored.flags()).map(|flag| ignored::warning(&flag)));
        if *trigger != CaptureTrigger::None && self.delay.is_some_and(|delay| !delay.is_zero()) {
            warnings.push("--delay is ignored, as the capture range starts the recording".to_owned());
        }
        if self.nvtx_capture.is_some() && !matches!(trigger, CaptureTrigger::NvtxRange { .. }) && !self.start_later {
            warnings.push("--nvtx-capture is ignored without -c nvtx".to_owned());
        }
        warnings
    }
}
