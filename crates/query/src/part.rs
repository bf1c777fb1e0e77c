//! One part of a table, in memory.

use gpuscope_interop::sql_tables::{ColumnBatch, SqlColumn};
use rusqlite::types::ValueRef;

use crate::plan::{ROWID, ScanPlan};

/// The columns that a plan reads, for the rows of one part of a table.
pub(super) struct LoadedPart {
    pub len: usize,
    /// The number of rows of the table that come before this part.
    earlier: usize,
    columns: Vec<SqlColumn>,
}

impl LoadedPart {
    pub fn new(rows: &ColumnBatch, earlier: usize) -> Self {
        Self { len: rows.len, earlier, columns: rows.columns.iter().map(SqlColumn::new).collect() }
    }

    pub fn value(&self, plan: &ScanPlan, column: usize, row: usize) -> ValueRef<'_> {
        match plan.slot(column) {
            Some(slot) => self.columns[slot].get(row),
            None if column == ROWID => ValueRef::Integer(self.rowid(row)),
            None => ValueRef::Null,
        }
    }

    pub fn rowid(&self, row: usize) -> i64 {
        (self.earlier + row + 1) as i64
    }
}
