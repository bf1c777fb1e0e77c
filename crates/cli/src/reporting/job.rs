//! Decides whether several files are the ranks of one distributed job, and reads them together.

use anyhow::{Result, ensure};
use gpuscope_engine::job::{self, Inputs, Job};
use gpuscope_engine::stats::Progress;
use gpuscope_engine::{Config, Report};

use super::{FilterArgs, progress};
use crate::message;

/// The flags that say whether several files are the ranks of one job.
#[derive(Debug, Default, clap::Args)]
pub struct JobArgs {
    /// Treat the files as the ranks of one distributed job [default: for a folder, and for files that state different
    /// ranks]
    #[arg(long, overrides_with = "each")]
    job: bool,

    /// Process each file separately
    #[arg(long)]
    each: bool,
}

/// Analyzes the files as one job. It warns of the files that cannot be read, and fails only if none can.
pub fn read(inputs: &Inputs, config: &Config, filter: &FilterArgs) -> Result<(Job, Report)> {
    let files = job::find_files(&inputs.files)?;
    let progress = Progress::default();
    let read = || job::finish(&job::read_files(&files, config, &filter.to_filter(), &progress), &inputs.name);
    let (job, report) = progress::show("ranks", &progress, read);
    job.missing.warnings().iter().for_each(message::warning);
    ensure!(!job.ranks.is_empty(), "none of the job's files can be read");
    Ok((job, report))
}

impl JobArgs {
    pub fn is_job(&self, inputs: &Inputs) -> bool {
        self.job || !self.each && inputs.look_like_job()
    }
}
