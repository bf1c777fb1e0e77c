//! Prints errors, warnings and notes on standard error.

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::sync::OnceLock;

static LOG: OnceLock<File> = OnceLock::new();

/// Redirects later warnings and notes from standard error to this file. Errors are not redirected.
pub fn log_to(file: File) {
    let _ = LOG.set(file);
}

pub fn error(text: impl Display) {
    line(None, "gpuscope: error: ", &text);
}

pub fn warning(text: impl Display) {
    line(LOG.get(), "gpuscope: warning: ", &text);
}

pub fn note(text: impl Display) {
    line(LOG.get(), "gpuscope: ", &text);
}

/// Escapes control characters, so that text from a trace cannot send escape sequences to the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return Cow::Borrowed(text);
    }
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    Cow::Owned(text.chars().map(escape).collect())
}

fn line(log: Option<&File>, prefix: &str, text: &dyn Display) {
    // The line goes out in one write, because the profiled program may write to the same file.
    let line = format!("{prefix}{}\n", printable(&text.to_string()));
    // A failed write is ignored, because there is nowhere else to report it.
    let _ = log.map_or_else(|| std::io::stderr().write_all(line.as_bytes()), |mut log| log.write_all(line.as_bytes()));
}

/// Breaks text into lines of `width` that each start with `indent` and end with a newline.
pub fn wrap(text: &str, indent: &str, width: usize) -> String {
    textwrap::fill(text, textwrap::Options::new(width).initial_indent(indent).subsequent_indent(indent)) + "\n"
}
