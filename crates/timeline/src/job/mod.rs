//! The analysis of jobs that have a file for each rank or machine. See `docs/jobs.md`.
//!
//! Each file is reduced to a [`PartialJob`], on any machine. Those merge, and the whole becomes a [`Job`], whose fields
//! are the keys of `analyze -f json`.

mod clocks;
mod collectives;
mod histogram;
mod matching;
mod merged;
mod missing_data;
mod partial;
mod rank;
mod rank_data;
mod stragglers;

pub use merged::Job;
pub use missing_data::{DamagedFile, MissingData};
pub use partial::{PartialJob, stated_rank};
pub use rank::{RankSummary, fill_in_ranks};
pub use stragglers::Straggler;
