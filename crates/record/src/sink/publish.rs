//! Gives a new report its name, atomically, without harming any other file.
//!
//! A report is written as a hidden draft and renamed. Its writer holds a lock on it, by which other runs know that it
//! is not theirs to replace.

use std::fs::{self, File, Metadata, OpenOptions, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use gpuscope_format::{EXTENSION, MAGIC};
use nix::libc::{O_NOFOLLOW, O_NONBLOCK};
use tempfile::NamedTempFile;

/// The device and inode of a file, which identify it whatever its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId(u64, u64);

impl FileId {
    pub fn of(file: &Metadata) -> Self {
        Self(file.dev(), file.ino())
    }

    /// Returns whether this path names the file itself, and not a symbolic link to it.
    pub fn is_at(self, path: &Path) -> bool {
        path.symlink_metadata().is_ok_and(|file| Self::of(&file) == self)
    }
}

/// What already exists at a path.
#[derive(Debug)]
pub enum ExistingFile {
    Nothing,
    /// A report that nobody is writing, an empty file, or a symbolic link, whose target is left alone.
    Replaceable(OldFile),
    /// A report that another run is writing or is about to replace.
    InUse,
    /// Anything that is not a report.
    Foreign,
}

/// A file that a new report may replace.
#[derive(Debug)]
pub struct OldFile {
    metadata: Metadata,
    /// The lock that keeps other runs from replacing the file at the same time. A symbolic link has none.
    _lock: Option<File>,
}

impl OldFile {
    pub fn is_empty(&self) -> bool {
        self.metadata.len() == 0
    }
}

impl ExistingFile {
    pub fn of(path: &Path) -> io::Result<Self> {
        let metadata = match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::Nothing),
            found => found?,
        };
        if metadata.is_symlink() {
            return Ok(Self::Replaceable(OldFile { metadata, _lock: None }));
        }
        if !metadata.is_file() {
            return Ok(Self::Foreign);
        }
        // Opening the file for writing respects a report that its owner has made read-only. NFS also needs it for the
        // lock.
        let file = OpenOptions::new().read(true).write(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path)?;
        let metadata = file.metadata()?;
        let mut start = [0; MAGIC.len()];
        if metadata.len() > 0 && (file.read_exact_at(&mut start, 0).is_err() || start != MAGIC) {
            return Ok(Self::Foreign);
        }
        // On a file system without locks, a run that loses its name notices that and takes another.
        Ok(match file.try_lock() {
            Err(TryLockError::WouldBlock) => Self::InUse,
            _ => Self::Replaceable(OldFile { metadata, _lock: Some(file) }),
        })
    }

    pub fn replaceable(self) -> Option<OldFile> {
        if let Self::Replaceable(old) = self { Some(old) } else { None }
    }
}

/// A locked file with a hidden name, which is removed unless it is published.
pub struct DraftFile {
    draft: NamedTempFile,
    folder: PathBuf,
}

impl DraftFile {
    /// Creates a draft in the folder of `path`. `mode` is reduced by the umask.
    pub fn beside(path: &Path, mode: u32) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        let draft =
            builder.prefix(".gpuscope-").permissions(Permissions::from_mode(mode)).tempfile_in(folder_of(path))?;
        let _ = draft.as_file().try_lock();
        Ok(Self { draft, folder: folder_of(path).to_owned() })
    }

    pub fn file(&self) -> &File {
        self.draft.as_file()
    }

    /// Renames the draft to the first name, replacing `old` if that still has it, and otherwise to the first name that
    /// is free. Also returns whether `old` was replaced.
    pub fn publish(
        self,
        names: impl IntoIterator<Item = PathBuf>,
        mut old: Option<&OldFile>,
    ) -> io::Result<(File, PathBuf, bool)> {
        let Self { mut draft, folder: first_folder } = self;
        for name in names {
            // A number in the pattern may be part of a folder's name.
            if folder_of(&name) != first_folder {
                make_folder_of(&name)?;
            }
            if let Some(OldFile { metadata, .. }) = old.take().filter(|old| FileId::of(&old.metadata).is_at(&name)) {
                if metadata.is_file() {
                    // A private report stays private. Some file systems have no modes.
                    let _ = draft.as_file().set_permissions(Permissions::from_mode(metadata.mode() & 0o777));
                }
                return Ok((draft.persist(&name)?, name, true));
            }
            match draft.persist_noclobber(&name) {
                Ok(file) => return Ok((file, name, false)),
                Err(refused) if refused.error.kind() == ErrorKind::AlreadyExists => draft = refused.file,
                // Some file systems have neither an exclusive rename nor hard links, so the name is reserved first.
                Err(refused) => match File::create_new(&name) {
                    Ok(_) => return Ok((refused.file.persist(&name)?, name, false)),
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => draft = refused.file,
                    Err(error) => return Err(error),
                },
            }
        }
        Err(ErrorKind::AlreadyExists.into())
    }
}

/// Returns `NAME.gsrep`, `NAME.1.gsrep`, `NAME.2.gsrep` and so on.
pub fn with_alternatives(path: &Path) -> impl Iterator<Item = PathBuf> {
    let numbered = (1_u32..).map(|number| path.with_extension(format!("{number}.{EXTENSION}")));
    [path.to_owned()].into_iter().chain(numbered)
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn make_folder_of(path: &Path) -> io::Result<()> {
    fs::create_dir_all(folder_of(path))
}
