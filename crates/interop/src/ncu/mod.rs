//! Nsight Compute's reports: `.ncu-rep`, and `.ncu-repz`, which is the same as a zstd stream.

mod container;
mod launch;
mod messages;
mod report;
mod session;

pub use container::is_report;
pub use report::NcuReport;
