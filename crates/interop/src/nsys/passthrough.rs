//! Passes through the tables and columns of an export that the model does not know, so that a conversion loses nothing.
//!
//! Such a table or column keeps nsys's name behind a prefix. One more table lists every table and column of the
//! export, empty ones too, so that it can be written again as it was.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray, UInt32Array};
use gpuscope_model::Trace;

use super::coerce::{integer, text};
use crate::Result;
use crate::sqlite::{Affinity, ColumnSchema, SqlColumn, TableSchema};

const PREFIX: &str = "nsys:";

/// The table that lists every table and column of the export.
pub(super) const CATALOG: &str = "nsys_catalog";
const CATALOG_COLUMNS: [&str; 4] = ["table", "column", "type", "key"];

/// The name that a passed-through table or column has in a trace.
pub(super) fn name(nsys_name: &str) -> String {
    format!("{PREFIX}{nsys_name}")
}

/// The inverse of [`name`].
pub(super) fn nsys_name(name: &str) -> Option<&str> {
    name.strip_prefix(PREFIX)
}

/// Makes the rows of the [`CATALOG`] table.
pub(super) fn catalog(tables: &[TableSchema]) -> Result<RecordBatch> {
    let rows: Vec<_> =
        tables.iter().flat_map(|table| table.columns.iter().map(move |column| (table, column))).collect();
    let arrays: [ArrayRef; 4] = [
        Arc::new(StringArray::from_iter_values(rows.iter().map(|(table, _)| &table.name))),
        Arc::new(StringArray::from_iter_values(rows.iter().map(|(_, column)| &column.name))),
        Arc::new(StringArray::from_iter_values(rows.iter().map(|(_, column)| column.affinity.name()))),
        Arc::new(UInt32Array::from_iter_values(rows.iter().map(|(_, column)| column.key))),
    ];
    Ok(RecordBatch::try_from_iter(CATALOG_COLUMNS.into_iter().zip(arrays))?)
}

/// The tables of the export that a trace came from. The list is empty if the trace came from elsewhere.
pub(super) fn read_catalog(trace: &dyn Trace) -> Result<Vec<TableSchema>> {
    let mut tables: Vec<TableSchema> = Vec::new();
    for part in 0..trace.part_count(CATALOG) {
        let batch = trace.read_part(CATALOG, part, &CATALOG_COLUMNS)?;
        let cells = CATALOG_COLUMNS.map(|name| batch.column_by_name(name).map_or(SqlColumn::Null, SqlColumn::new));
        for row in 0..batch.num_rows() {
            let [table, name, declared] = [0, 1, 2].map(|at| text(cells[at].get(row)).unwrap_or_default().into_owned());
            let key = integer(cells[3].get(row)).unwrap_or(0) as u32;
            let column = ColumnSchema { name, affinity: Affinity::of(&declared), key };
            match tables.last_mut().filter(|last| last.name == table) {
                Some(last) => last.columns.push(column),
                None => tables.push(TableSchema { name: table, columns: vec![column] }),
            }
        }
    }
    Ok(tables)
}
