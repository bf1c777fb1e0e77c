//! Reads the accounts of the files that `gpuscope monitor` has written, and diagnoses a hang from them.

use std::path::PathBuf;

use gpuscope_format::Reader;
pub use gpuscope_monitor::{DumpContents, HangDiagnosis, HungProcess, Suspect};
use serde::Serialize;

use crate::{Error, Result};

/// The dumps and summaries among some files.
#[derive(Debug, Serialize)]
pub struct Dumps {
    /// By their times, and then the summaries.
    pub dumps: Vec<DumpContents>,
    pub hang: Option<HangDiagnosis>,
}

impl Dumps {
    /// Returns `None` unless a monitor has written all of the files.
    pub fn read(files: &[PathBuf]) -> Result<Option<Self>> {
        let mut dumps = Vec::new();
        for path in files {
            // Only a file can be opened twice. Any error is left to the reader of timelines, which explains it.
            let Some(trace) = path.is_file().then(|| Reader::open(path).ok()).flatten() else { return Ok(None) };
            let contents =
                DumpContents::read(&trace, path.display().to_string()).map_err(|cause| Error::new(path, cause))?;
            let Some(contents) = contents else { return Ok(None) };
            dumps.push(contents);
        }
        dumps.sort_by_key(|dump| (dump.time_ns.is_none(), dump.time_ns));
        Ok((!dumps.is_empty()).then(|| Self { hang: HangDiagnosis::of_dumps(&dumps), dumps }))
    }

    /// Whether the timelines of the files can be diagnosed as well: each has GPU work, and is of another run.
    pub fn have_timelines(&self) -> bool {
        let runs = std::collections::BTreeSet::from_iter(self.dumps.iter().map(|dump| &dump.run));
        self.hang.is_none() && runs.len() == self.dumps.len() && self.dumps.iter().all(|dump| dump.has_gpu_work)
    }
}
