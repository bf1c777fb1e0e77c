//! Runs the shell commands of `--after-collection-start` and `--after-report-ready`.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{OnceLock, mpsc};

use crate::message;

/// The name of the session that this process runs or controls.
pub static SESSION: OnceLock<String> = OnceLock::new();

/// Starts the command and does not wait for it, as the program has to be supervised meanwhile.
pub fn after_collection_start(command: &str) {
    const NAME: &str = "after-collection-start";
    let mut command = shell(NAME, command);
    let (starting, started) = mpsc::channel::<()>();
    // The children of a thread other than the main one are not taken for processes of the program.
    std::thread::spawn(move || {
        let child = command.spawn();
        drop(starting);
        wait_for(NAME, child);
    });
    let _ = started.recv();
}

/// Runs the command to its end.
pub fn after_report_ready(command: &str, report: &Path) {
    const NAME: &str = "after-report-ready";
    let report = std::path::absolute(report).unwrap_or_else(|_| report.to_owned());
    wait_for(NAME, shell(NAME, command).env("NSYS_REPORT_PATH", report).spawn());
}

/// The variables have nsys's names, so that scripts which were written for it work.
fn shell(name: &str, text: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", text]).env("NSYS_CALLBACK_NAME", name);
    command.env("NSYS_SESSION_NAME", SESSION.get().map_or("", String::as_str));
    // Standard input and output belong to the program.
    command.stdin(Stdio::null()).stdout(std::io::stderr());
    command
}

/// A failure is only a warning, as it takes nothing from the recording.
fn wait_for(name: &str, child: std::io::Result<Child>) {
    match child.and_then(|mut child| child.wait()) {
        Ok(status) if status.success() => {}
        Ok(status) => message::warning(format_args!("the command of --{name} failed ({status})")),
        Err(cause) => message::warning(format_args!("the command of --{name} failed: {cause}")),
    }
}
