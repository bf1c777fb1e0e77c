//! Disk space for saved GPU memory.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::chunking::CHUNK_BYTES;
use crate::locking::lock;

/// An unlinked temporary file that stores saved chunks in slots of one size.
pub struct SpillFile {
    file: File,
    /// The number of slots, and the indices of the free ones.
    slots: Mutex<(u64, Vec<u64>)>,
}

/// One saved chunk in a [`SpillFile`]. Its slot is freed on drop.
pub struct SpillSlot {
    file: Arc<SpillFile>,
    index: u64,
    bytes: usize,
}

impl SpillFile {
    pub fn create(folder: &Path) -> io::Result<Arc<Self>> {
        let path = folder.join(format!("gpuscope-saved-{}-{}", std::process::id(), gpuscope_wire::now()));
        let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
        fs::remove_file(path)?;
        Ok(Arc::new(Self { file, slots: Mutex::default() }))
    }

    pub fn write(self: &Arc<Self>, bytes: &[u8]) -> io::Result<SpillSlot> {
        let index = {
            let (count, free) = &mut *lock(&self.slots);
            free.pop().unwrap_or_else(|| std::mem::replace(count, *count + 1))
        };
        let slot = SpillSlot { file: self.clone(), index, bytes: bytes.len() };
        self.file.write_all_at(bytes, index * CHUNK_BYTES).map(|()| slot)
    }
}

impl SpillSlot {
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.bytes];
        self.file.file.read_exact_at(&mut bytes, self.index * CHUNK_BYTES).map(|()| bytes)
    }
}

impl Drop for SpillSlot {
    fn drop(&mut self) {
        lock(&self.file.slots).1.push(self.index);
    }
}
