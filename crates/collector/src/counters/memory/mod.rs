//! Saving the memory that a kernel can reach, and putting it back.
//!
//! Memory is cut into pieces, and a kernel of ours sums each. Equal pieces are saved once, a piece that is saved
//! already is not copied again, and only those whose sums have changed are restored.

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
