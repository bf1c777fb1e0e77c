//! Whether several files are the ranks of one job, and reading them as one.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use gpuscope_engine::job;
use gpuscope_engine::kernel::job::Job;
use gpuscope_engine::kernel::timeline::Families;
use gpuscope_engine::model::MemoryTrace;
use gpuscope_engine::stats::Progress;

use super::{FilterArgs, progress};
use crate::message;

#[derive(Debug, Default, clap::Args)]
pub struct JobArgs {
    /// Take the files as the ranks of one job [default: for a folder, and for files that state different ranks]
    #[arg(long, overrides_with = "each")]
    job: bool,

    /// Take each file on its own
    #[arg(long)]
    each: bool,
}

pub struct Inputs {
    /// With each folder replaced by its traces.
    pub files: Vec<PathBuf>,
    pub has_folder: bool,
    /// For them all together.
    pub name: PathBuf,
}

impl Inputs {
    pub fn find(paths: &[PathBuf]) -> Result<Self> {
        let (has_folder, first) =
            (paths.iter().any(|path| path.is_dir()), paths.first().map_or(Path::new(""), AsRef::as_ref));
        let name = if first.is_dir() { first.join("job") } else { first.with_file_name("job") };
        Ok(Self { files: if has_folder { job::find_files(paths)? } else { paths.to_vec() }, has_folder, name })
    }

    /// Warns of what is missing, and fails only if all is.
    pub fn read_job(&self, families: &Families, filter: &FilterArgs) -> Result<(Job, MemoryTrace)> {
        let (files, progress) = (job::find_files(&self.files)?, Progress::default());
        let read = || job::read_files(&files, families, &|trace| filter.resolve(trace), &progress).finish();
        let (job, tables) = progress::show("ranks", &progress, read);
        job.gaps.warnings().iter().for_each(message::warning);
        if job.ranks.is_empty() {
            bail!("none of the job's files can be read");
        }
        Ok((job, tables))
    }
}

impl JobArgs {
    pub fn is_job(&self, inputs: &Inputs) -> bool {
        self.job || !self.each && (inputs.has_folder || job::are_ranks(&inputs.files))
    }
}
