//! Every table that gpuscope understands.
//!
//! Times are nanoseconds from the start of the recording. An event has a `start` and, unless it is an instant, a
//! `duration`. Unsigned 64-bit values, such as addresses, keep their bits in an `i64`.

mod counters;
mod cuda;
mod framework;
mod graphics;
mod job;
mod memory;
mod metrics;
mod monitor;
mod network;
mod os;
mod parallel;
mod ranges;
mod recording;
mod target;
mod wddm;

pub use counters::*;
pub use cuda::*;
pub use framework::*;
pub use graphics::*;
pub use job::*;
pub use memory::*;
pub use metrics::*;
pub use monitor::*;
pub use network::*;
pub use os::*;
pub use parallel::*;
pub use ranges::*;
pub use recording::*;
pub use target::*;
pub use wddm::*;

use crate::TableDef;

const GROUPS: &[&[&TableDef]] = &[
    recording::TABLES,
    target::TABLES,
    cuda::TABLES,
    ranges::TABLES,
    framework::TABLES,
    memory::TABLES,
    metrics::TABLES,
    counters::TABLES,
    os::TABLES,
    parallel::TABLES,
    graphics::TABLES,
    wddm::TABLES,
    network::TABLES,
    job::TABLES,
    monitor::TABLES,
];

pub fn all() -> impl Iterator<Item = &'static TableDef> {
    GROUPS.iter().flat_map(|group| group.iter().copied())
}

/// The tables that hold the counters and the code of profiled kernels.
pub fn of_counters() -> impl Iterator<Item = &'static TableDef> {
    counters::TABLES.iter().copied()
}

pub fn find(name: &str) -> Option<&'static TableDef> {
    all().find(|table| table.name == name)
}
