//! Snapshots of GPU memory, which undo the writes of a replayed kernel.

use std::ops::Range;
use std::sync::Arc;

use gpuscope_cuda::Driver;

use super::checksums::Chunks;
use super::helper_kernels::HelperKernels;
use super::store::{ChunkStore, SavedChunk};
use crate::counters::Result;

/// A saved copy of some address ranges, with the checksum of each chunk.
pub struct Snapshot {
    driver: &'static Driver,
    chunks: Chunks,
    checksums: Vec<u64>,
    copies: Vec<Arc<SavedChunk>>,
}

impl Snapshot {
    /// Saves `regions`, which must be sorted. The GPU must be idle.
    pub fn take(helpers: HelperKernels, store: &mut ChunkStore, regions: Vec<Range<u64>>) -> Result<Self> {
        let chunks = Chunks::new(helpers, &regions)?;
        let checksums = chunks.checksums()?;
        let copies = store.save(&chunks.list, &checksums)?;
        helpers.driver.synchronize()?;
        Ok(Self { driver: helpers.driver, chunks, checksums, copies })
    }

    pub fn holds(&self, address: u64) -> bool {
        let chunks = &self.chunks.list;
        chunks.get(chunks.partition_point(|chunk| chunk.end <= address)).is_some_and(|chunk| chunk.contains(&address))
    }

    /// The indices of the chunks that have changed since the snapshot.
    pub fn changes(&self) -> Result<Vec<usize>> {
        let now = self.chunks.checksums()?;
        Ok((0..now.len()).filter(|chunk| now[*chunk] != self.checksums[*chunk]).collect())
    }

    pub fn restore(&self) -> Result<()> {
        self.restore_only(&self.changes()?)
    }

    pub fn restore_only(&self, chunks: &[usize]) -> Result<()> {
        for chunk in chunks {
            // SAFETY: this is the range that the copy was made of, or one with the same contents.
            unsafe { self.copies[*chunk].restore(self.driver, &self.chunks.list[*chunk]) }?;
        }
        Ok(self.driver.synchronize()?)
    }
}
