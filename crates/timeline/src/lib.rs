//! The diagnosis of a timeline: where its time went, what bounds each phase, and what would help. See `docs/analyze.md`.
//!
//! GPU work is cut into lanes, one for each process and GPU. Each moment of a lane gets a state, the states are added up
//! for each phase, and [`rules`] read those totals. The fields of the results are the keys of `analyze -f json`, which
//! are fixed. This crate never reads the counters of kernels.

mod analysis;
mod blocking_calls;
mod collective_waits;
mod context;
mod families;
pub mod job;
mod kernels;
mod lane;
mod ops;
mod pauses;
mod phase;
mod phase_ranges;
pub mod rules;
mod spans;
mod states;
mod steps;
mod totals;
mod verdict;

pub use analysis::{Analysis, GpuSummary, analyze};
pub use families::Families;
pub use kernels::{KernelCounters, KernelSummary};
pub use phase::{KernelShare, Phase, TimeBreakdown};
pub use steps::{Step, Steps};
pub use verdict::{GpuMetricMeans, TimelineBound};
