//! `gpuscope completions` prints a completion script for a shell.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap_complete::Shell;

/// The arguments of `gpuscope completions`.
#[derive(Debug, clap::Args)]
pub struct Args {
    shell: Shell,
}

/// Prints the completion script for the commands of `cli`.
pub fn run(args: Args, mut cli: clap::Command) -> Result<ExitCode> {
    // The script is buffered, because clap_complete panics when it writes to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "gpuscope", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
