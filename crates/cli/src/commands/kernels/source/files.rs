//! Reads source files from the report, or from this machine if the report does not hold them.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gpuscope_engine::kernel::source::read_source;

/// Finds and caches source files, and collects warnings about those that are not in the report.
pub struct SourceFiles {
    folders: Vec<PathBuf>,
    on_disk: HashMap<String, Rc<[String]>>,
    pub warnings: BTreeSet<String>,
}

fn split_lines(bytes: &[u8]) -> Rc<[String]> {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').lines().map(str::to_owned).collect()
}

impl SourceFiles {
    pub fn new(folders: Vec<PathBuf>) -> Self {
        Self { folders, on_disk: HashMap::new(), warnings: BTreeSet::new() }
    }

    /// Returns the lines of a source file, or no lines if the file is not found.
    pub fn lines(&mut self, path: &str, in_report: Option<&[u8]>) -> Rc<[String]> {
        if let Some(bytes) = in_report {
            return split_lines(bytes);
        }
        let find = || {
            let name = Path::new(path).file_name().unwrap_or_default();
            let mut candidates = self.folders.iter().map(|folder| folder.join(name)).chain([path.into()]);
            let found = candidates.find_map(|candidate| Some((read_source(&candidate)?, candidate)));
            self.warnings.insert(match &found {
                Some((_, local)) => format!("{} is not from the report, and may have changed since", local.display()),
                None => format!("{path} is not in the report; name its folder in --source-folders, or collect with --import-source yes"),
            });
            found.map(|(bytes, _)| split_lines(&bytes)).unwrap_or_default()
        };
        self.on_disk.entry(path.to_owned()).or_insert_with(find).clone()
    }
}
