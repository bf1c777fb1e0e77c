//! Any SQLite file as columns. Knows nothing of nsys.
//!
//! The SQLite library reads the schema. Rows come straight from the table's pages, which is several times faster
//! than any way through the library, and needs no connection for each thread.

mod catalog;
mod cells;
mod database;
mod pages;
mod record;
#[cfg(test)]
mod tests;
mod writer;

pub use catalog::{Affinity, ColumnSchema, TableSchema};
pub use cells::Cells;
pub(crate) use cells::{CellsBuilder, tag_blobs};
pub(crate) use database::Database;
pub use database::Rows;
pub(crate) use writer::Writer;

/// The first bytes of every SQLite file.
pub const MAGIC: &[u8] = b"SQLite format 3\0";

/// An identifier as SQL text.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
