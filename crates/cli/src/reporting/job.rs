//! Decides whether several files are the ranks of one distributed job, and reads them together.

use anyhow::{Result, ensure};
use gpuscope_engine::job::{self, Inputs, Job, PartialJob};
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
    pub job: bool,

    /// Process each file separately
    #[arg(long)]
    pub each: bool,
}

/// A job that has been read and analyzed.
pub struct AnalyzedJob {
    pub summary: PartialJob,
    pub job: Job,
    /// The tables that the `job_*` reports read.
    pub tables: Report,
}

/// Analyzes the files as one job. It warns of the files that cannot be read, and fails only if none can.
pub fn read(inputs: &Inputs, config: &Config, filter: &FilterArgs) -> Result<AnalyzedJob> {
    let files = job::find_files(&inputs.files)?;
    let progress = Progress::default();
    let analyzed = progress::show("ranks", &progress, || {
        let summary = job::read_files(&files, config, &filter.to_filter(), &progress);
        let (job, tables) = job::finish(&summary, &inputs.name);
        AnalyzedJob { summary, job, tables }
    });
    analyzed.job.missing.warnings().iter().for_each(message::warning);
    ensure!(!analyzed.job.ranks.is_empty(), "none of the job's files can be read");
    Ok(analyzed)
}

impl JobArgs {
    /// Whether a flag says how to treat several files.
    pub fn is_explicit(&self) -> bool {
        self.job || self.each
    }

    pub fn is_job(&self, inputs: &Inputs) -> bool {
        self.job || !self.each && inputs.look_like_job()
    }
}
