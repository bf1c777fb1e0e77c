//! Defines the command line, and dispatches to the module of each subcommand.

mod analyze;
mod completions;
mod diff;
mod doctor;
mod explain;
mod export;
mod kernels;
mod monitor;
mod occupancy;
mod profile;
mod query;
mod shims;
mod stats;
mod view;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use gpuscope_engine::ControlRequest;
use profile::remote;

/// An open GPU profiler for CUDA programs
#[derive(Debug, Parser)]
#[command(name = "gpuscope", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

/// The subcommands of `gpuscope`. The comment of each variant is its line in `--help`.
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Run a program once, and name the causes of its slowness, down to its kernels
    Explain(Box<explain::Args>),
    /// Record a program's timeline, as `nsys profile` does
    Profile(Box<profile::Args>),
    /// Watch a program for days at a low cost, and write a report when a step is slow or it hangs
    Monitor(Box<monitor::Args>),
    /// Write what a monitor has kept of its program's last seconds
    Dump(remote::SessionArgs),
    /// Run a program with recording off, to be recorded on demand
    Launch(Box<profile::LaunchArgs>),
    /// Start recording a launched program
    Start(Box<remote::StartArgs>),
    /// Stop recording and write the report; the program keeps running
    Stop(remote::SessionArgs),
    /// Stop recording and discard the data
    Cancel(remote::SessionArgs),
    /// Stop recording, write the report, and end the program
    Shutdown(remote::ShutdownArgs),
    /// List the sessions that start, stop, dump and shutdown can control
    #[command(subcommand)]
    Sessions(remote::Sessions),
    /// Print statistics of traces, as `nsys stats` does
    Stats(Box<stats::Args>),
    /// Name the causes of slowness in a timeline or in the counters of kernels
    Analyze(Box<analyze::Args>),
    /// Show reports in a browser
    View(view::Args),
    /// Compare the kernels of two reports
    Diff(diff::Args),
    /// Collect or print the hardware counters of kernels, as `ncu` does
    Kernels(Box<kernels::Args>),
    /// Calculate a kernel's theoretical occupancy, and which changes would raise it
    Occupancy(occupancy::Args),
    /// Convert a trace to another format
    Export(Box<export::Args>),
    /// Run SQL on a trace, under nsys's table and column names
    Query(query::Args),
    /// Check that this machine can record
    Doctor(doctor::Args),
    /// Make links named nsys and ncu, through which existing scripts run gpuscope
    Shims(shims::Args),
    /// Print a script that completes gpuscope's commands in a shell
    Completions(completions::Args),
}

impl Command {
    /// Returns whether the command may launch a program or lock clocks, in which case the engine handles signals.
    fn may_record(&self) -> bool {
        match self {
            Self::Kernels(args) => !args.program.is_empty() || args.collect.keep_clocks,
            command => matches!(
                command,
                Self::Explain(_) | Self::Profile(_) | Self::Monitor(_) | Self::Launch(_) | Self::Doctor(_)
            ),
        }
    }

    pub fn run(self) -> anyhow::Result<ExitCode> {
        if !self.may_record() {
            crate::interrupt::clean_up_on_signals()?;
        }
        match self {
            Self::Explain(args) => explain::run(*args),
            Self::Profile(args) => profile::run(args.resolve()?),
            Self::Monitor(args) => monitor::run(*args),
            Self::Dump(target) => remote::dump(&target),
            Self::Launch(args) => profile::run(args.resolve()?),
            Self::Start(args) => remote::start(&args),
            Self::Stop(target) => target.request(&ControlRequest::Stop),
            Self::Cancel(target) => target.request(&ControlRequest::Cancel),
            Self::Shutdown(args) => remote::shut_down(&args),
            Self::Sessions(command) => remote::sessions(&command),
            Self::Doctor(args) => doctor::run(args),
            Self::Stats(args) => stats::run(*args),
            Self::Analyze(args) => analyze::run(*args),
            Self::View(args) => view::run(args),
            Self::Shims(args) => shims::run(args),
            Self::Completions(args) => completions::run(args, Cli::command()),
            Self::Diff(args) => diff::run(args),
            Self::Kernels(args) => kernels::run(*args),
            Self::Occupancy(args) => occupancy::run(args),
            Self::Export(args) => export::run(*args),
            Self::Query(args) => query::run(args),
        }
    }
}
