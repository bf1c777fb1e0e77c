//! The file of a recording, which survives its removal, renaming, replacement and truncation by other processes.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::backup;
use super::backup::Backup;
use super::publish::{DraftFile, ExistingFile, FileId, OldFile, make_folder_of, with_alternatives};
use crate::Problem;

/// How long to wait before a removed file is restored. The program may be in the middle of emptying or removing its
/// folder.
const RESTORE_DELAY: Duration = Duration::from_millis(500);
/// How long to wait for the next attempt after no folder could take the file.
const RETRY_DELAY: Duration = Duration::from_secs(30);
/// The names that NFS and FUSE give to a removed file that is still open.
const REMOVED_PREFIXES: [&str; 2] = [".nfs", ".fuse_hidden"];

/// A report that is being written.
pub struct ReportFile {
    file: File,
    id: FileId,
    backup: Option<Backup>,
    /// The name that the file was created with, as the user wrote it.
    first_name: PathBuf,
    /// The absolute form of `first_name`.
    absolute_name: PathBuf,
    /// The path at which the file was last seen.
    path: PathBuf,
    /// The permissions of any copy.
    mode: u32,
    header_bytes: u64,
    /// The end of the last whole write.
    position: u64,
    /// Whether the file is in the temporary folder until its own folder can be made again.
    is_in_temp_folder: bool,
    restore_at: Option<Instant>,
    created: Instant,
    /// The time from the file's creation to the last write that succeeded.
    pub written_for: Duration,
    /// What another process last did to the file.
    last_interference: Option<&'static str>,
}

impl ReportFile {
    /// Creates a file that is a valid report from the moment that it has a name. Also returns whether it replaced
    /// `old`.
    pub(super) fn create(names: impl IntoIterator<Item = PathBuf>, old: Option<&OldFile>) -> io::Result<(Self, bool)> {
        let mut header = Vec::new();
        gpuscope_format::Writer::new(&mut header).map_err(io::Error::other)?;
        let mut names = names.into_iter().peekable();
        let first = names.peek().ok_or(io::ErrorKind::AlreadyExists)?;
        make_folder_of(first)?;
        let draft = DraftFile::beside(first, 0o666)?;
        draft.file().write_all_at(&header, 0)?;
        let (file, first_name, has_replaced) = draft.publish(names, old)?;
        let metadata = file.metadata()?;
        let absolute_name = std::path::absolute(&first_name)?;
        let report = Self {
            file,
            id: FileId::of(&metadata),
            backup: Backup::create().and_then(|backup| backup.with(&header, 0)),
            first_name,
            path: absolute_name.clone(),
            absolute_name,
            mode: metadata.mode() & 0o777,
            header_bytes: header.len() as u64,
            position: 0,
            is_in_temp_folder: false,
            restore_at: None,
            created: Instant::now(),
            written_for: Duration::ZERO,
            last_interference: None,
        };
        Ok((report, has_replaced))
    }

    /// Returns the path at which the file was last seen, as the user wrote it if that still leads there.
    pub fn path(&self) -> &Path {
        if self.id.is_at(&self.first_name) { &self.first_name } else { &self.path }
    }

    pub fn first_name(&self) -> &Path {
        &self.first_name
    }

    pub fn length(&self) -> u64 {
        self.position.max(self.header_bytes)
    }

    /// Returns a warning about what another process last did to the file, and where the file is now.
    pub fn last_move(&self) -> Option<Problem> {
        let (wanted, used) = (self.first_name.clone(), self.path().to_owned());
        self.last_interference.map(|what| Problem::OutputMoved { wanted, what, used })
    }

    /// Writes all of a frame or none of it. The first write is the header once more.
    pub fn append(&mut self, frame: &[u8]) -> io::Result<()> {
        if self.was_resized() {
            self.restore(true, false)?;
        }
        if let Err(cause) = self.file.write_all(frame) {
            let _ = self.file.set_len(self.length());
            return Err(cause);
        }
        self.backup = self.backup.take().and_then(|backup| backup.with(frame, self.position));
        self.position += frame.len() as u64;
        self.written_for = self.created.elapsed();
        Ok(())
    }

    /// Closes a copy of the descriptor, as a network file system reports a full disk only on a close.
    pub fn flush(&self) -> io::Result<()> {
        Ok(nix::unistd::close(self.file.try_clone()?)?)
    }

