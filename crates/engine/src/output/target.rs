//! Checks where an output goes, and what it may replace there.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use parquet::file::metadata::ParquetMetaDataReader;

use crate::{Error, ErrorCause, Result};

/// The endings of the files that SQLite keeps beside a database, and applies to whichever file has its name.
const SQLITE_SIDE_FILES: [&str; 3] = ["-wal", "-shm", "-journal"];

/// The files that an output consists of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputKind {
    File,
    /// An SQLite file, with the files that SQLite keeps beside it.
    Database,
    ParquetFolder,
}

/// The destination of an output, checked to hold no input and nothing that must not be replaced.
#[derive(Clone, Debug)]
pub struct OutputTarget {
    pub(super) name: PathBuf,
    /// The absolute path with links resolved, or `None` for standard output.
    pub(super) destination: Option<PathBuf>,
    pub(super) kind: OutputKind,
    pub(super) overwrite: bool,
}

impl OutputTarget {
    /// Checks the destination. `inputs` are all the files that the command reads.
    pub fn new(name: &Path, kind: OutputKind, overwrite: bool, inputs: &[PathBuf]) -> Result<Self> {
        let mut target = Self { name: name.to_owned(), destination: None, kind, overwrite };
        target.resolve(inputs).map_err(|cause| Error::new(name, cause))?;
        Ok(target)
    }

    /// Returns the output's name as the user gave it.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// Whether an output of this name goes to standard output.
    pub fn is_standard_output(name: &Path) -> bool {
        ["-", "/dev/stdout"].iter().any(|own| name.as_os_str() == *own)
    }

    fn resolve(&mut self, inputs: &[PathBuf]) -> std::result::Result<(), ErrorCause> {
        let is_folder = self.kind == OutputKind::ParquetFolder;
        if Self::is_standard_output(&self.name) {
            return if is_folder { Err(ErrorCause::FolderToStandardOutput) } else { Ok(()) };
        } else if !is_folder && self.name.as_os_str().as_bytes().ends_with(b"/") {
            return Err(ErrorCause::NamesAFolder);
        }
        let destination = resolved(&self.name)?;
        let taken = Vec::from_iter(
            [&destination].into_iter().chain(&self.side_files(&destination)).filter_map(|path| identity(path)),
        );
        if !taken.is_empty() && inputs.iter().flat_map(|input| files_of(input)).any(|input| taken.contains(&input)) {
            return Err(ErrorCause::OutputIsInput);
        }
        self.check_replaceable(&destination)?;
        self.destination = Some(destination);
        Ok(())
    }

    /// Returns SQLite's side files that exist at the destination, if the output is a database.
    pub(super) fn side_files(&self, destination: &Path) -> Vec<PathBuf> {
        if self.kind == OutputKind::Database { side_files(destination) } else { Vec::new() }
    }

    pub(super) fn check_replaceable(&self, destination: &Path) -> std::result::Result<(), ErrorCause> {
        match destination.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
            Ok(old) if self.kind == OutputKind::ParquetFolder && old.is_dir() => {
                foreign_entry(destination)?.map_or(Ok(()), |entry| Err(ErrorCause::ForeignEntry(entry)))?;
            }
            Ok(old) if self.kind == OutputKind::ParquetFolder || !old.is_file() => {
                return Err(ErrorCause::Irreplaceable);
            }
            Ok(_) => {}
        }
        let side_files = self.side_files(destination);
        if let Some(odd) = side_files.iter().find(|file| !file.is_file()) {
            return Err(ErrorCause::ForeignEntry(odd.clone()));
        }
        match side_files.into_iter().next() {
            _ if self.overwrite => Ok(()),
            _ if destination.exists() => Err(ErrorCause::Exists),
            Some(file) => Err(ErrorCause::SideFileExists(file)),
            None => Ok(()),
        }
    }
}

/// The absolute path that writing to `path` would reach. Its last parts need not exist.
fn resolved(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let missing = match path.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => error,
        found => return found,
    };
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Err(missing) };
    match path.read_link() {
        Ok(link) => resolved(&parent.join(link)),
        Err(_) => Ok(resolved(parent)?.join(name)),
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

fn side_files(database: &Path) -> Vec<PathBuf> {
    let beside = |ending: &str| PathBuf::from(std::ffi::OsString::from_iter([database.as_os_str(), ending.as_ref()]));
    SQLITE_SIDE_FILES.into_iter().map(beside).filter(|file| file.symlink_metadata().is_ok()).collect()
}

/// Returns the device and inode numbers of an input and of its side files.
fn files_of(input: &Path) -> Vec<(u64, u64)> {
    let Ok(input) = input.canonicalize() else { return Vec::new() };
    side_files(&input).into_iter().chain([input]).filter_map(|path| identity(&path)).collect()
}

/// Returns any entry of a folder, at any depth, that is not a Parquet file written by gpuscope.
fn foreign_entry(folder: &Path) -> io::Result<Option<PathBuf>> {
    for entry in fs::read_dir(folder)? {
        let (path, kind) = entry.and_then(|entry| Ok((entry.path(), entry.file_type()?)))?;
        let foreign = if kind.is_dir() && path.read_dir()?.next().is_some() {
            foreign_entry(&path)?
        } else {
            Some(path).filter(|path| !(kind.is_file() && is_own_parquet(path)))
        };
        if foreign.is_some() {
            return Ok(foreign);
        }
    }
    Ok(None)
}

fn is_own_parquet(path: &Path) -> bool {
    let footer = File::open(path).ok().and_then(|file| ParquetMetaDataReader::new().parse_and_finish(&file).ok());
    footer.is_some_and(|footer| footer.file_metadata().created_by().is_some_and(|name| name.starts_with("gpuscope ")))
}
