//! What the commands that launch a program share.

use std::borrow::Cow;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;

use gpuscope_engine::record::{self, Ending, Error, Update};

use crate::{message, old_exports};

pub const CUPTI_VARIABLE: &str = "GPUSCOPE_CUPTI";

/// The file that gets the path of the finished report, for the Python package.
pub static REPORT_PATH_FILE: OnceLock<PathBuf> = OnceLock::new();

pub fn tell(update: Update) {
    match update {
        Update::Problem(problem) if problem.is_note() => message::note(problem),
        Update::Problem(problem) => message::warning(problem),
        Update::Progress(_) | Update::Finished(_) => {}
        Update::Replaced { report, inputs } => old_exports::remove(report, inputs),
        Update::Written(report) => {
            _ = REPORT_PATH_FILE.get().map(|file| std::fs::write(file, report.as_os_str().as_bytes()))
        }
        Update::Idle { session } => {
            message::note(format_args!("not recording; begin with: gpuscope start --session {}", shell_word(session)));
        }
        Update::WaitingFor(processes) => {
            let named: Vec<String> = processes.iter().take(3).map(|(pid, name)| format!("{name} ({pid})")).collect();
            let more = if processes.len() > named.len() { " and more" } else { "" };
            message::note(format_args!(
                "the program has ended, but left {}{more} running; press Ctrl-C or use --wait=primary not to wait",
                named.join(", ")
            ));
        }
    }
}

/// A program that cannot be launched gives the code that a shell would.
pub fn fail(error: Error) -> anyhow::Result<ExitCode> {
    let Error::Launch { cause, .. } = &error else { return Err(error.into()) };
    message::error(&error);
    Ok(ExitCode::from(if cause.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }))
}

/// Ends as the program did. After a signal this does not return.
pub fn pass_on(ending: Ending) -> ExitCode {
    match ending {
        Ending::Exited(code) => ExitCode::from(code as u8),
        Ending::Signalled(signal) => record::exit_by_signal(signal),
        Ending::ShutDown => ExitCode::SUCCESS,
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
