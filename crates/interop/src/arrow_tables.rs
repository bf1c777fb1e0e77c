//! Any trace as Arrow tables, under nsys's table and column names.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use gpuscope_model::Trace;
use rusqlite::types::ValueRef;

use crate::nsys::{NsysTable, convert, nsys_tables};
use crate::sqlite::SqlColumn;
use crate::{Error, Result, for_each_in_order};

/// The names of the tables that have rows.
pub fn table_names(trace: &dyn Trace) -> Result<Vec<String>> {
    let named = |nsys_table: NsysTable| {
        nsys_table.has_rows(trace).map(|has_rows| has_rows.then_some(nsys_table.schema.name)).transpose()
    };
    nsys_tables(trace)?.into_iter().filter_map(named).collect()
}

/// Reads a whole table. It returns `None` if no table has that name, ignoring case.
pub fn read_table(trace: &dyn Trace, name: &str) -> Result<Option<(SchemaRef, Vec<RecordBatch>)>> {
    let Some(nsys_table) =
        nsys_tables(trace)?.into_iter().find(|nsys_table| nsys_table.schema.name.eq_ignore_ascii_case(name))
    else {
        return Ok(None);
    };
    let schema = schema_of(trace, &nsys_table)?;
    let mut batches = Vec::new();
    for_each_batch(trace, &nsys_table, &schema, |batch| {
        batches.push(batch);
        Ok(())
    })?;
    Ok(Some((schema, batches)))
}

pub(crate) fn schema_of(trace: &dyn Trace, nsys_table: &NsysTable) -> Result<SchemaRef> {
    let fields = nsys_table.schema.columns.iter().zip(column_types(trace, nsys_table)?);
    Ok(Arc::new(Schema::new(Vec::from_iter(fields.map(|(column, kind)| Field::new(&column.name, kind, true))))))
}

pub(crate) fn for_each_batch(
    trace: &dyn Trace,
    nsys_table: &NsysTable,
    schema: &SchemaRef,
    take: impl FnMut(RecordBatch) -> Result<()> + Send,
) -> Result<()> {
    let every_column: Vec<usize> = (0..schema.fields().len()).collect();
    let read = |part| {
        let arrays = nsys_table.read(trace, part, &every_column)?.columns;
        let typed = arrays.iter().zip(schema.fields()).map(|(array, field)| convert(array, field.data_type()));
        Ok::<_, Error>(RecordBatch::try_new(schema.clone(), typed.collect())?)
    };
    for_each_in_order(nsys_table.part_count(trace), read, take)
}

/// The types in the order in which each can hold the values of those before it.
const WIDENING: [DataType; 4] = [DataType::Int64, DataType::Float64, DataType::Utf8, DataType::Binary];

/// An Arrow column has one type, so each gets the narrowest that holds all its values.
fn column_types(trace: &dyn Trace, nsys_table: &NsysTable) -> Result<Vec<DataType>> {
    let width = |value: ValueRef| match value {
        ValueRef::Null => None,
        ValueRef::Integer(_) => Some(0),
        ValueRef::Real(_) => Some(1),
        ValueRef::Text(bytes) if str::from_utf8(bytes).is_ok() => Some(2),
        _ => Some(3),
    };
    let columns = &nsys_table.schema.columns;
    let mixed: Vec<usize> = (0..columns.len()).filter(|at| nsys_table.may_mix_types(*at)).collect();
    let mut widths: Vec<Option<usize>> = vec![None; columns.len()];
    let parts = if mixed.is_empty() { 0 } else { nsys_table.part_count(trace) };
    for_each_in_order(
        parts,
        |part| nsys_table.read(trace, part, &mixed),
        |rows| {
            for (at, cells) in mixed.iter().zip(rows.columns.iter().map(SqlColumn::new)) {
                widths[*at] = (0..rows.len).map(|row| width(cells.get(row))).fold(widths[*at], Option::max);
            }
            Ok(())
        },
    )?;
    let types = columns.iter().zip(widths);
    Ok(types.map(|(column, width)| width.map_or(column.affinity.data_type(), |at| WIDENING[at].clone())).collect())
}
