//! The diagnosis of a timeline: where its time went, what bounds each phase, and what would help. See `docs/analyze.md`.
//!
//! GPU work is cut into lanes, one for each process and GPU. Each moment of a lane gets a state, and the states are added
//! up for the steady steps and for each phase, which gives the verdict. Each of the [`rules`] proposes a fix as an edit of
//! one simulation, which gives its gain. The fields of the results are the keys of `analyze -f json`, which are fixed.
//! This crate never reads the counters of kernels.

mod amount;
mod analysis;
mod blocking_calls;
mod bound;
mod clocks;
mod collectives;
mod context;
mod estimates;
mod families;
mod graphics;
mod host_activity;
pub mod job;
mod kernel_groups;
mod kernels;
mod lane;
pub mod memory;
mod model_summary;
mod ops;
mod pauses;
mod phase;
mod phase_model;
mod phase_ranges;
mod program;
mod repairs;
pub mod rules;
mod simulation;
mod spans;
mod states;
mod steady;
mod steps;
mod totals;
mod verdict;
mod what_if;
mod xla_programs;

pub use analysis::{Analysis, GpuSummary, analyze};
pub use bound::{GpuMetricMeans, TimelineBound};
pub use estimates::{Estimate, describe_gain};
pub use families::Families;
pub use kernels::{KernelCounters, KernelSummary};
pub use model_summary::{GpuTime, LineLocation, LineTime, ModelSummary, ModuleTime, OperatorTime};
pub use phase::{KernelShare, Phase, TimeBreakdown};
pub use steps::{RunStructure, ServingSteps, SetApartTime, SlowCause, SlowCauseKind, Step, Steps};
pub use what_if::{WhatIf, WhatIfAnswer, WhatIfTarget};
