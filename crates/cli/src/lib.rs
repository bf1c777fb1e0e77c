//! The `gpuscope` command: flags, messages and terminal output.

mod advice;
mod commands;
mod drop_in;
mod ignored;
mod interrupt;
mod launching;
mod message;
mod old_exports;
mod page;
#[cfg(test)]
mod reference;
mod reporting;
mod size;
mod switch;
mod table;

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;

use clap::{CommandFactory, Parser};

/// It reuses freed memory and asks for huge pages, which saves most of the page faults of a large report.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

static OWN_PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// With this and a file before the command, the Python package learns where the report has gone.
const REPORT_PATH_FLAG: &str = "--write-report-path-to";

/// An open GPU profiler for CUDA programs
#[derive(Debug, Parser)]
#[command(name = "gpuscope", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// The file that runs this command again.
fn own_program() -> io::Result<PathBuf> {
    OWN_PROGRAM.get().cloned().map_or_else(std::env::current_exe, Ok)
}

/// Sends the log messages that `GPUSCOPE_LOG` selects to standard error. Only the first call has an effect.
pub fn init_logging() {
    _ = env_logger::try_init_from_env(env_logger::Env::new().filter_or("GPUSCOPE_LOG", "off"));
}

/// Runs a command line, and may end the process. `script` is the file that runs it, where that is no executable of ours.
pub fn run(mut words: Vec<OsString>, script: Option<PathBuf>) -> ExitCode {
    gpuscope_engine::record::save_inherited_state();
    init_logging();
    let _ = script.map(|script| OWN_PROGRAM.set(script));
    if words.len() > 2 && words[1] == REPORT_PATH_FLAG {
        let _ = words.drain(1..3).next_back().map(|file| launching::REPORT_PATH_FILE.set(file.into()));
    }
    let words = switch::attach_values(&Cli::command(), drop_in::translate(words));
    match Cli::parse_from(words).command.run() {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            message::error(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
        .any(|io| io.kind() == ErrorKind::BrokenPipe)
}
