//! Says what a trace lacks.

use std::path::Path;

use anyhow::{Context, Result};
use gpuscope_engine::stats::View;
use gpuscope_engine::stats::readable::describe_gaps;
pub use gpuscope_engine::stats::readable::describe_loss;

use crate::message;

/// Warns of what the reports that ran on `view` could not see.
pub fn warn(file: &Path, view: &View) -> Result<()> {
    for sentence in describe_gaps(view).with_context(|| file.display().to_string())? {
        message::warning(format_args!("{}: {sentence}", file.display()));
    }
    Ok(())
}
