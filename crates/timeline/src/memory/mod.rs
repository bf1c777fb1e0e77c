//! The diagnosis of GPU memory: who holds it at the peak, what grows, and why it ran out. See `docs/memory.md`.

mod finding;
mod fragmentation;
mod growth;
mod moment;
mod retries;
mod summary;
mod temporary;

pub use finding::{AllocationSite, MemoryFinding, MemoryRule};
pub use growth::Growth;
pub use moment::{HolderBytes, MemoryBreakdown, OutOfMemory, PartBytes};
pub use summary::{MemoryAnalysis, MemorySummary, UseOverTime};

/// The rules about memory, in the order of their findings.
pub static RULES: [&MemoryRule; 4] = [&growth::RULE, &temporary::RULE, &fragmentation::RULE, &retries::RULE];
