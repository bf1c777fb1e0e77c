use std::ffi::{OsStr, OsString};
use std::time::Duration;

use gpuscope_model::mask_arguments;
use gpuscope_wire::Settings;
use serde::{Deserialize, Serialize};

use crate::GpuMetrics;

/// Which processes end the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wait {
    /// The one that we launched.
    Primary,
    /// It, and all that it left running.
    #[default]
    All,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Destination {
    /// With `%p`, `%h`, `%n` and `%q{VARIABLE}` patterns, and with or without its extension.
    pub name: OsString,
    pub overwrite: bool,
    /// What is to be done with the finished file. It is only passed on, to the [`Summary`](crate::Summary).
    pub wishes: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    /// Variables to set for the program.
    pub environment: Vec<(OsString, OsString)>,
    pub clear_environment: bool,
    pub hide_output: bool,
    /// The caller prints nothing on standard output, so a pipe there is left to the program alone.
    pub releases_standard_output: bool,
    /// `None` records nothing until a [`Request`](crate::Request) starts a recording.
    pub output: Option<Destination>,
    /// The name under which requests reach the run, with the patterns of a file's name; `None` takes none.
    pub session: Option<OsString>,
    pub collector: Settings,
    /// The CPU time between two samples of a thread; `None` for no samples.
    pub sampling_period: Option<Duration>,
    pub context_switches: bool,
    /// The time between two looks at Python's stacks.
    pub python_sampling_period: Option<Duration>,
    pub system_calls: bool,
    pub gpu_metrics: Option<GpuMetrics>,
    /// How long after the launch recording starts, when no trigger starts it.
    pub delay: Duration,
    /// How long after recording has started the run is shut down.
    pub duration: Option<Duration>,
    /// Shut the run down when the last capture window has closed.
    pub shut_down_after_windows: bool,
    /// The signal that the program gets when the run is shut down; `None` leaves it running.
    pub kill: Option<i32>,
    pub wait: Wait,
}

impl Options {
    pub(crate) fn variable(&self, name: &OsStr) -> Option<OsString> {
        self.program_environment().filter(|(set, _)| set == name).last().map(|(_, value)| value)
    }

    /// The command as it is stored and shown, with its credentials masked.
    pub(crate) fn command_line(&self) -> String {
        let words = [&self.program].into_iter().chain(&self.arguments).map(|word| word.to_string_lossy());
        mask_arguments(&Vec::from_iter(words)).join(" ")
    }

    /// The program's environment, without our own variables.
    pub(crate) fn program_environment(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let is_kept = |name: &OsString| !self.clear_environment && self.environment.iter().all(|(set, _)| set != name);
        std::env::vars_os().filter(move |(name, _)| is_kept(name)).chain(self.environment.iter().cloned())
    }
}
