//! The limit on how far a compressed input may expand.

use std::fs::File;
use std::io::Seek;

use crate::{Error, Result};

/// Data of up to this size is read however well it is compressed.
const UNCHECKED_BYTES: u64 = 256 << 20;

/// Compares what a decompressor has given with what it has taken from its file.
pub(crate) struct Expansion {
    /// It shares its position with the handle that the decompressor reads.
    packed: File,
    format: &'static str,
    max_ratio: u64,
}

impl Expansion {
    /// The times and ids of a real trace keep it far below this ratio, which takes events that repeat exactly.
    pub fn of_gzip(packed: &File) -> Result<Self> {
        Ok(Self { packed: packed.try_clone()?, format: "gzip", max_ratio: 200 })
    }

    /// The launches of a report repeat much of each other, and zstd finds repeats over a long distance.
    pub fn of_zstd(packed: &File) -> Result<Self> {
        Ok(Self { packed: packed.try_clone()?, format: "zstd", max_ratio: 1000 })
    }

    /// Takes the number of bytes that have been unpacked so far.
    pub fn check(&self, unpacked: u64) -> Result<()> {
        if unpacked > UNCHECKED_BYTES && unpacked / self.max_ratio > (&self.packed).stream_position()? {
            return Err(Error::Expansion { format: self.format, ratio: self.max_ratio });
        }
        Ok(())
    }
}
