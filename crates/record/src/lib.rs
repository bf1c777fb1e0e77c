//! Launches a program with the collector in it, supervises it, and writes its recording.
//!
//! The folders are the stages of a recording:
//!
//! - `launch` starts the program with our libraries injected, and forwards signals to it.
//! - `sources` observes the program from outside: CPU, Python and GPU samples, system calls, unrecorded processes.
//! - `convert` turns those observations, and the records that the injected libraries send, into rows.
//! - `sink` runs the recorder thread, and writes the rows to the report.
//! - `control` supervises the run, and opens and closes capture windows and files.
//!
//! [`record`] does all of that. A caller that has rows of its own to add, or launches the program more than once,
//! drives a [`Run`] itself.

mod control;
mod convert;
mod doctor;
mod error;
mod launch;
mod message;
mod observation;
mod options;
mod problem;
mod sink;
mod sources;
mod summary;
mod system;
mod update;

pub use control::remote::{ControlReply, ControlRequest, TriggeredCapture, list_sessions, send_request};
pub use control::run::Run;
pub use control::supervisor::record;
pub use convert::in_process::{EncodedReport, encode_report};
pub use convert::launches::{CodeRows, CounterValue, InstanceValues, ProfiledLaunch};
pub use convert::recent_work::{ProcessGpu, RecentWork, WorkItem};
pub use convert::source_lines::{is_users_file, quote_line};
pub use doctor::{Check, CheckStatus, run_checks, run_trial};
pub use error::{Error, Result};
pub use gpuscope_wire::{
    Backtraces, CaptureTrigger, GpuWorkload, GraphicsSettings, OpenGlSettings, Settings, VulkanSettings,
};
pub use launch::inherited::{save_inherited_state, save_state_before_main};
pub use launch::program::{POLL_INTERVAL, Program, ProgramExit};
pub use launch::signals::{exit_by_signal, signal_number};
pub use message::RecorderHandle;
pub use observation::{DumpClient, HistoryOptions, Observation, QueuedRecords};
pub use options::{Destination, GpuMetricsOptions, PostActions, RunOptions, SampledDevices, WaitFor};
pub use problem::Problem;
pub use sink::history::HistorySnapshot;
pub use sink::output_plan::expand as expand_pattern;
pub use sink::saved_report::SavedReport;
pub use sources::data::{MemorySample, PythonSample};
pub use sources::gpu_metrics::context::PmSamplingLock;
pub use sources::thread_stacks::{NativeStacks, StackFrame, ThreadStack, python_stacks};
pub use summary::{EventCounts, RunSummary};
pub use system::gpu_numbers::uuid_text;
pub use system::mutex::lock;
pub use system::permissions::{PERMISSION_FIX, counters_are_forbidden};
pub use system::{nvml, procfs};
pub use update::RunUpdate;
