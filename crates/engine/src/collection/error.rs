//! The errors that keep a collection from starting.

use std::io;

use gpuscope_counters::{ChipError, CollectError};
use gpuscope_kernel::section;
use gpuscope_monitor::MonitorError;

/// The reason why a program was not run, or not run again.
#[derive(Debug, thiserror::Error)]
pub enum CollectionError {
    #[error(transparent)]
    Run(#[from] gpuscope_record::Error),
    #[error(transparent)]
    Counters(CollectError),
    #[error(transparent)]
    Monitor(MonitorError),
    #[error(transparent)]
    Chip(#[from] ChipError),
    #[error(transparent)]
    Section(#[from] section::Error),
    #[error("cannot make a temporary folder")]
    TemporaryFolder(#[source] io::Error),
    /// A path could not be made absolute.
    #[error(transparent)]
    Path(#[from] io::Error),
    /// Two of the options cannot be combined.
    #[error("{0}")]
    Conflict(&'static str),
}

impl From<CollectError> for CollectionError {
    fn from(error: CollectError) -> Self {
        match error {
            CollectError::Run(error) => Self::Run(error),
            other => Self::Counters(other),
        }
    }
}

impl From<MonitorError> for CollectionError {
    fn from(error: MonitorError) -> Self {
        match error {
            MonitorError::Run(error) => Self::Run(error),
            other => Self::Monitor(other),
        }
    }
}
