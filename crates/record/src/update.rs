//! The events of a run that its caller is told of.

use std::any::Any;
use std::path::{Path, PathBuf};

use crate::{Problem, RunSummary};

/// An event of a run that the user should be told of at once.
#[derive(Debug)]
pub enum RunUpdate<'a> {
    Problem(&'a Problem),
    /// The launched process has exited, and the run waits for these descendants, each with its pid and name.
    WaitingFor(&'a [(u32, String)]),
    /// A value that the caller has passed to [`RecorderHandle::forward`](crate::RecorderHandle::forward).
    Forwarded(&'a dyn Any),
    /// The run takes requests under this session name.
    Listening {
        session: &'a str,
    },
    /// The first capture window of a file has opened, and this is the file's [`after_start`](crate::PostActions).
    CaptureStarted {
        command: &'a str,
    },
    /// The program runs unrecorded, and takes requests under this session name.
    Idle {
        session: &'a str,
    },
    /// The program is monitored, and takes requests under this session name.
    Monitoring {
        session: &'a str,
    },
    /// The new report has replaced an earlier one of this name.
    Replaced {
        report: &'a Path,
        /// The files that the program was given, with links resolved.
        inputs: &'a [PathBuf],
    },
    /// A report is at its final path.
    Written(&'a Path),
    /// A file is complete, and the program keeps running.
    Finished(&'a RunSummary),
}
