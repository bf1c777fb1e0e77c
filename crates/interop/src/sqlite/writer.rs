//! Writes a new SQLite file.

use std::path::Path;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Statement};

use super::{TableSchema, quoted};
use crate::Result;

/// A new file, which is filled in one transaction.
pub(crate) struct SqliteWriter(Connection);

/// Inserts rows into one table.
pub(crate) struct TableWriter<'c>(Statement<'c>);

impl SqliteWriter {
    /// Creates the file with no journal, as the caller discards it if writing fails.
    pub fn create(path: &Path) -> Result<Self> {
        // An absolute path cannot be taken for a URI.
        let connection = Connection::open(std::path::absolute(path)?)?;
        connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")?;
        Ok(Self(connection))
    }

    pub fn add_table(&self, table: &TableSchema) -> Result<TableWriter<'_>> {
        let name = quoted(&table.name);
        let key: Vec<String> = table.key().into_iter().map(quoted).collect();
        let key = if key.is_empty() { String::new() } else { format!(", PRIMARY KEY ({})", key.join(", ")) };
        self.0.execute(&format!("CREATE TABLE {name} ({}{key})", table.column_definitions()), [])?;
        let slots = vec!["?"; table.columns.len()].join(", ");
        Ok(TableWriter(self.0.prepare(&format!("INSERT OR REPLACE INTO {name} VALUES ({slots})"))?))
    }

    pub fn finish(self) -> Result<()> {
        self.0.execute_batch("COMMIT")?;
        Ok(self.0.close().map_err(|(_, error)| error)?)
    }
}

impl TableWriter<'_> {
    pub fn insert<'v>(&mut self, row: impl Iterator<Item = ValueRef<'v>>) -> Result<()> {
        for (column, value) in row.enumerate() {
            self.0.raw_bind_parameter(column + 1, value)?;
        }
        self.0.raw_execute()?;
        Ok(())
    }
}
