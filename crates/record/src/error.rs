//! The errors that keep a recording from starting.

use std::io;
use std::path::PathBuf;

/// The reason why a recording did not start. Once the program runs, a fault is a [`Problem`](crate::Problem), and the
/// program keeps running.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} exists already; add -f to replace it, or choose another name with -o", .0.display())]
    OutputExists(PathBuf),
    #[error("{} is not a gpuscope report, so -f does not replace it; choose another name with -o", .0.display())]
    OutputForeign(PathBuf),
    #[error("{} is given to the program, so -f does not replace it; choose another name with -o", .0.display())]
    OutputIsInput(PathBuf),
    #[error("cannot write {}: {cause}; choose another place with -o", path.display())]
    Output { path: PathBuf, cause: io::Error },
    #[error("the output name has %q without a closed {{VARIABLE}} after it")]
    OutputPattern,
    #[error(
        "the collector cannot be loaded from any of these places: {}. Set XDG_CACHE_HOME to a writable folder that is \
         not mounted noexec",
        .0.join("; ")
    )]
    Collector(Vec<String>),
    #[error("cannot run {}: {cause}", program.display())]
    Launch { program: PathBuf, cause: io::Error },

    #[error("cannot name the session `{name}`: {cause}")]
    SessionName { name: String, cause: String },
    #[error("cannot set up the recording: {0}")]
    Setup(io::Error),
}

/// The result of starting a recording.
pub type Result<T> = std::result::Result<T, Error>;
