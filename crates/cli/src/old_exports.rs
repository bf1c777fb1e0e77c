//! Finds and removes the exports beside a report, which become stale when `-f` replaces it.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use gpuscope_engine::model::tables::property;
use gpuscope_engine::{ExportType, OutputKind, OutputTarget};

use crate::message;

/// The first packet of our Perfetto traces, which starts sequence 1 and holds nothing else.
const PERFETTO_START: [u8; 6] = [0x0a, 0x04, 0x50, 0x01, 0x68, 0x01];

/// Returns whether this is an export of that type which gpuscope has written.
pub fn is_own(path: &Path, kind: ExportType) -> bool {
    let Ok(file) = path.symlink_metadata() else { return false };
    match kind {
        ExportType::Sqlite if file.is_file() => {
            let properties = gpuscope_engine::open(path).ok().and_then(|trace| trace.rows::<property::Row>().ok());
            properties.iter().flatten().any(|row| row.name == "recorder" && row.value.starts_with("gpuscope "))
        }
        ExportType::Perfetto if file.is_file() => {
            let mut start = [0; PERFETTO_START.len()];
            File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == PERFETTO_START
        }
        ExportType::Parquet if file.is_dir() => OutputTarget::new(path, OutputKind::ParquetFolder, true, &[]).is_ok(),
        _ => false,
    }
}

/// Removes the exports of the report that had this name, so that nobody takes them for the new one's. One that
/// is among the program's `inputs` stays.
pub fn remove(report: &Path, inputs: &[PathBuf]) {
    for kind in [ExportType::Sqlite, ExportType::Perfetto, ExportType::Parquet] {
        let path = kind.default_output(report);
        let is_input = path.canonicalize().is_ok_and(|export| inputs.iter().any(|input| input.starts_with(&export)));
        if !is_input && is_own(&path, kind) {
            match if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) } {
                Ok(()) => message::note(format_args!("removed {}, an export of the replaced report", path.display())),
                Err(cause) => message::warning(format_args!(
                    "{} is an export of the replaced report, and cannot be removed: {cause}",
                    path.display()
                )),
            }
        }
    }
}