    /// Restores the file if it has been gone for a while, so that a run that is killed still leaves one.
    pub fn check(&mut self) -> io::Result<()> {
        if self.was_resized() {
            return self.restore(true, false);
        }
        if self.locate() {
            self.restore_at = None;
        } else if Instant::now() >= *self.restore_at.get_or_insert_with(|| Instant::now() + RESTORE_DELAY) {
            // The open file still has all the data, so a failure loses nothing yet.
            self.restore_at = self.restore(false, false).err().map(|_| Instant::now() + RETRY_DELAY);
        }
        Ok(())
    }

    /// Makes sure that the finished file has a name, and holds what was written.
    pub fn finalize(&mut self) -> io::Result<()> {
        let was_overwritten = |backup: &Backup| backup.differs_from(&self.file, self.length());
        let is_damaged = self.was_resized() || self.backup.as_ref().is_some_and(was_overwritten);
        if is_damaged || !self.locate() {
            return self.restore(is_damaged, true);
        }
        if self.is_in_temp_folder {
            // The file stays in the temporary folder if no better place takes it.
            let temporary = self.path.clone();
            if self.final_paths().iter().any(|target| self.copy_to(target, self.mode, false).is_ok()) {
                let _ = fs::remove_file(temporary);
            }
        }
        Ok(())
    }

    fn was_resized(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.len() != self.length())
    }

    /// Follows a renaming. Returns whether the file still has a name.
    fn locate(&mut self) -> bool {
        if self.id.is_at(&self.path) {
            return true;
        }
        let is_removed = |path: &Path| {
            let name = path.file_name().unwrap_or_default().as_bytes();
            REMOVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
        };
        let link = fs::read_link(format!("/proc/self/fd/{}", self.file.as_raw_fd()));
        let Some(path) = link.ok().filter(|path| self.id.is_at(path) && !is_removed(path)) else { return false };
        self.path = path;
        self.is_in_temp_folder = false;
        self.last_interference = Some("moved");
        true
    }

    /// Continues in a copy of the file. Folders are made only at the end, as one that came back could make the
    /// program's `mkdir` fail.
    fn restore(&mut self, is_damaged: bool, is_finished: bool) -> io::Result<()> {
        if is_damaged && self.backup.is_none() {
            return Err(io::Error::other(
                "another process overwrote it, and the temporary folder had no room for a copy",
            ));
        }
        let targets = if is_finished { self.final_paths() } else { vec![self.absolute_name.clone()] };
        self.is_in_temp_folder = !targets.iter().any(|target| self.copy_to(target, self.mode, is_damaged).is_ok());
        if self.is_in_temp_folder {
            let target = std::env::temp_dir().join(self.absolute_name.file_name().unwrap_or_default());
            self.copy_to(&std::path::absolute(target)?, 0o600, is_damaged)?;
        }
        self.last_interference = Some(if is_damaged { "overwritten" } else { "removed" });
        Ok(())
    }

    /// Returns the paths for a finished file: in its own folder, which this makes again if it can, and then in the
    /// working folder.
    fn final_paths(&self) -> Vec<PathBuf> {
        let _ = make_folder_of(&self.absolute_name);
        let here = self.absolute_name.file_name().and_then(|name| std::path::absolute(name).ok());
        [self.absolute_name.clone()].into_iter().chain(here).collect()
    }

    fn copy_to(&mut self, target: &Path, mode: u32, is_damaged: bool) -> io::Result<()> {
        let source = self.backup.as_ref().map_or(&self.file, Backup::file);
        let draft = DraftFile::beside(target, mode)?;
        backup::copy(source, draft.file(), self.length())?;
        if is_damaged {
            // Our own lock would make the emptied file look like another run's.
            let _ = self.file.unlock();
        }
        let existing =
            (is_damaged && self.id.is_at(target)).then(|| ExistingFile::of(target).ok()?.replaceable()).flatten();
        let emptied = existing.filter(OldFile::is_empty);
        let (mut file, path, _) = draft.publish(with_alternatives(target), emptied.as_ref())?;
        file.seek(SeekFrom::Start(self.position))?;
        log::debug!("the report continues in a copy at {}", path.display());
        self.id = FileId::of(&file.metadata()?);
        self.file = file;
        self.path = path;
        Ok(())
    }
}
