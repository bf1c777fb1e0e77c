//! The flags that say how kernels are measured.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;
use gpuscope_engine::select::LaunchFilter;
use gpuscope_engine::{KernelsOptions, ReplayHazard, ReplayMode};

use crate::size;
use crate::switch::Switch;

/// The values of `--replay-mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum ReplayFlag {
    /// Run each kernel once for each pass, and restore its memory in between
    Kernel,
    /// Run the program once for each pass
    Application,
    /// The same, and measure all work in an NVTX range, or from cudaProfilerStart to cudaProfilerStop, as one
    AppRange,
    /// The same as app-range
    Range,
    /// Count each pass on another launch of a kernel that repeats. Nothing is saved, and nothing runs twice
    Rotate,
}

/// The kinds of memory that the host can use while a kernel runs.
#[derive(Clone, Copy, Debug, ValueEnum)]
enum HostMemory {
    /// Save and restore pinned memory. Nothing else may write to it, and no kernel may wait on it
    Pinned,
    /// Save and restore managed memory, also in a program with several threads
    Managed,
    /// Take pointers to pageable memory for unused. It is not restored
    Pageable,
}

impl HostMemory {
    fn hazard(self) -> ReplayHazard {
        match self {
            Self::Pinned => ReplayHazard::PinnedMemory,
            Self::Managed => ReplayHazard::ManagedMemory,
            Self::Pageable => ReplayHazard::PageableMemory,
        }
    }
}

/// The values of `--clock-control`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum ClockControl {
    /// Leave them alone
    None,
    /// Lock them at their base rate until the end
    Base,
    /// Undo any lock, and launch nothing
    Reset,
    /// ncu falls back to the base rate where it cannot lock the boost rate, which NVML has no name for.
    #[value(hide = true)]
    Boost,
    #[value(hide = true)]
    ForceBoost,
}

impl ClockControl {
    /// Returns the warning for a value that is not carried out as ncu would.
    pub fn warning(self) -> Option<String> {
        match self {
            Self::Boost => Some("--clock-control boost locks the clocks at their base rate".to_owned()),
            Self::ForceBoost => Some(crate::ignored::warning("--clock-control force-boost")),
            Self::None | Self::Base | Self::Reset => None,
        }
    }
}

/// The flags of `gpuscope kernels` that say how launches are measured.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "How to measure")]
pub struct CollectArgs {
    /// How the passes of a launch come about
    #[arg(long, value_name = "MODE", default_value = "kernel")]
    replay_mode: ReplayFlag,
    /// Replay kernels that can reach these kinds of memory too. Otherwise each runs once, and gets one pass
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    replay_despite: Vec<HostMemory>,
    /// Measure each kernel of a CUDA graph, or the graph as a whole
    #[arg(long, value_name = "WHAT", default_value = "node", value_parser = ["node", "graph"])]
    graph_profiling: String,
    /// Flush the GPU's caches before each pass, or not
    #[arg(long, value_name = "WHICH", default_value = "all", value_parser = ["all", "none"])]
    cache_control: String,
    /// What to do with the GPU's clocks
    #[arg(long, value_name = "WHAT", default_value = "none")]
    pub clock_control: ClockControl,
    /// Take launches only from a steady loop, and none from start-up, compilation or autotuning
    #[arg(long)]
    steady: bool,
    /// Measure before the first cudaProfilerStart too
    #[arg(long, switch = true)]
    profile_from_start: bool,
    /// Ignore cudaProfilerStart and cudaProfilerStop
    #[arg(long)]
    disable_profiler_start_stop: bool,
    /// Measure the program's child processes too, or not
    #[arg(long, value_name = "WHICH", default_value = "all", value_parser = ["all", "application-only"])]
    target_processes: String,
    /// End the program once -c launches have been measured
    #[arg(long, switch = false)]
    kill: bool,
    /// Take a failure of the program for one of ours, and give its exit code
    #[arg(long, switch = true)]
    pub check_exit_code: bool,
    /// The most of the program's memory to save on the GPU, as 2G; the rest goes to the host [default: what is free]
    #[arg(long, value_name = "BYTES", value_parser = size::parse)]
    save_on_device: Option<u64>,
    /// The most to save on the host; the rest goes to a file in TMPDIR [default: half of what is free]
    #[arg(long, value_name = "BYTES", value_parser = size::parse)]
    save_on_host: Option<u64>,
    /// The most launches that share a pass. With 1, a crash of the program loses none before it [default: 64]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=64))]
    launches_per_replay: Option<u32>,
    /// Keep the kernels' code and source files in the report. SourceCounters keeps only the code
    #[arg(long, switch = false)]
    import_source: bool,
    /// Print no progress
    #[arg(long)]
    pub quiet: bool,
    /// Be the process that holds the clocks
    #[arg(long, hide = true)]
    pub keep_clocks: bool,
}

impl CollectArgs {
    /// Returns the engine's options for a command line. They name no report and no CUPTI library yet.
    pub fn options(&self, command: &[OsString], filter: LaunchFilter) -> Result<KernelsOptions> {
        let (program, arguments) = command.split_first().context("name the program to run")?;
        Ok(KernelsOptions {
            program: program.clone(),
            arguments: arguments.to_vec(),
            output: None,
            cupti: None,
            filter,
            replay_mode: match self.replay_mode {
                ReplayFlag::Kernel => ReplayMode::Kernel,
                ReplayFlag::Application => ReplayMode::Application,
                ReplayFlag::AppRange => ReplayMode::AppRange,
                ReplayFlag::Range => ReplayMode::Range,
                ReplayFlag::Rotate => ReplayMode::Rotate,
            },
            ignored_hazards: self.replay_despite.iter().copied().map(HostMemory::hazard).collect(),
            whole_graphs: self.graph_profiling == "graph",
            flush_caches: self.cache_control == "all",
            clock_locker: matches!(self.clock_control, ClockControl::Base | ClockControl::Boost)
                .then(clock_locker)
                .transpose()?,
            only_steady: self.steady,
            await_start: !self.profile_from_start,
            ignore_start_and_stop: self.disable_profiler_start_stop,
            only_launched_process: self.target_processes != "all",
            kill_when_done: self.kill,
            ignore_exit_code: !self.check_exit_code,
            device_limit: self.save_on_device,
            host_limit: self.save_on_host,
            launches_per_replay: self.launches_per_replay,
            keep_code: false,
            import_source: self.import_source,
        })
    }
}

/// Returns the command that runs this executable as the process which locks the clocks.
fn clock_locker() -> Result<Command> {
    let mut command = Command::new(crate::own_program().context("cannot find the gpuscope executable")?);
    command.args(["kernels", "--keep-clocks"]);
    Ok(command)
}
