//! Typed access to the columns of one part of a table.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, RecordBatch, StringArray};
use arrow_buffer::NullBuffer;

use crate::{Col, Error, NumericValue, Result, TableDef};

type Native<T> = <<T as NumericValue>::Arrow as ArrowPrimitiveType>::Native;

/// The columns that a reader asked for, with their types checked. A column that the trace lacks reads as all null.
#[derive(Clone, Debug)]
pub struct Batch {
    len: usize,
    columns: Vec<(&'static str, Option<ArrayRef>)>,
}

impl Batch {
    /// # Panics
    /// If `table` has no column of one of the `wanted` names.
    pub fn new(table: &TableDef, wanted: &[&str], source: &RecordBatch) -> Result<Self> {
        let columns = wanted.iter().map(|name| {
            let column = table.column(name).unwrap_or_else(|| panic!("table {} has no column {name}", table.name));
            match source.column_by_name(name) {
                Some(array) if *array.data_type() != column.kind.data_type() => Err(Error::ColumnType {
                    table: table.name,
                    column: column.name,
                    found: array.data_type().to_string(),
                    expected: column.kind.data_type().to_string(),
                }),
                array => Ok((column.name, array.cloned())),
            }
        });
        Ok(Self { len: source.num_rows(), columns: columns.collect::<Result<_>>()? })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// # Panics
    /// If the column was not asked for.
    pub fn column<T: NumericValue>(&self, column: Col<T>) -> NumericColumn<'_, T> {
        match self.array(column.name) {
            Some(array) => {
                let array = array.as_primitive::<T::Arrow>();
                NumericColumn { values: array.values(), nulls: array.nulls().filter(|nulls| nulls.null_count() > 0) }
            }
            None => NumericColumn { values: &[], nulls: None },
        }
    }

    /// # Panics
    /// If the column was not asked for.
    pub fn text(&self, column: Col<String>) -> TextColumn<'_> {
        TextColumn(self.array(column.name).map(AsArray::as_string))
    }

    /// # Panics
    /// If the column was not asked for.
    pub fn bytes(&self, column: Col<Vec<u8>>, row: usize) -> Option<&[u8]> {
        let array = self.array(column.name)?.as_binary::<i32>();
        array.is_valid(row).then(|| array.value(row))
    }

    fn array(&self, name: &str) -> Option<&ArrayRef> {
        let found = self.columns.iter().find(|(column, _)| *column == name);
        found.unwrap_or_else(|| panic!("column {name} was not read")).1.as_ref()
    }
}

/// A column of numbers or ids in a [`Batch`].
#[derive(Clone, Copy)]
pub struct NumericColumn<'a, T: NumericValue> {
    values: &'a [Native<T>],
    nulls: Option<&'a NullBuffer>,
}

impl<'a, T: NumericValue> NumericColumn<'a, T> {
    /// The values of all rows, unless one is null or the trace lacks the column.
    pub fn without_nulls(&self) -> Option<&'a [Native<T>]> {
        (self.nulls.is_none() && !self.values.is_empty()).then_some(self.values)
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<T> {
        let native = self.values.get(row)?;
        self.nulls.is_none_or(|nulls| nulls.is_valid(row)).then(|| T::from_native(*native))
    }

    /// Whether all rows have one value, or the trace lacks the column.
    pub fn is_constant(&self) -> bool {
        self.nulls.is_none() && self.values.get(1..).is_none_or(|later| *later == self.values[..later.len()])
    }

    /// The value, or zero for a null.
    #[inline]
    pub fn value(&self, row: usize) -> T {
        self.get(row).unwrap_or_default()
    }
}

/// A column of text in a [`Batch`].
#[derive(Clone, Copy)]
pub struct TextColumn<'a>(Option<&'a StringArray>);

impl<'a> TextColumn<'a> {
    #[inline]
    pub fn get(&self, row: usize) -> Option<&'a str> {
        self.0.filter(|array| array.is_valid(row)).map(|array| array.value(row))
    }
}
