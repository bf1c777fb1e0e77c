//! Reads any SQLite file as Arrow columns, and writes new files. It knows nothing of nsys.
//!
//! The SQLite library reads the schema. Rows come straight from the table's pages, which is several times faster
//! than any way through the library, and needs no connection for each thread.

mod catalog;
mod column;
mod database;
mod pages;
mod record;
#[cfg(test)]
mod tests;
mod writer;

pub use catalog::{Affinity, ColumnSchema, TableSchema};
pub use column::SqlColumn;
pub(crate) use column::{SqlColumnBuilder, tag_blobs};
pub use database::ColumnBatch;
pub(crate) use database::SqliteFile;
pub(crate) use writer::SqliteWriter;

/// The first bytes of every SQLite file.
pub const MAGIC: &[u8] = b"SQLite format 3\0";

/// Quotes an identifier for use in SQL.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
