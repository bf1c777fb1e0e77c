//! The `gpuscope` command parses flags, calls the engine, and prints its results and messages.

mod advice;
mod callbacks;
mod commands;
mod drop_in;
mod executable;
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
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use commands::Cli;
use executable::own_program;

/// mimalloc reuses freed memory and asks for huge pages, which saves most of the page faults of a large report.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Sends the log messages that `GPUSCOPE_LOG` selects to standard error. Only the first call has an effect.
pub fn init_logging() {
    _ = env_logger::try_init_from_env(env_logger::Env::new().filter_or("GPUSCOPE_LOG", "off"));
}

/// Runs a command line, and may end the process. `script` is the Python package's launcher, if that is the caller.
pub fn run(mut args: Vec<OsString>, script: Option<PathBuf>) -> ExitCode {
    gpuscope_engine::save_inherited_state();
    init_logging();
    if let Some(script) = script {
        executable::set_script(script);
    }
    if args.len() > 2 && args[1] == launching::REPORT_PATH_FLAG {
        let _ = args.drain(1..3).next_back().map(|file| launching::REPORT_PATH_FILE.set(file.into()));
    }
    let args = switch::attach_values(&Cli::command(), drop_in::translate(args));
    match Cli::parse_from(args).command.run() {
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
