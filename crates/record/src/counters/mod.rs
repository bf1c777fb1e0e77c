//! Launches a program, once or once for each pass, and writes the counters of its kernels.

pub mod clocks;
mod code;
mod desk;
mod evaluator;
mod instructions;
mod ledger;
mod rotation;
mod runs;
mod server;
mod single_runs;
mod turns;

use std::process::Command;

pub use code::CodeChoice;
pub(crate) use code::CodeRows;
use gpuscope_select::Filter;
pub use gpuscope_wire::counters::{
    CounterConfig, CounterError, CounterSettings, GpuInfo, KernelActivity, KernelProperties, LaunchMeasurement, Replay,
    ReplayHazard, Workload,
};
pub(crate) use instructions::Instances;
pub use ledger::Mismatch;
pub use rotation::Pacing;
pub(crate) use rotation::{Observations, Seen};
pub use runs::{Collected, collect};

/// Why a launch with a [`PassLimit`] has no value for a metric.
pub const LEFT_OUT_WITHOUT_REPLAY: &str = "not replayed";

/// What to measure, beyond what the collector has to know.
#[derive(Debug, Default)]
pub struct Choice {
    pub filter: Filter,
    /// Leave the program's child processes alone.
    pub only_launched_process: bool,
    /// Shut the program down once the filter will take no more launches.
    pub kill_when_done: bool,
    /// Run the program again for the next pass even if it has failed.
    pub ignore_exit_code: bool,
    /// A command that calls [`clocks::keep`], if the clocks are to be locked.
    pub clock_keeper: Option<Command>,
    /// It counts only if the settings name a folder for code.
    pub code: CodeChoice,
    pub pacing: Option<Pacing>,
}

/// All about a GPU that its setup depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub chip: String,
    /// It then gets no metric that patches the kernel.
    pub is_nearly_full: bool,
    pub pass_limit: PassLimit,
}

/// How many passes a launch can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PassLimit {
    None,
    One,
    /// One pass, around the program's launch call. It lasts longer than the kernel, so elapsed times are not the kernel's.
    OneWithoutTiming,
}

impl Target {
    /// `hazard` is what keeps the launch from being replayed, if anything does.
    pub fn of(gpu: &GpuInfo, hazard: Option<ReplayHazard>) -> Result<Self, CounterError> {
        let pass_limit = match hazard {
            None => PassLimit::None,
            Some(hazard) if hazard.may_wait() => PassLimit::OneWithoutTiming,
            Some(_) => PassLimit::One,
        };
        Ok(Self { chip: gpu.chip.clone()?, is_nearly_full: gpu.is_nearly_full, pass_limit })
    }
}

/// Knows the metrics.
pub trait Meter: Send {
    /// The ids of the sections, with commas between them.
    fn sections(&self) -> String;

    /// Whether the values include facts of the launch, some of which take a [`Trace`].
    fn wants_launch_facts(&self) -> bool;

    /// Does the slow part of [`setup`](Self::setup) that is the same for every chip.
    fn prepare(&self);

    /// `None` if nothing needs the hardware's counters.
    fn setup(&mut self, target: &Target) -> Result<Option<CounterConfig>, String>;

    /// `counts` is what the range profiler gave, or a few words on why it gave nothing.
    fn values(
        &mut self,
        gpu: &GpuInfo,
        workload: &Workload,
        reading: &LaunchMeasurement,
        counts: Result<&[u8], &str>,
    ) -> Vec<(String, Value)>;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Integer(i64),
    Real(f64),
    Text(String),
    /// With the reason.
    Missing(String),
}

#[derive(Clone, Debug)]
pub enum Progress {
    /// The program starts again, for this pass of so many. Passes count from zero.
    Run {
        pass: u32,
        passes: u32,
    },
    /// The program starts again, to replay this many launches that rotation did not get.
    Rerun {
        launches: usize,
    },
    Measuring {
        name: String,
        pass: u32,
        passes: u32,
    },
    /// The launch is in the report, under the next number.
    Finished {
        name: String,
        passes: u32,
    },
}

/// A kernel's symbol, or ncu's word for the others.
pub(crate) fn name_of(workload: &Workload) -> &str {
    match workload {
        Workload::Kernel { name, .. } => name,
        Workload::Graph => "graph",
        Workload::Range => "range",
    }
}

fn short_name_of(workload: &Workload) -> String {
    gpuscope_cubin::KernelNames::from_symbol(name_of(workload)).short
}

/// Locks, also after a panic, so that what has been measured still reaches the file.
pub(crate) fn lock<T: ?Sized>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
