//! Warns of data that is missing from a trace, such as dropped records.

use anyhow::Result;
use gpuscope_engine::ReportView;
pub use gpuscope_engine::stats::readable::describe_loss;

use crate::message;

/// Prints a warning for each kind of missing data that affects the reports which ran on `view`.
pub fn warn(view: &ReportView) -> Result<()> {
    for sentence in view.warnings()? {
        message::warning(format_args!("{}: {sentence}", view.report().path().display()));
    }
    Ok(())
}
