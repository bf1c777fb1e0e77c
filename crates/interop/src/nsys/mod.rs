//! The SQLite export of Nsight Systems, and any trace under its table and column names.

mod carried;
mod environment;
mod fixed;
mod import;
pub(crate) mod layout;
mod mapping;
mod recipe;
mod redaction;
mod report;
mod schema;
pub(crate) mod sheet;
mod typed;
mod write;

pub use environment::host_of;
pub use import::Export;
pub(crate) use layout::sheets;
pub use layout::{Selection, TablePattern};
pub use redaction::{captured_output, read_redacted};
pub use report::{REPORT_MAGIC, open_report};
pub(crate) use sheet::Sheet;
pub(crate) use typed::convert;
pub use write::write_sqlite;
