//! The analysis of jobs of several ranks. See `docs/jobs.md`.
//!
//! Each file is reduced to a [`PartialJob`], on any machine. Those merge, and the whole becomes a [`Job`], whose fields
//! are the keys of `analyze -f json`. On the way, collectives are matched and clocks aligned, each rank's own work is
//! compared with its group's, and a replay of all ranks gives the gain of each fix.

mod activity;
mod aligned;
mod causes;
mod clocks;
mod exposed;
mod histogram;
mod links;
mod mean_steps;
mod memory;
mod merged;
mod missing_data;
mod parallelism;
mod partial;
mod pipelines;
mod progress;
mod rank;
mod rank_data;
mod replay;
mod sentences;
mod stragglers;
mod waiting;
mod work_profile;

pub use activity::{CollectivePart, JobActivity, RankStep};
pub use clocks::ClockCorrection;
pub use exposed::{CommunicationKind, ExposedCommunication};
pub use memory::{RankMemory, RankMemoryFinding};
pub use merged::{Job, JobStep, KernelTimes, RankPlacement};
pub use missing_data::{DamagedFile, MissingData};
pub use parallelism::{Parallelism, ParallelismSummary};
pub use partial::{PartialJob, stated_rank};
pub use pipelines::{Pipeline, Stage};
pub use rank::{RankSummary, fill_in_ranks};
pub use sentences::JobFinding;
pub use stragglers::Straggler;
