//! The tables of a GPU trace. Recorders and importers fill them; all analysis reads them.

mod batch;
mod call_kind;
pub mod codes;
mod credential_names;
mod credentials;
mod environment;
mod error;
pub mod event_sources;
mod ids;
mod launch_durations;
mod loss;
mod memory_trace;
mod schema;
mod strings;
pub mod tables;
mod trace;
mod value;
mod xla_op_name;

pub use batch::{Batch, NumericColumn, TextColumn};
pub use call_kind::CallKind;
pub use credentials::{mask_arguments, mask_credentials};
pub use environment::{JOB_SIZE_VARIABLES, OWN_RANK_VARIABLES, is_shareable_variable, rank_in_name};
pub use error::{Error, Result};
pub use ids::{ProcessId, StringId, ThreadId};
pub use launch_durations::{durations_differ, split_by_work, split_counted_by_work};
pub use loss::{Integrity, Loss, LossKind};
pub use memory_trace::MemoryTrace;
pub use schema::{Col, ColumnDef, ColumnKind, Row, TableDef, ValuePattern};
pub use strings::{Interner, Strings};
pub use trace::Trace;
pub use value::{ColumnValue, NumericValue, RowField};
pub use xla_op_name::XlaOpName;
