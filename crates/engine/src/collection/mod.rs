//! Runs a program under gpuscope: [`profile()`] records a timeline, [`kernels()`] collects counters, and [`explain()`]
//! does both in one run. [`monitor()`] watches it for days, and [`measure`] needs no launcher.
//!
//! This module holds the policy of collection: which settings, sections, CUPTI library and temporary folders follow
//! from what the user asked for.

mod counters;
mod error;
mod explain;
mod kernels;
pub mod measure;
mod monitor;
mod profile;
mod sessions;

pub use counters::{CollectionNotice, CollectionUpdate};
pub use error::CollectionError;
pub use explain::{ExplainOptions, ExplainOutcome, explain};
pub use gpuscope_counters::{
    ChipError, ChipMetric, Chips, CollectOutcome, CounterProgress, MetricPlan, Replay, ReplayHazard, ReplayMismatch,
    reset_clocks, run_clock_locker,
};
pub use gpuscope_record::procfs::own_mask;
pub use gpuscope_record::{
    Backtraces, CaptureTrigger, ControlReply, ControlRequest, Destination, Error as RunError, EventCounts,
    GpuMetricsOptions, GpuWorkload, GraphicsSettings, OpenGlSettings, PostActions, Problem, Program, ProgramExit,
    RunOptions, RunSummary, RunUpdate, SampledDevices, Settings, TriggeredCapture, VulkanSettings, WaitFor,
    exit_by_signal, list_sessions, save_inherited_state, save_state_before_main, send_request, signal_number,
};
pub use kernels::{KernelsOptions, KernelsOutcome, ReplayMode, kernels};
pub use monitor::{MonitorOptions, MonitorUpdate, monitor};
pub use profile::{CaptureRangeEnd, ProfileOptions, RecordingStart, profile};
pub use sessions::{running_sessions, start_request};

/// The checks that a machine can record.
pub mod doctor {
    pub use gpuscope_record::{Check, CheckStatus, run_checks, run_trial};
}
