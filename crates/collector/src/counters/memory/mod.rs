//! Saves the memory that a kernel can reach, and restores it.
//!
//! Memory is cut into chunks, and a helper kernel computes a checksum of each. Equal chunks are saved once, a chunk
//! that is already saved is not copied again, and only chunks whose checksums have changed are restored.

mod allocations;
mod flusher;
mod host;
mod map;
mod reach;
mod scan;
mod snapshot;
mod store;
mod sums;
mod tools;

pub use allocations::Allocations;
pub use flusher::Flusher;
pub use map::{MemoryMap, Treatment};
pub use reach::{Reach, possible_addresses};
pub use snapshot::Snapshot;
pub use store::Store;
pub use tools::{Toolbox, Tools};

const PIECE_BYTES: u64 = 4 << 20;
