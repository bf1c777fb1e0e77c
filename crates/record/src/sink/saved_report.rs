//! A report that is written at once, and that its writer can later replace or remove without harming any other file.

use std::fs::{self, File, Metadata};
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use gpuscope_format::{Result, Writer};

use super::publish::{DraftFile, ExistingFile, FileId, make_folder_of, with_alternatives};

/// A complete report that this process has written.
#[derive(Debug)]
pub struct SavedReport {
    pub path: PathBuf,
    written: Metadata,
}

impl SavedReport {
    /// Writes a report, which gets its name only when it is whole. It replaces no file but `earlier`, and otherwise gets a
    /// number if its name is taken.
    pub fn write(
        path: &Path,
        earlier: Option<&Self>,
        fill: impl FnOnce(&mut Writer<BufWriter<&File>>) -> Result<()>,
    ) -> Result<Self> {
        let earlier = earlier.filter(|earlier| earlier.is_unchanged());
        let path = earlier.map_or(path, |earlier| &earlier.path);
        make_folder_of(path)?;
        let draft = DraftFile::beside(path, 0o666)?;
        let mut writer = Writer::new(BufWriter::new(draft.file()))?;
        fill(&mut writer)?;
        writer.close()?;
        // A network file system reports a full disk only now.
        draft.file().sync_data()?;
        let old = earlier.and_then(|_| ExistingFile::of(path).ok()?.replaceable());
        let (file, path, _) = draft.publish(with_alternatives(path), old.as_ref())?;
        Ok(Self { path, written: file.metadata()? })
    }

    pub fn bytes(&self) -> u64 {
        self.written.len()
    }

    /// Whether the path still names the file as it was written.
    pub fn is_unchanged(&self) -> bool {
        let identity = |file: &Metadata| (FileId::of(file), file.len(), file.modified().ok());
        self.path.symlink_metadata().is_ok_and(|file| identity(&file) == identity(&self.written))
    }

    /// Deletes the file, unless it has been moved, replaced or changed.
    pub fn remove(self) {
        if self.is_unchanged() {
            let _ = fs::remove_file(&self.path);
        }
    }
}
