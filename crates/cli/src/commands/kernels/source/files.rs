//! The text of source files: from the report, or else from this machine.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gpuscope_engine::kernel::source::read_source;

pub struct Files {
    folders: Vec<PathBuf>,
    on_disk: HashMap<String, Rc<[String]>>,
    pub warnings: BTreeSet<String>,
}

fn split(bytes: &[u8]) -> Rc<[String]> {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').lines().map(str::to_owned).collect()
}

impl Files {
    pub fn new(folders: Vec<PathBuf>) -> Self {
        Self { folders, on_disk: HashMap::new(), warnings: BTreeSet::new() }
    }

    /// None if the file is nowhere.
    pub fn lines(&mut self, path: &str, in_report: Option<&[u8]>) -> Rc<[String]> {
        if let Some(bytes) = in_report {
            return split(bytes);
        }
        let find = || {
            let name = Path::new(path).file_name().unwrap_or_default();
            let mut places = self.folders.iter().map(|folder| folder.join(name)).chain([path.into()]);
            let found = places.find_map(|place| Some((read_source(&place)?, place)));
            self.warnings.insert(match &found {
                Some((_, place)) => format!("{} is not from the report, and may have changed since", place.display()),
                None => format!("{path} is not in the report; name its folder in --source-folders, or collect with --import-source yes"),
            });
            found.map(|(bytes, _)| split(&bytes)).unwrap_or_default()
        };
        self.on_disk.entry(path.to_owned()).or_insert_with(find).clone()
    }
}
