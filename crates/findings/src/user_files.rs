//! Reads the files in which users add sections, rules and kernel families.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The reason why one of the user's files or folders could not be used.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
    #[error("{}:{line}: {message}", path.display())]
    Invalid { path: PathBuf, line: usize, message: String },
    #[error("{}: the folder has no .{extension} file (ncu's .{ncu_extension} files are not read)", path.display())]
    EmptyFolder { path: PathBuf, extension: &'static str, ncu_extension: &'static str },
}

/// Lists the files in a folder that have the given extension, sorted by name. `ncu_extension` is that of ncu's
/// equivalent files, which the error for an empty folder mentions.
pub fn list_files(
    folder: &Path,
    extension: &'static str,
    ncu_extension: &'static str,
) -> Result<Vec<PathBuf>, FileError> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|cause| FileError::Io { path: folder.to_owned(), cause })?;
    // Editors and macOS leave hidden files with the same extension.
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let has_extension = |path: &Path| path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension));
    paths.retain(|path| has_extension(path) && !is_hidden(path) && path.is_file());
    paths.sort();
    if paths.is_empty() {
        Err(FileError::EmptyFolder { path: folder.to_owned(), extension, ncu_extension })
    } else {
        Ok(paths)
    }
}

/// Reads a UTF-8 file of at most 1 MiB.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    let invalid = |line, message: &str| FileError::Invalid { path: path.to_owned(), line, message: message.to_owned() };
    if read.map_err(|cause| FileError::Io { path: path.to_owned(), cause })? as u64 > MAX_FILE_BYTES {
        return Err(invalid(1, "the file is over the limit of 1 MiB"));
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        invalid(valid.split(|byte| *byte == b'\n').count(), "this is not UTF-8; save it as that")
    })
}
