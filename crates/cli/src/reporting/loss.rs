//! Says what a trace lacks.

use anyhow::Result;
use gpuscope_engine::ReportView;
pub use gpuscope_engine::stats::readable::describe_loss;

use crate::message;

/// Warns of what the reports that ran on `view` could not see.
pub fn warn(view: &ReportView) -> Result<()> {
    for sentence in view.warnings()? {
        message::warning(format_args!("{}: {sentence}", view.report().path().display()));
    }
    Ok(())
}
