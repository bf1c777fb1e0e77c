//! The recorder thread, and the report file that it writes.

pub mod backup;
pub mod disk;
pub mod history;
pub mod output_plan;
pub mod publish;
pub mod recorder;
pub mod recount;
pub mod report_file;
pub mod saved_report;
