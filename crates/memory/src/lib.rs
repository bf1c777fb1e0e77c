//! How much memory the process uses and may use. A failed allocation aborts, and a cgroup kills without a message, so
//! readers of input that can expand ask here first.

mod cgroup;
mod limit;

use std::cell::Cell;
use std::fs;

use cgroup::Cgroup;
pub use limit::Limit;

/// One piece of an input may take the free memory divided by this, as decoding copies it and several pieces are read at
/// once.
const PIECE_DIVISOR: u64 = 4;
/// A [`Budget`] measures the process each time that it has been told of this many bytes.
const MEASURING_INTERVAL: usize = 4 << 20;
/// A reader allocates less than this between two measurements.
const SPARE_BYTES: u64 = 96 << 20;

/// The error for an input that needs more memory than the process may use.
#[derive(Debug, thiserror::Error)]
#[error("{what} needs more memory than is left under {limit}")]
pub struct Exceeded {
    what: String,
    limit: Limit,
}

/// The resident anonymous memory of the process, in bytes. It is zero without `/proc`.
pub fn used() -> u64 {
    number_after("/proc/self/status", "RssAnon:").map_or(0, |kibibytes| kibibytes << 10)
}

/// The bytes that the machine and the process's cgroups have left, beside what all their processes use.
pub fn available() -> u64 {
    let in_machine = number_after("/proc/meminfo", "MemAvailable:").map(|kibibytes| kibibytes << 10);
    let in_cgroups = Cgroup::of_process().into_iter().filter_map(|group| Some(group.limit.saturating_sub(group.used?)));
    in_cgroups.chain(in_machine).min().unwrap_or(0)
}

/// The bytes that the process may still take.
fn free() -> u64 {
    Limit::of_process().bytes.saturating_sub(used())
}

/// A `ulimit` also counts memory that is reserved and not in use, so only the allocator knows what is left under it.
fn can_allocate(bytes: u64) -> bool {
    if !Limit::of_process().is_ulimit() {
        return true;
    }
    let mut buffer = Vec::<u8>::new();
    let is_reserved = buffer.try_reserve_exact(bytes as usize).is_ok();
    // The compiler would otherwise remove the allocation.
    std::hint::black_box(&buffer);
    is_reserved
}

fn exceeded(what: String) -> Exceeded {
    Exceeded { what, limit: Limit::of_process() }
}

/// Refuses a piece of an input that would take `bytes`, if that is over a quarter of the free memory.
pub fn check_room(bytes: u64, what: impl FnOnce() -> String) -> Result<(), Exceeded> {
    if bytes <= free() / PIECE_DIVISOR && can_allocate(2 * bytes) { Ok(()) } else { Err(exceeded(what())) }
}

/// The memory budget of an input that is loaded whole: half of what is free at the start. Reports need the other half.
#[derive(Debug)]
pub struct Budget {
    max_used: u64,
    unmeasured: Cell<usize>,
}

impl Budget {
    pub fn half_of_free() -> Self {
        Self { max_used: used() + free() / 2, unmeasured: Cell::new(0) }
    }

    /// Notes that `bytes` more were read or made, and fails if the process has outgrown the budget.
    pub fn charge(&self, bytes: usize) -> Result<(), Exceeded> {
        self.unmeasured.set(self.unmeasured.get() + bytes);
        if self.unmeasured.get() < MEASURING_INTERVAL {
            return Ok(());
        }
        self.unmeasured.set(0);
        if used() <= self.max_used && can_allocate(SPARE_BYTES) {
            Ok(())
        } else {
            Err(exceeded("its content".to_owned()))
        }
    }
}

/// The number that follows `label` on a line of a file in `/proc`.
fn number_after(path: &str, label: &str) -> Option<u64> {
    let bytes = fs::read(path).ok()?;
    String::from_utf8_lossy(&bytes)
        .lines()
        .find_map(|line| line.strip_prefix(label))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}
