//! The flags that say how kernels are measured.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use gpuscope_engine::record::counters::{Choice, CodeChoice, CounterSettings, Replay, ReplayHazard};
use gpuscope_engine::select::{Filter, FilterMode};

use crate::switch::Switch;
use crate::{message, size};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum ReplayMode {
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Clocks {
    /// Leave them alone
    None,
    /// Lock them at their base rate until the end
    Base,
    /// Undo any lock, and launch nothing
    Reset,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "How to measure")]
pub struct CollectArgs {
    /// How the passes of a launch come about
    #[arg(long, value_name = "MODE", default_value = "kernel")]
    replay_mode: ReplayMode,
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
    pub clock_control: Clocks,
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
    /// Keep the kernels' code and source files in the report. SourceCounters keeps only the code
    #[arg(long, switch = false)]
    pub import_source: bool,
    /// Print no progress
    #[arg(long)]
    pub quiet: bool,
    /// Be the process that holds the clocks
    #[arg(long, hide = true)]
    pub keep_clocks: bool,
}

impl CollectArgs {
    pub fn resolve(
        &self,
        mut filter: Filter,
        code_folder: Option<&Path>,
        profiles_instructions: bool,
    ) -> Result<(CounterSettings, Choice)> {
        if self.replay_mode == ReplayMode::Range {
            message::note(
                "CUPTI cannot capture API calls, so --replay-mode range runs the program again for each pass, as app-range does",
            );
        }
        let replay = match self.replay_mode {
            ReplayMode::Kernel => Replay::Kernel,
            ReplayMode::Application => Replay::Application,
            ReplayMode::Rotate => Replay::Rotate,
            ReplayMode::AppRange | ReplayMode::Range if filter.nvtx_include.is_empty() => Replay::ProfilerRange,
            ReplayMode::AppRange | ReplayMode::Range => Replay::NvtxRange,
        };
        let whole_graphs = self.graph_profiling == "graph";
        if matches!(replay, Replay::ProfilerRange | Replay::NvtxRange)
            && (filter.name.take().is_some() | filter.id.take().is_some())
        {
            message::warning("-k and --kernel-id are ignored, as a range is measured with all its kernels");
        }
        if replay == Replay::Rotate {
            ensure!(!whole_graphs, "--replay-mode rotate measures the kernels of a graph, not the graph as a whole");
            if filter.id.is_some() || filter.skip.max(filter.skip_before_match) > 0 || filter.mode != FilterMode::Global
            {
                message::warning(
                    "-s, --launch-skip-before-match, --kernel-id and --filter-mode are ignored, as rotation measures each kernel once",
                );
            }
        }
        let settings = CounterSettings {
            replay,
            seeks_loops: true,
            has_range_filters: !filter.nvtx_include.is_empty() || !filter.nvtx_exclude.is_empty(),
            whole_graphs,
            flush_caches: self.cache_control == "all",
            await_start: !self.profile_from_start,
            ignore_start_and_stop: self.disable_profiler_start_stop,
            device_limit: self.save_on_device,
            host_limit: self.save_on_host,
            spill_folder: std::path::absolute(std::env::temp_dir())?,
            code_folder: code_folder.map(std::path::absolute).transpose()?,
            profiles_instructions,
            ignored_hazards: self.replay_despite.iter().copied().map(HostMemory::hazard).collect(),
        };
        let keeper = || -> Result<Command> {
            let mut command = Command::new(crate::own_program().context("cannot find the gpuscope executable")?);
            command.args(["kernels", "--keep-clocks"]);
            Ok(command)
        };
        let choice = Choice {
            filter,
            only_launched_process: self.target_processes != "all",
            kill_when_done: self.kill,
            ignore_exit_code: !self.check_exit_code,
            clock_keeper: (self.clock_control == Clocks::Base).then(keeper).transpose()?,
            code: CodeChoice { disassembler: gpuscope_engine::disassembler(), with_source: self.import_source },
            pacing: None,
        };
        Ok((settings, choice))
    }
}
