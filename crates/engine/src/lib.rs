//! The Rust API of gpuscope.

mod arrow;
mod collection;
mod diff;
pub mod documents;
mod error;
mod export;
pub mod job;
mod kernels;
mod open;
mod output;
mod redaction;
mod scratch;
mod watched;

pub use arrow::ArrowTable;
pub use collection::*;
pub use diff::read_side;
pub use error::{Cause, Error, Result};
pub use export::{Export, ExportOptions, ExportType, with_ending, write_data_set};
pub use gpuscope_cuda::nvtx;
pub use gpuscope_interop::arrow_tables;
pub use gpuscope_interop::nsys::{Selection, TablePattern};
pub use gpuscope_kernel as kernel;
pub use gpuscope_model as model;
pub use gpuscope_query::{Database, Query, QueryError, SqlValue};
pub use gpuscope_select as select;
pub use gpuscope_stats as stats;
pub use kernels::{KernelReport, Session, disassembler};
pub use open::{has_counters, has_only_counters, is_kernel_report, open, open_timeline};
pub use output::{OutputKind, Staging, Target};
pub use scratch::remove_scratch_folders;
pub use watched::{FileStamp, OpenedFile};
