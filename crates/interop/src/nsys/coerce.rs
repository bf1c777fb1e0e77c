//! Coerces whatever a SQLite column holds to the model's types. A value that does not fit becomes null.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, Float64Array, Int64Array, StringArray, UInt32Array};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use rusqlite::types::ValueRef;

use crate::sqlite::SqlColumn;

pub(crate) fn convert(array: &ArrayRef, to: &DataType) -> ArrayRef {
    if *to == DataType::Binary {
        let cells = SqlColumn::new(array);
        let texts = SqlColumn::new(&convert(array, &DataType::Utf8));
        let bytes = |row| cells.get(row).as_bytes().or_else(|_| texts.get(row).as_bytes()).ok();
        return Arc::new((0..array.len()).map(bytes).collect::<BinaryArray>());
    } else if array.data_type() == to {
        return array.clone();
    }
    let cells = SqlColumn::new(array);
    let values = (0..array.len()).map(|row| cells.get(row));
    match to {
        DataType::UInt32 => Arc::new(narrow(&integers(array))),
        DataType::Float64 => Arc::new(values.map(real).collect::<Float64Array>()),
        DataType::Utf8 => Arc::new(values.map(text).collect::<StringArray>()),
        _ => Arc::new(integers(array)),
    }
}

pub(super) fn integers(array: &ArrayRef) -> Int64Array {
    array.as_primitive_opt().cloned().unwrap_or_else(|| {
        let cells = SqlColumn::new(array);
        (0..array.len()).map(|row| integer(cells.get(row))).collect()
    })
}

/// Applies `operation` row by row. A null on either side gives null.
pub(super) fn combine(left: &Int64Array, right: &Int64Array, operation: impl Fn(i64, i64) -> i64) -> Int64Array {
    let values = left.values().iter().zip(right.values()).map(|(left, right)| operation(*left, *right));
    Int64Array::new(values.collect(), NullBuffer::union(left.nulls(), right.nulls()))
}

/// Narrows integers to 32 bits. A negative number keeps its bits, as exports differ in whether they write -1 or
/// 4294967295.
fn narrow(wide: &Int64Array) -> UInt32Array {
    if wide.values().iter().fold(0, |bits, value| bits | value) >> u32::BITS == 0 {
        return wide.unary(|value| value as u32);
    }
    wide.unary_opt(|value| (i64::from(i32::MIN)..=i64::from(u32::MAX)).contains(&value).then_some(value as u32))
}

pub(super) fn integer(value: ValueRef) -> Option<i64> {
    match value {
        ValueRef::Integer(integer) => Some(integer),
        ValueRef::Real(real) => (real.abs() < i64::MAX as f64).then(|| real.round() as i64),
        value => text(value)?.trim().parse().ok(),
    }
}

fn real(value: ValueRef) -> Option<f64> {
    match value {
        ValueRef::Integer(integer) => Some(integer as f64),
        ValueRef::Real(real) => Some(real),
        value => text(value)?.trim().parse().ok(),
    }
}

pub(super) fn text(value: ValueRef<'_>) -> Option<Cow<'_, str>> {
    match value {
        ValueRef::Null => None,
        ValueRef::Integer(integer) => Some(integer.to_string().into()),
        ValueRef::Real(real) => Some(real.to_string().into()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(String::from_utf8_lossy(bytes)),
    }
}
