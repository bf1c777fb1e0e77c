//! Any trace as a SQLite file in nsys's schema.

use std::path::Path;

use gpuscope_model::Trace;

use super::{TableSelection, nsys_tables};
use crate::sqlite::{SqlColumn, SqliteWriter};
use crate::{Result, for_each_in_order};

/// Writes the selected tables to a new file. After an error the caller must discard the file.
pub fn write_sqlite(trace: &dyn Trace, path: &Path, selection: &TableSelection) -> Result<()> {
    let writer = SqliteWriter::create(path)?;
    for nsys_table in nsys_tables(trace)? {
        if !selection.includes(&nsys_table, trace)? {
            continue;
        }
        let mut table = writer.add_table(&nsys_table.schema)?;
        let every_column: Vec<usize> = (0..nsys_table.schema.columns.len()).collect();
        for_each_in_order(
            nsys_table.part_count(trace),
            |part| nsys_table.read(trace, part, &every_column),
            |rows| {
                let columns: Vec<SqlColumn> = rows.columns.iter().map(SqlColumn::new).collect();
                (0..rows.len).try_for_each(|row| table.insert(columns.iter().map(|cells| cells.get(row))))
            },
        )?;
    }
    writer.finish()
}
