//! A second copy of a report that is being written, for when another process truncates or overwrites the first.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use nix::sys::statvfs::fstatvfs;

/// The copy takes at most one part in this many of the space that is free in the temporary folder.
const SHARE_OF_FREE_SPACE: u64 = 10;
/// The largest copy. The temporary folder may be in memory.
const MAX_BYTES: u64 = 1 << 30;
const CHUNK_BYTES: u64 = 1 << 20;

/// An unlinked file in the temporary folder, which no other process can open by name.
pub struct Backup {
    file: File,
    limit: u64,
}

impl Backup {
    pub fn create() -> Option<Self> {
        let file = tempfile::tempfile().ok()?;
        let space = fstatvfs(&file).ok()?;
        let limit = MAX_BYTES.min(space.blocks_available().saturating_mul(space.fragment_size()) / SHARE_OF_FREE_SPACE);
        Some(Self { file, limit })
    }

    /// Writes bytes to the copy. Returns `None` if there is no room, in which case the copy is given up.
    pub fn with(self, bytes: &[u8], offset: u64) -> Option<Self> {
        (offset + bytes.len() as u64 <= self.limit && self.file.write_all_at(bytes, offset).is_ok()).then_some(self)
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Returns whether the first `length` bytes of `other` are known to differ from the copy.
    pub fn differs_from(&self, other: &File, length: u64) -> bool {
        chunks(length).any(|(offset, size)| match (read(&self.file, offset, size), read(other, offset, size)) {
            (Ok(own), Ok(theirs)) => own != theirs,
            (own, _) => own.is_ok(),
        })
    }
}

/// Copies the first `length` bytes, and leaves the position of both files alone.
pub fn copy(from: &File, to: &File, length: u64) -> io::Result<()> {
    chunks(length).try_for_each(|(offset, size)| to.write_all_at(&read(from, offset, size)?, offset))
}

fn chunks(length: u64) -> impl Iterator<Item = (u64, usize)> {
    (0..length).step_by(CHUNK_BYTES as usize).map(move |offset| (offset, CHUNK_BYTES.min(length - offset) as usize))
}

fn read(file: &File, offset: u64, size: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; size];
    file.read_exact_at(&mut bytes, offset).map(|()| bytes)
}
