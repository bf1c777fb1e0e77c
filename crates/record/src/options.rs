//! What to launch, what to record of it, and where to write the report.

use std::ffi::{OsStr, OsString};
use std::time::Duration;

use gpuscope_model::{OWN_RANK_VARIABLES, mask_arguments};
use gpuscope_wire::Settings;
use serde::{Deserialize, Serialize};

use crate::observation::HistoryOptions;

/// The processes that must exit before the run ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WaitFor {
    /// Only the process that we launched must exit.
    Primary,
    /// The launched process and all its descendants must exit.
    #[default]
    All,
}

/// The name of a report, and what to do when it is finished.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Destination {
    /// The name may have the patterns `%p`, `%h`, `%n` and `%q{VARIABLE}`, and may lack its extension.
    pub name: OsString,
    pub overwrite: bool,
    /// The recorder only stores these, and returns them in the file's [`RunSummary`](crate::RunSummary).
    pub post_actions: PostActions,
}

/// What a front end does with a finished report. It travels with the file, as one command may start a recording and
/// another finish it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PostActions {
    pub export_sqlite: bool,
    pub export_perfetto: bool,
    pub export_parquet: bool,
    /// Whether an export may replace an earlier one.
    pub overwrite_exports: bool,
    /// Whether to print the default reports on standard output.
    pub print_stats: bool,
    /// A shell command to run when the file's first capture window has opened.
    pub after_start: Option<String>,
    /// A shell command to run after all other actions.
    pub after_report: Option<String>,
}

/// The program to launch, and what to record of it.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    /// The variables to set for the program.
    pub environment: Vec<(OsString, OsString)>,
    pub clear_environment: bool,
    pub hide_output: bool,
    /// Whether the caller prints nothing on standard output, so that a pipe there can be left to the program alone.
    pub releases_standard_output: bool,
    /// The first report. With `None`, nothing is recorded until a [`ControlRequest`](crate::ControlRequest) starts a
    /// recording.
    pub output: Option<Destination>,
    /// With this, the run writes no file and records throughout.
    pub history: Option<HistoryOptions>,
    /// The name under which requests reach the run, with the same patterns as a file's name. With `None`, the run takes
    /// no requests.
    pub session: Option<OsString>,
    /// The settings of the libraries that are injected into the program.
    pub collector: Settings,
    /// The CPU time between two samples of a thread. `None` turns CPU sampling off.
    pub sampling_period: Option<Duration>,
    pub context_switches: bool,
    /// The time between two samples of Python's stacks. `None` turns Python sampling off.
    pub python_sampling_period: Option<Duration>,
    /// Whether the user has turned off the recording of operators, which `explain` otherwise turns on.
    pub declines_operators: bool,
    /// The same for the recording of memory.
    pub declines_memory: bool,
    pub system_calls: bool,
    pub gpu_metrics: Option<GpuMetricsOptions>,
    /// The time from the launch to the start of recording, when no trigger starts it.
    pub delay: Duration,
    /// The time from the start of recording to the shutdown of the run.
    pub duration: Option<Duration>,
    /// Whether to shut the run down when the last capture window has closed.
    pub shut_down_after_windows: bool,
    /// The signal that the program gets when the run is shut down. `None` leaves it running.
    pub kill: Option<i32>,
    pub wait: WaitFor,
    /// Whether the caller may use [`Run::relaunch`](crate::Run::relaunch). The launcher then keeps its copies of the
    /// program's descriptors open.
    pub may_relaunch: bool,
}

impl RunOptions {
    /// Returns all that the injected libraries are told.
    pub fn collector_settings(&self) -> Settings {
        Settings { rank_variables: OWN_RANK_VARIABLES.map(str::to_owned).into(), ..self.collector.clone() }
    }

    pub(crate) fn variable(&self, name: &OsStr) -> Option<OsString> {
        self.program_environment().filter(|(set, _)| set == name).last().map(|(_, value)| value)
    }

    /// Returns the command as it is stored and shown, with its credentials masked.
    pub(crate) fn command_line(&self) -> String {
        let words = [&self.program].into_iter().chain(&self.arguments).map(|word| word.to_string_lossy());
        mask_arguments(&Vec::from_iter(words)).join(" ")
    }

    /// Returns the program's environment, without our own variables.
    pub(crate) fn program_environment(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let is_kept = |name: &OsString| !self.clear_environment && self.environment.iter().all(|(set, _)| set != name);
        std::env::vars_os().filter(move |(name, _)| is_kept(name)).chain(self.environment.iter().cloned())
    }
}

/// The GPUs whose metrics are sampled, and how often.
#[derive(Clone, Debug)]
pub struct GpuMetricsOptions {
    pub devices: SampledDevices,
    pub period: Duration,
}

/// The choice of the GPUs whose metrics are sampled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SampledDevices {
    All,
    /// Each GPU, from when the program has made a context on it.
    Used,
    /// The GPUs with these numbers in the report.
    Numbers(Vec<u32>),
}
