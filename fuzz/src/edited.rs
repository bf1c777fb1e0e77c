//! An in-memory trace whose values a fuzzer can change one by one.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, UInt32Type};
use arrow_array::{ArrayRef, BinaryArray, Float64Array, Int64Array, RecordBatch, StringArray, UInt32Array};
use arrow_schema::{DataType, Field, Schema};
use gpuscope_model::{Result, Trace};

const EXTREME_INTEGERS: [i64; 8] = [i64::MIN, i64::MIN + 1, -1 << 62, -1, u32::MAX as i64, 1 << 40, 1 << 62, i64::MAX];
const EXTREME_REALS: [f64; 6] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN_POSITIVE, -1.0];
const EXTREME_TEXTS: [&str; 6] = ["", " ", "\0", "步骤<(", "-9223372036854775808", "a,b\n\"c"];

/// A trace that holds each table as one record batch.
#[derive(Clone)]
pub struct Tables(BTreeMap<String, RecordBatch>);

impl Tables {
    /// Copies a trace into memory. Each of its tables must have exactly one part.
    pub fn of(trace: &dyn Trace) -> Self {
        let read = |table: String| {
            let columns = trace.columns(&table).expect("the fixture is valid");
            let names = Vec::from_iter(columns.iter().map(|column| column.name().as_str()));
            let batch = trace.read_part(&table, 0, &names).expect("the fixture is valid");
            (table, batch)
        };
        Self(trace.tables().into_iter().map(read).collect())
    }

    /// Returns a copy with edits applied. Each edit is four bytes that select a table, a column, a row and a value. A
    /// row byte of 128 or more selects all rows.
    pub fn edited(&self, edits: &[u8], may_change: fn(&str) -> bool) -> Self {
        let mut tables = self.clone();
        for [table, column, row, value] in edits.as_chunks().0.iter().map(|edit| edit.map(usize::from)) {
            let Some(batch) = tables.0.values_mut().nth(table % self.0.len()).filter(|batch| batch.num_rows() > 0)
            else {
                continue;
            };
            let mut columns = batch.columns().to_vec();
            let rows = batch.num_rows();
            let editable =
                Vec::from_iter((0..columns.len()).filter(|at| may_change(batch.schema_ref().field(*at).name())));
            let Some(column) = column.checked_rem(editable.len()).map(|at| &mut columns[editable[at]]) else {
                continue;
            };
            *column = with_value(column, |at| row >= 128 || at == row % rows, value);
            let fields = batch.schema_ref().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
            *batch = RecordBatch::try_new(Schema::new(Vec::from_iter(fields)).into(), columns).expect("types are kept");
        }
        tables
    }
}

/// Replaces the selected rows of a column with a small value, null, the value of another row, or an extreme value.
fn with_value(array: &ArrayRef, is_selected: impl Fn(usize) -> bool, value: usize) -> ArrayRef {
    fn replace<T: Copy>(
        old: impl IntoIterator<Item = Option<T>>,
        is_selected: impl Fn(usize) -> bool,
        value: usize,
        extremes: &[T],
        small: T,
    ) -> Vec<Option<T>> {
        let old = Vec::from_iter(old);
        let new = match value {
            0..96 => Some(small),
            96..112 => None,
            112..160 => old[value % old.len()],
            _ => Some(extremes[value % extremes.len()]),
        };
        old.iter().enumerate().map(|(at, old)| if is_selected(at) { new } else { *old }).collect()
    }
    match array.data_type() {
        DataType::Int64 => Arc::new(Int64Array::from(replace(
            array.as_primitive::<Int64Type>(),
            is_selected,
            value,
            &EXTREME_INTEGERS,
            value as i64,
        ))),
        DataType::UInt32 => {
            let old = array.as_primitive::<UInt32Type>();
            Arc::new(UInt32Array::from(replace(old, is_selected, value, &[u32::MAX, 1 << 31, 1 << 16], value as u32)))
        }
        DataType::Float64 => Arc::new(Float64Array::from(replace(
            array.as_primitive::<Float64Type>(),
            is_selected,
            value,
            &EXTREME_REALS,
            value as f64,
        ))),
        DataType::Utf8 => {
            Arc::new(StringArray::from(replace(array.as_string::<i32>(), is_selected, value, &EXTREME_TEXTS, "1")))
        }
        _ => Arc::new(BinaryArray::from(replace(array.as_binary::<i32>(), is_selected, value, &[&b"\xff"[..]], b""))),
    }
}

impl Trace for Tables {
    fn tables(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    fn columns(&self, table: &str) -> Result<Vec<Field>> {
        let fields = self.0.get(table).into_iter().flat_map(|batch| batch.schema_ref().fields());
        Ok(fields.map(|field| field.as_ref().clone().with_nullable(true)).collect())
    }

    fn part_count(&self, table: &str) -> usize {
        self.0.contains_key(table).into()
    }

    fn read_part(&self, table: &str, _: usize, columns: &[&str]) -> Result<RecordBatch> {
        let batch = &self.0[table];
        let present = Vec::from_iter(columns.iter().filter_map(|name| batch.schema_ref().index_of(name).ok()));
        Ok(batch.project(&present).expect("the columns exist"))
    }
}
