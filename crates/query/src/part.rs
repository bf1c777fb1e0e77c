//! One part of a table, in memory.

use gpuscope_interop::sql_tables::{Cells, Rows};
use rusqlite::types::ValueRef;

use crate::plan::{Plan, ROWID};

/// The columns that a plan reads, for some rows.
pub(super) struct Part {
    pub len: usize,
    /// How many rows of the table come before it.
    earlier: usize,
    columns: Vec<Cells>,
}

impl Part {
    pub fn new(rows: &Rows, earlier: usize) -> Self {
        Self { len: rows.len, earlier, columns: rows.columns.iter().map(Cells::new).collect() }
    }

    pub fn value(&self, plan: &Plan, column: usize, row: usize) -> ValueRef<'_> {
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
