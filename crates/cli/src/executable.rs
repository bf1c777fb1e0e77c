//! Finds the executable that runs gpuscope, for the commands that start it again or link to it.

use std::io;
use std::path::PathBuf;
use std::sync::OnceLock;

static SCRIPT: OnceLock<PathBuf> = OnceLock::new();

/// Names the Python package's launcher as the executable. The process's own executable is then the interpreter.
pub fn set_script(script: PathBuf) {
    _ = SCRIPT.set(script);
}

/// Returns the path of the executable that runs gpuscope.
pub fn own_program() -> io::Result<PathBuf> {
    SCRIPT.get().cloned().map_or_else(std::env::current_exe, Ok)
}
