//! Snapshots of GPU memory, which undo the writes of a replayed kernel.

use std::ops::Range;
use std::sync::Arc;

use gpuscope_cuda::Driver;

use super::store::{Saved, Store};
use super::sums::Pieces;
use super::tools::Tools;
use crate::counters::Result;

/// A saved copy of some address ranges, with the checksum of each chunk.
pub struct Snapshot {
    driver: &'static Driver,
    pieces: Pieces,
    sums: Vec<u64>,
    copies: Vec<Arc<Saved>>,
}

impl Snapshot {
    /// Saves `regions`, which must be sorted. The GPU must be idle.
    pub fn take(tools: Tools, store: &mut Store, regions: Vec<Range<u64>>) -> Result<Self> {
        let pieces = Pieces::new(tools, &regions)?;
        let sums = pieces.sums()?;
        let copies = store.save(&pieces.list, &sums)?;
        tools.driver.synchronize()?;
        Ok(Self { driver: tools.driver, pieces, sums, copies })
    }

    pub fn holds(&self, address: u64) -> bool {
        let pieces = &self.pieces.list;
        pieces.get(pieces.partition_point(|piece| piece.end <= address)).is_some_and(|piece| piece.contains(&address))
    }

    /// The indices of the chunks that have changed since the snapshot.
    pub fn changes(&self) -> Result<Vec<usize>> {
        let now = self.pieces.sums()?;
        Ok((0..now.len()).filter(|piece| now[*piece] != self.sums[*piece]).collect())
    }

    pub fn restore(&self) -> Result<()> {
        self.restore_only(&self.changes()?)
    }

    pub fn restore_only(&self, pieces: &[usize]) -> Result<()> {
        for piece in pieces {
            // SAFETY: this is the range that the copy was made of, or one with the same contents.
            unsafe { self.copies[*piece].restore(self.driver, &self.pieces.list[*piece]) }?;
        }
        Ok(self.driver.synchronize()?)
    }
}
