//! Watches a program for as long as it runs.

pub use gpuscope_monitor::{MonitorOptions, MonitorUpdate};
use gpuscope_record::ProgramExit;

use super::error::CollectionError;
use crate::Config;

/// Runs a program, times its steps, and writes a dump when one is slow or the program hangs or dies.
///
/// This takes over the signals of the calling process and reaps its children.
pub fn monitor(
    options: &MonitorOptions,
    config: &Config,
    update: impl FnMut(MonitorUpdate),
) -> Result<ProgramExit, CollectionError> {
    Ok(gpuscope_monitor::monitor(options, config.families(), update)?)
}
