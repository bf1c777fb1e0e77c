//! Converts statistics reports and the results of queries to Arrow data.

use std::sync::Arc;

use arrow_array::builder::{BinaryBuilder, Float64Builder, Int64Builder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, BinaryArray, RecordBatch, StringArray, new_null_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use gpuscope_query::{Query, QueryError, SqlValue};
use gpuscope_stats::{Cell, Column, Table, Unit};
use rayon::prelude::*;

const BATCH_ROWS: usize = 1 << 16;
/// The types of columns, ordered so that each can hold the values of those before it.
const WIDENING: [DataType; 5] = [DataType::Null, DataType::Int64, DataType::Float64, DataType::Utf8, DataType::Binary];

/// A table as Arrow record batches, which data frame libraries take without a copy.
#[derive(Clone, Debug)]
pub struct ArrowTable {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

/// One column of a batch, as runs of values of one type. A column seldom has more than one run.
#[derive(Default)]
struct ColumnRuns {
    finished: Vec<ArrayRef>,
    open: RunBuilder,
}

/// The builder of the run that values are being added to.
enum RunBuilder {
    Nulls(usize),
    Integers(Int64Builder),
    Reals(Float64Builder),
    Texts(StringBuilder),
    Bytes(BinaryBuilder),
}

impl Default for RunBuilder {
    fn default() -> Self {
        Self::Nulls(0)
    }
}

impl ColumnRuns {
    fn push(&mut self, value: SqlValue) {
        let next = match (&mut self.open, value) {
            (RunBuilder::Nulls(count), SqlValue::Null) => return *count += 1,
            (RunBuilder::Integers(own), SqlValue::Null) => return own.append_null(),
            (RunBuilder::Reals(own), SqlValue::Null) => return own.append_null(),
            (RunBuilder::Texts(own), SqlValue::Null) => return own.append_null(),
            (RunBuilder::Bytes(own), SqlValue::Null) => return own.append_null(),
            (RunBuilder::Integers(own), SqlValue::Integer(value)) => return own.append_value(value),
            (RunBuilder::Reals(own), SqlValue::Integer(value)) => return own.append_value(value as f64),
            (RunBuilder::Reals(own), SqlValue::Real(value)) => return own.append_value(value),
            (RunBuilder::Texts(own), SqlValue::Text(text)) => return own.append_value(String::from_utf8_lossy(text)),
            (RunBuilder::Bytes(own), SqlValue::Blob(bytes)) => return own.append_value(bytes),
            (_, SqlValue::Integer(_)) => RunBuilder::Integers(Int64Builder::with_capacity(1)),
            (_, SqlValue::Real(_)) => RunBuilder::Reals(Float64Builder::with_capacity(1)),
            (_, SqlValue::Text(_)) => RunBuilder::Texts(StringBuilder::with_capacity(1, 0)),
            (_, SqlValue::Blob(_)) => RunBuilder::Bytes(BinaryBuilder::with_capacity(1, 0)),
        };
        self.close(next);
        self.push(value);
    }

    fn close(&mut self, next: RunBuilder) {
        self.finished.push(match std::mem::replace(&mut self.open, next) {
            RunBuilder::Nulls(0) => return,
            RunBuilder::Nulls(count) => new_null_array(&DataType::Null, count),
            RunBuilder::Integers(mut own) => Arc::new(own.finish()),
            RunBuilder::Reals(mut own) => Arc::new(own.finish()),
            RunBuilder::Texts(mut own) => Arc::new(own.finish()),
            RunBuilder::Bytes(mut own) => Arc::new(own.finish()),
        });
    }

    fn finish(mut self) -> Vec<ArrayRef> {
        self.close(RunBuilder::default());
        self.finished
    }
}

fn widen(array: &ArrayRef, to: &DataType) -> ArrayRef {
    let texts = || match array.data_type() {
        DataType::Int64 => array.as_primitive::<Int64Type>().iter().map(|value| Some(value?.to_string())).collect(),
        DataType::Float64 => array.as_primitive::<Float64Type>().iter().map(|value| Some(value?.to_string())).collect(),
        _ => array.as_string::<i32>().clone(),
    };
    match (array.data_type(), to) {
        (own, _) if own == to => array.clone(),
        (DataType::Null, _) => new_null_array(to, array.len()),
        (_, DataType::Float64) => {
            Arc::new(array.as_primitive::<Int64Type>().unary::<_, Float64Type>(|value| value as f64))
        }
        (_, DataType::Utf8) => Arc::<StringArray>::new(texts()),
        _ => Arc::new(BinaryArray::from(texts())),
    }
}

/// Returns a column's heading as a CSV file has it, but always with the base unit.
fn heading(column: &Column) -> String {
    let unit = match column.unit {
        Unit::Timestamp | Unit::Duration => " (ns)",
        Unit::Bytes => " (B)",
        Unit::BytesPerSecond => " (B/s)",
        Unit::Percent => " (%)",
        _ => "",
    };
    format!("{}{unit}", column.name.trim())
}

impl ArrowTable {
    pub fn of_report(table: &Table) -> Self {
        let batches = (0..table.len()).into_par_iter().step_by(BATCH_ROWS).map(|first| {
            let mut columns = Vec::from_iter(table.columns.iter().map(|_| ColumnRuns::default()));
            let mut cells = Vec::new();
            for row in first..table.len().min(first + BATCH_ROWS) {
                table.read_row(row, &mut cells);
                for (column, cell) in columns.iter_mut().zip(&cells) {
                    column.push(match cell {
                        Cell::Null => SqlValue::Null,
                        Cell::Int(value) => SqlValue::Integer(*value),
                        Cell::Real { value, .. } => SqlValue::Real(*value),
                        Cell::Text(text) => SqlValue::Text(text.as_bytes()),
                    });
                }
            }
            columns.into_iter().map(ColumnRuns::finish).collect()
        });
        let if_empty = |column: &Column| if column.unit == Unit::Symbol { DataType::Utf8 } else { DataType::Int64 };
        Self::assemble(
            table.columns.iter().map(|column| (heading(column), if_empty(column))).collect(),
            batches.collect(),
        )
    }

    pub fn of_query(query: Query) -> Result<Self, QueryError> {
        let names = Vec::from_iter(query.column_names().into_iter().map(|name| (name.to_owned(), DataType::Int64)));
        let fresh = || Vec::from_iter(names.iter().map(|_| ColumnRuns::default()));
        let mut batches = Vec::new();
        let mut columns = fresh();
        let mut rows = 0;
        query.for_each_row(|row| {
            if rows == BATCH_ROWS {
                batches.push(std::mem::replace(&mut columns, fresh()).into_iter().map(ColumnRuns::finish).collect());
                rows = 0;
            }
            columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
            rows += 1;
            Ok::<_, QueryError>(())
        })?;
        batches.extend((rows > 0).then(|| columns.into_iter().map(ColumnRuns::finish).collect()));
        Ok(Self::assemble(names, batches))
    }

    /// Makes a small table. Each row must have a value for each column.
    pub fn of_rows<'v>(names: Vec<String>, rows: impl Iterator<Item = impl Iterator<Item = SqlValue<'v>>>) -> Self {
        let mut columns = Vec::from_iter(names.iter().map(|_| ColumnRuns::default()));
        let add = |row| columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
        let has_rows = rows.map(add).count() > 0;
        let batch = has_rows.then(|| columns.into_iter().map(ColumnRuns::finish).collect());
        Self::assemble(names.into_iter().map(|name| (name, DataType::Int64)).collect(), Vec::from_iter(batch))
    }

    /// Gives each column the narrowest type that holds all its values, or the given type if it has no values.
    fn assemble(columns: Vec<(String, DataType)>, batches: Vec<Vec<Vec<ArrayRef>>>) -> Self {
        let mut fields = Vec::<Field>::new();
        for (index, (name, if_empty)) in columns.into_iter().enumerate() {
            let types = batches.iter().flat_map(|batch| &batch[index]).map(|run| run.data_type());
            let widest = types.max_by_key(|own| WIDENING.iter().position(|known| known == *own));
            // Data frames refuse two columns of one name.
            let mut names = (1..).map(|nth| if nth == 1 { name.clone() } else { format!("{name}_{nth}") });
            let name = names.find(|name| fields.iter().all(|field| field.name() != name)).unwrap_or_default();
            fields.push(Field::new(name, widest.filter(|own| !own.is_null()).cloned().unwrap_or(if_empty), true));
        }
        let schema = Arc::new(Schema::new(fields));
        let batches = batches.into_par_iter().map(|batch| {
            let arrays = batch.iter().zip(schema.fields()).map(|(runs, field)| {
                let runs = Vec::from_iter(runs.iter().map(|run| widen(run, field.data_type())));
                arrow_select::concat::concat(&Vec::from_iter(runs.iter().map(AsRef::as_ref)))
                    .expect("the runs have one type")
            });
            RecordBatch::try_new(schema.clone(), arrays.collect()).expect("the columns match the schema")
        });
        Self { batches: batches.collect(), schema }
    }
}
