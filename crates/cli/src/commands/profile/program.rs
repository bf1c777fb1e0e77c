//! The flags that `profile` and `launch` share for the program and how it runs.

use std::ffi::OsString;

use anyhow::{Context, Result};
use gpuscope_engine::{RunOptions, WaitFor};

use super::values::{self, Variables};
use crate::switch::Switch;

/// The program to launch, and the flags for its environment and output.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "The program")]
pub struct ProgramFlags {
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true, help_heading = None::<&str>)]
    command: Vec<OsString>,

    /// The name by which start, stop and shutdown find this run
    #[arg(long, value_name = "NAME", alias = "session")]
    session_new: Option<OsString>,

    /// Wait for the launched process alone, or for all that it leaves running
    #[arg(long, value_name = "WHICH", default_value = "all", value_parser = ["primary", "all"])]
    wait: String,

    /// Set environment variables, as in A=1,B=2
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = values::variables)]
    env_var: Vec<Variables>,

    /// Pass our environment on
    #[arg(short = 'n', long, switch = true)]
    inherit_environment: bool,

    /// Show the program's output; false discards it
    #[arg(short = 'w', long, switch = true)]
    show_output: bool,

    /// Forked processes are always followed.
    #[arg(long, switch = true, hide = true)]
    trace_fork_before_exec: bool,
}

impl ProgramFlags {
    /// Adds the program to the options. A session without a name is named after the command and our pid.
    pub fn complete(&self, options: RunOptions, command: &str) -> Result<RunOptions> {
        let (program, arguments) = self.command.split_first().context("name the program to run")?;
        Ok(RunOptions {
            program: program.clone(),
            arguments: arguments.to_vec(),
            session: Some(self.session_new.clone().unwrap_or_else(|| format!("{command}-%p").into())),
            environment: self.env_var.iter().flat_map(|variables| variables.0.clone()).collect(),
            clear_environment: !self.inherit_environment,
            hide_output: !self.show_output,
            wait: if self.wait == "primary" { WaitFor::Primary } else { WaitFor::All },
            ..options
        })
    }
}
