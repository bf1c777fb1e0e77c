//! What the caller of [`monitor`](crate::monitor) chooses, and what it is told.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gpuscope_record::{RunOptions, RunUpdate};

/// The options of [`monitor`](crate::monitor).
#[derive(Clone, Debug)]
pub struct MonitorOptions {
    /// The program. What is recorded of it is chosen here.
    pub run: RunOptions,
    /// The folder of the dumps and the summary, with the patterns of a report's name.
    pub folder: PathBuf,
    /// How much of the timeline is kept.
    pub keep: Duration,
    /// The share of the program's time that monitoring may cost.
    pub overhead: f64,
    /// A step is slow from this many times the median.
    pub slow_factor: f64,
    pub hang_after: Duration,
    /// The mean time between two dumps that nobody has asked for.
    pub dump_interval: Duration,
    /// The limit of the size of all dumps of the run.
    pub max_dump_bytes: u64,
    pub prometheus: Option<SocketAddr>,
}

/// Why a file is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    SlowStep,
    Hang,
    OutOfMemory,
    Crash,
    Kill,
    Request,
    Summary,
}

impl Reason {
    /// The word for it in the names of files, in the table `dump` and in labels.
    pub fn name(self) -> &'static str {
        match self {
            Self::SlowStep => "slow-step",
            Self::Hang => "hang",
            Self::OutOfMemory => "out-of-memory",
            Self::Crash => "crash",
            Self::Kill => "kill",
            Self::Request => "request",
            Self::Summary => "summary",
        }
    }
}

/// An event that the user should be told of at once.
#[derive(Debug)]
pub enum MonitorUpdate<'a> {
    Run(RunUpdate<'a>),
    /// Prometheus can scrape this address.
    Serving(SocketAddr),
    /// A dump or the final summary is complete, or could not be written.
    Written {
        account: &'a [String],
        file: Result<&'a Path, &'a str>,
    },
    /// No process has connected in this time since the start.
    NoProcessYet(Duration),
    /// The program has gone on, this long after it seemed to hang.
    Resumed(Duration),
}

/// The reason why a program was not run.
#[derive(Debug, thiserror::Error)]
pub enum MonitorError {
    #[error(transparent)]
    Run(#[from] gpuscope_record::Error),
    #[error("cannot write to the folder {}", .0.display())]
    Folder(PathBuf, #[source] io::Error),
    #[error("cannot serve Prometheus at {0}")]
    Prometheus(SocketAddr, #[source] io::Error),
}
