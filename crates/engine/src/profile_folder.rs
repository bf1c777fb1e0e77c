//! Finds the traces in the folder that JAX or TensorFlow profiles into: `LOGDIR/plugins/profile/RUN/HOST.xplane.pb`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The forms of a host's trace. The first is read if both are there, as the second has no HLO and drops events.
const ENDINGS: [&str; 2] = [".xplane.pb", ".trace.json.gz"];
/// A folder with such files is a job of those, whatever else it holds.
const OTHER_TRACES: [&str; 4] = ["gsrep", "sqlite", "nsys-rep", "qdrep"];
/// The ways down to the folder of the runs, from each folder above it. Keras logs to `train`.
const PATHS_TO_RUNS: [&str; 3] = ["plugins/profile", "train/plugins/profile", "profile"];

/// The trace of each host, from a run's own folder, or from the latest run under any folder above it. It is empty for any
/// other folder.
pub(crate) fn traces(folder: &Path) -> Vec<PathBuf> {
    let is_runs = |path: &Path| path.canonicalize().is_ok_and(|path| path.ends_with("plugins/profile"));
    let own = traces_of_run(folder);
    let has_ending = |path: &PathBuf, endings: &[&str]| {
        path.extension().is_some_and(|own| endings.iter().any(|ending| own == *ending))
    };
    if is_runs(&folder.join("..")) {
        return own;
    } else if entries(folder).iter().any(|path| has_ending(path, &OTHER_TRACES)) {
        return Vec::new();
    } else if own.iter().any(|path| has_ending(path, &["pb"])) {
        return own;
    }
    let candidates = PATHS_TO_RUNS.iter().map(|path| folder.join(path)).chain([folder.to_owned()]);
    // A run is named after its date and time.
    let mut runs = candidates.into_iter().find(|path| is_runs(path)).map(|runs| entries(&runs)).unwrap_or_default();
    runs.sort();
    runs.iter().rev().map(|run| traces_of_run(run)).find(|traces| !traces.is_empty()).unwrap_or_default()
}

/// The trace in a profile folder that has one host. Any other path is returned as it is.
pub(crate) fn only_trace(path: &Path) -> PathBuf {
    <[PathBuf; 1]>::try_from(if path.is_dir() { traces(path) } else { Vec::new() })
        .map_or_else(|_| path.to_owned(), |[only]| only)
}

fn traces_of_run(run: &Path) -> Vec<PathBuf> {
    let (files, mut by_host) = (entries(run), BTreeMap::new());
    for ending in ENDINGS {
        for path in &files {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if let Some(host) = name.strip_suffix(ending).filter(|host| !host.starts_with('.')) {
                // Sorting by length first puts `node2` before `node10`.
                by_host.entry((host.len(), host.to_owned())).or_insert_with(|| path.clone());
            }
        }
    }
    by_host.into_values().collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
