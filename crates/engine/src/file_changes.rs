//! Notices when a file changes while it is open, so that no result mixes two runs.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::Field;
use gpuscope_model::{Error, Integrity, Result, Trace};

use crate::ErrorCause;

/// This many bytes at each end of a file are compared.
const END_BYTES: u64 = 4096;

/// The identity, length and times of a file. Writing to the file or replacing it changes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileStamp {
    identity: (u64, u64),
    len: u64,
    modified: (i64, i64),
    status_changed: (i64, i64),
}

impl FileStamp {
    /// Returns `None` if there is no such file.
    pub fn at(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::of)
    }

    fn of(file: &Metadata) -> Self {
        Self {
            identity: (file.dev(), file.ino()),
            len: file.len(),
            modified: (file.mtime(), file.mtime_nsec()),
            status_changed: (file.ctime(), file.ctime_nsec()),
        }
    }

    /// Whether this is the same file as `earlier`, and longer.
    pub fn is_longer_than(&self, earlier: &Self) -> bool {
        self.identity == earlier.identity && self.len > earlier.len
    }
}

/// An open file, with enough of its first state to tell whether it has been overwritten since.
pub struct OpenedFile {
    file: File,
    stamp: FileStamp,
    ends: Vec<u8>,
}

impl OpenedFile {
    pub fn new(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let stamp = FileStamp::of(&file.metadata()?);
        Ok(Self { ends: read_ends(&file, stamp.len)?, file, stamp })
    }

    /// Whether the content that the file had is still there. Renaming or removing the file, or replacing it under its
    /// name, does not change that.
    pub fn is_intact(&self) -> bool {
        // On NFS, a file that another machine has removed fails here, as reading it does.
        let Ok(now) = self.file.metadata().map(|file| FileStamp::of(&file)) else { return false };
        let is_unwritten = (now.len, now.modified) == (self.stamp.len, self.stamp.modified);
        // A recording is only ever appended to, and can be read meanwhile.
        let may_grow = self.ends.starts_with(&gpuscope_format::MAGIC);
        now == self.stamp
            || (is_unwritten || may_grow) && read_ends(&self.file, self.stamp.len).is_ok_and(|ends| ends == self.ends)
    }
}

fn read_ends(file: &File, len: u64) -> io::Result<Vec<u8>> {
    let count = len.min(END_BYTES);
    let mut ends = vec![0; 2 * count as usize];
    let (head, tail) = ends.split_at_mut(count as usize);
    file.read_exact_at(head, 0)?;
    file.read_exact_at(tail, len - count)?;
    Ok(ends)
}

/// A trace that is read from its file on demand, and fails once that has been overwritten.
pub(crate) struct WatchedTrace<T> {
    pub trace: T,
    pub file: OpenedFile,
}

impl<T> WatchedTrace<T> {
    fn checked<R>(&self, result: Result<R>) -> Result<R> {
        if self.file.is_intact() { result } else { Err(Error::source_of(ErrorCause::Changed)) }
    }
}

impl<T: Trace> Trace for WatchedTrace<T> {
    fn tables(&self) -> Vec<String> {
        self.trace.tables()
    }

    fn columns(&self, table: &str) -> Result<Vec<Field>> {
        self.checked(self.trace.columns(table))
    }

    fn part_count(&self, table: &str) -> usize {
        self.trace.part_count(table)
    }

    fn read_part(&self, table: &str, part: usize, columns: &[&str]) -> Result<RecordBatch> {
        self.checked(self.trace.read_part(table, part, columns))
    }

    fn times_in_part(&self, table: &str, part: usize) -> Option<std::ops::RangeInclusive<i64>> {
        self.trace.times_in_part(table, part)
    }

    fn launches_in_part(&self, table: &str, part: usize) -> Option<std::ops::RangeInclusive<u32>> {
        self.trace.launches_in_part(table, part)
    }

    fn integrity(&self) -> Integrity {
        self.trace.integrity()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use gpuscope_model::tables::string;

    fn recording(name: &str, rows: u32) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut writer = gpuscope_format::Writer::new(&mut bytes).unwrap();
        for id in 0..rows {
            writer.write_rows(&[string::Row { id: gpuscope_model::StringId(id), value: name.to_owned() }]).unwrap();
        }
        bytes
    }

    #[test]
    fn an_open_trace_may_grow_or_be_removed_but_fails_once_it_is_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("r");
        for (later, is_readable) in
            [(Some(recording("a", 9)), true), (None, true), (Some(recording("b", 9)), false), (Some(Vec::new()), false)]
        {
            fs::write(&path, recording("a", 2)).unwrap();
            let trace = crate::open(&path).unwrap();
            later.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
            let read = trace.rows::<string::Row>().map(|rows| rows.len()).map_err(|error| error.to_string());
            assert_eq!(read, if is_readable { Ok(2) } else { Err(crate::ErrorCause::Changed.to_string()) });
        }
    }
}
