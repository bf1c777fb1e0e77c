//! The two steps of a job's analysis, which may run on different machines.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use gpuscope_engine::documents::AnalysisDocument;
use gpuscope_engine::job::{self, PartialJob};
use gpuscope_engine::{Config, ConfigOptions};
use pyo3::prelude::*;

use crate::failure::{Failure, Result};
use crate::trace::{Narrowing, Trace, Warned};
use crate::work;

#[pyfunction]
pub fn find_files(py: Python, paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    work::run(py, || Ok(job::find_files(&paths)?))
}

#[pyfunction]
pub fn read_rank(py: Python, path: PathBuf, filter: Narrowing, families: Option<PathBuf>) -> Result<Vec<u8>> {
    work::run(py, || Ok(job::encode(&job::read_file(&path, &config(families)?, &filter.parse()?))))
}

fn config(families: Option<PathBuf>) -> Result<Config> {
    Ok(Config::load(ConfigOptions { families, ..ConfigOptions::default() })?)
}

#[derive(Default)]
#[pyclass(frozen, module = "gpuscope._native")]
pub struct Merger(Mutex<PartialJob>);

impl Merger {
    fn whole(&self) -> MutexGuard<'_, PartialJob> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Merger {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Takes a result of [`read_rank`].
    fn add(&self, py: Python, partial: &[u8]) -> Result<()> {
        work::run(py, || job::decode(partial).map(|partial| self.whole().merge(partial)).map_err(Failure::format))
    }

    fn add_unreadable(&self, path: PathBuf, cause: String) {
        self.whole().merge(PartialJob::of_unreadable(&path.to_string_lossy(), cause));
    }

    /// Reads them on this machine.
    fn add_files(&self, py: Python, files: Vec<PathBuf>, filter: Narrowing, families: Option<PathBuf>) -> Result<()> {
        work::run(py, || {
            let partial = job::read_files(&files, &config(families)?, &filter.parse()?, &Default::default());
            self.whole().merge(partial);
            Ok(())
        })
    }

    /// The document of `analyze`, and the tables of the reports.
    fn finish(&self, py: Python, name: PathBuf) -> Result<Warned<(String, Trace)>> {
        work::run(py, || {
            let (job, report) = job::finish(&self.whole(), &name);
            let warnings = job.missing.warnings();
            if job.ranks.is_empty() {
                let first = warnings.first().map(|cause| format!(": {cause}")).unwrap_or_default();
                return Err(Failure::no_data(format_args!("none of the job's files can be read{first}")));
            }
            let document = serde_json::to_string(&AnalysisDocument::of_job(name.display().to_string(), job));
            Ok(((document.map_err(Failure::internal)?, Trace(report)), warnings))
        })
    }
}
