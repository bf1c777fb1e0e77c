//! The limit on how far a compressed input may expand.

use std::fs::File;
use std::io::Seek;

use crate::{Error, Result};

/// Data of up to this size is read however well it is compressed.
const UNCHECKED_BYTES: u64 = 256 << 20;

/// Compares what a decompressor has given with what it has taken from its file.
pub(crate) struct ExpansionLimit {
    /// The compressed file. This handle shares its position with the one that the decompressor reads.
    packed: File,
    format: &'static str,
    max_ratio: u64,
}

impl ExpansionLimit {
    /// The limit for a gzip file. The times and ids of a real trace keep it far below this ratio, which only events
    /// that repeat exactly can reach.
    pub fn of_gzip(packed: &File) -> Result<Self> {
        Ok(Self { packed: packed.try_clone()?, format: "gzip", max_ratio: 200 })
    }

    /// The limit for a zstd file. It is higher, as the launches of an ncu report are much alike and zstd finds distant
    /// repeats.
    pub fn of_zstd(packed: &File) -> Result<Self> {
        Ok(Self { packed: packed.try_clone()?, format: "zstd", max_ratio: 1000 })
    }

    /// Fails if the bytes `unpacked` so far are too many for the bytes that have been read from the file.
    pub fn check(&self, unpacked: u64) -> Result<()> {
        if unpacked > UNCHECKED_BYTES && unpacked / self.max_ratio > (&self.packed).stream_position()? {
            return Err(Error::ExpansionLimit { format: self.format, ratio: self.max_ratio });
        }
        Ok(())
    }
}
