//! The SQLite export of Nsight Systems, and any trace under its table and column names.

mod coerce;
mod environment;
mod import;
mod import_columns;
mod mapping;
mod nsys_rep;
mod passthrough;
mod redaction;
mod schema;
mod static_tables;
pub(crate) mod table;
pub(crate) mod table_list;
mod write;

pub(crate) use coerce::convert;
pub use environment::host_of;
pub use import::SqliteExport;
pub use nsys_rep::{REPORT_MAGIC, open_report};
pub use redaction::{captured_output, read_redacted};
pub(crate) use table::NsysTable;
pub(crate) use table_list::nsys_tables;
pub use table_list::{TablePattern, TableSelection};
pub use write::write_sqlite;
