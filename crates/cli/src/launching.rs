//! The messages and exit codes that all commands which launch a program share.

use std::borrow::Cow;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;

use gpuscope_engine::{CollectionError, ProgramExit, RunError, RunUpdate, exit_by_signal};

use crate::{callbacks, message, old_exports};

/// The environment variable that names a CUPTI library, as `--cupti` does.
pub const CUPTI_VARIABLE: &str = "GPUSCOPE_CUPTI";

/// The Python package and the viewer pass this flag and a file name before the command, and read the report's path
/// from that file.
pub const REPORT_PATH_FLAG: &str = "--write-report-path-to";

/// The file that gets the path of the finished report.
pub static REPORT_PATH_FILE: OnceLock<PathBuf> = OnceLock::new();

/// Tells the user of an event of a run, and does what the event calls for.
pub fn show_update(update: RunUpdate) {
    match update {
        RunUpdate::Problem(problem) if problem.is_note() => message::note(problem),
        RunUpdate::Problem(problem) => message::warning(problem),
        RunUpdate::Forwarded(_) | RunUpdate::Finished(_) => {}
        RunUpdate::Replaced { report, inputs } => old_exports::remove(report, inputs),
        RunUpdate::Written(report) => {
            _ = REPORT_PATH_FILE.get().map(|file| std::fs::write(file, report.as_os_str().as_bytes()))
        }
        RunUpdate::Listening { session } => _ = callbacks::SESSION.set(session.to_owned()),
        RunUpdate::CaptureStarted { command } => callbacks::after_collection_start(command),
        RunUpdate::Idle { session } => {
            message::note(format_args!("not recording; begin with: gpuscope start --session {}", shell_word(session)));
        }
        RunUpdate::Monitoring { session } => {
            message::note(format_args!("monitoring; get a dump with: gpuscope dump --session {}", shell_word(session)));
        }
        RunUpdate::WaitingFor(processes) => {
            let named: Vec<String> = processes.iter().take(3).map(|(pid, name)| format!("{name} ({pid})")).collect();
            let more = if processes.len() > named.len() { " and more" } else { "" };
            message::note(format_args!(
                "the program has ended, but left {}{more} running; press Ctrl-C or use --wait=primary not to wait",
                named.join(", ")
            ));
        }
    }
}

/// Returns the error or, for a program that cannot be launched, prints it and returns the exit code that a shell would.
pub fn report_failure(error: CollectionError) -> anyhow::Result<ExitCode> {
    let CollectionError::Run(RunError::Launch { cause, .. }) = &error else { return Err(error.into()) };
    message::error(&error);
    Ok(ExitCode::from(if cause.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }))
}

/// Returns the program's exit code. If a signal ended the program, this ends us by that signal and does not return.
pub fn exit_as_program(exit: ProgramExit) -> ExitCode {
    match exit {
        ProgramExit::Exited(code) => ExitCode::from(code as u8),
        ProgramExit::Signalled(signal) => exit_by_signal(signal),
        ProgramExit::ShutDown => ExitCode::SUCCESS,
    }
}

/// Quotes a file name, so that the command can be pasted.
pub fn shell_word(name: &str) -> Cow<'_, str> {
    let name: Cow<str> = if name.starts_with('-') { format!("./{name}").into() } else { name.into() };
    match name.chars().all(|c| c.is_alphanumeric() || "_-./+,:@%".contains(c)) {
        true => name,
        false => format!("'{}'", name.replace('\'', r"'\''")).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_name_stays_one_word_and_no_flag() {
        assert_eq!(shell_word("out/run-1.gsrep"), "out/run-1.gsrep");
        assert_eq!(shell_word("it's $(x).gsrep"), r"'it'\''s $(x).gsrep'");
        assert_eq!(shell_word("-f.gsrep"), "./-f.gsrep");
    }
}
