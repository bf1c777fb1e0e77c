//! SQLite's loosely typed values in Arrow arrays.
//!
//! Values of one type make an array of that type. Anything else (blobs, text that is not UTF-8, a mixture) makes a
//! binary array in which each value begins with a byte that gives its type, so that nothing is lost.

use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, Float64Array, Int64Array, StringArray, UInt32Array};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use rusqlite::types::ValueRef;

const INTEGER: u8 = 1;
const REAL: u8 = 2;
const TEXT: u8 = 3;
const BLOB: u8 = 4;
const NULL: u8 = 5;

/// Builds one column from SQLite values. Integers, which are nearly all of a trace, cost one store each.
#[derive(Debug, Default)]
pub(crate) struct SqlColumnBuilder {
    /// For each row the integer, the bits of the real, or the length of the bytes.
    numbers: Vec<i64>,
    /// The type of each row, as far as the last one that is not an integer.
    types: Vec<u8>,
    bytes: Vec<u8>,
}

impl SqlColumnBuilder {
    pub fn with_capacity(rows: usize) -> Self {
        Self { numbers: Vec::with_capacity(rows), ..Self::default() }
    }

    #[inline(always)]
    pub fn push(&mut self, value: ValueRef) {
        match value {
            ValueRef::Integer(integer) => self.numbers.push(integer),
            ValueRef::Null => self.push_typed(NULL, 0),
            ValueRef::Real(real) => self.push_typed(REAL, real.to_bits() as i64),
            ValueRef::Text(bytes) => self.push_bytes(TEXT, bytes),
            ValueRef::Blob(bytes) => self.push_bytes(BLOB, bytes),
        }
    }

    #[inline]
    fn push_typed(&mut self, kind: u8, number: i64) {
        if self.types.len() < self.numbers.len() {
            self.types.resize(self.numbers.len(), INTEGER);
        }
        self.types.push(kind);
        self.numbers.push(number);
    }

    fn push_bytes(&mut self, kind: u8, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.push_typed(kind, bytes.len() as i64);
    }

    pub fn finish(mut self) -> ArrayRef {
        if self.types.is_empty() {
            return Arc::new(Int64Array::from(self.numbers));
        }
        self.types.resize(self.numbers.len(), INTEGER);
        let only = |wanted: u8| self.types.iter().fold(true, |all, kind| all & (*kind == wanted || *kind == NULL));
        if only(INTEGER) {
            let nulls = self.nulls();
            return Arc::new(Int64Array::new(self.numbers.into(), Some(nulls)));
        }
        if only(REAL) {
            let reals = self.numbers.iter().map(|bits| f64::from_bits(*bits as u64));
            return Arc::new(Float64Array::new(reals.collect(), Some(self.nulls())));
        }
        match only(TEXT).then(|| self.texts()).flatten() {
            Some(texts) => Arc::new(texts),
            None => Arc::new(self.tagged()),
        }
    }

    fn nulls(&self) -> NullBuffer {
        let mut valid = BooleanBufferBuilder::new(self.types.len());
        for run in self.types.chunk_by(|a, b| a == b) {
            valid.append_n(run.len(), run[0] != NULL);
        }
        valid.finish().into()
    }

    /// Each row's type, number and bytes.
    fn rows(&self) -> impl Iterator<Item = (u8, i64, &[u8])> {
        let mut rest = self.bytes.as_slice();
        self.types.iter().zip(&self.numbers).map(move |(&kind, &number)| {
            let bytes;
            (bytes, rest) = rest.split_at(if matches!(kind, TEXT | BLOB) { number as usize } else { 0 });
            (kind, number, bytes)
        })
    }

    fn texts(&self) -> Option<StringArray> {
        self.rows()
            .map(|(kind, _, bytes)| str::from_utf8(bytes).ok().map(|text| (kind != NULL).then_some(text)))
            .collect()
    }

    fn tagged(&self) -> BinaryArray {
        let mut array = BinaryBuilder::new();
        for (kind, number, bytes) in self.rows() {
            match kind {
                NULL => array.append_null(),
                TEXT | BLOB => array.append_value([&[kind], bytes].concat()),
                _ => array.append_value([&[kind], &number.to_le_bytes()[..]].concat()),
            }
        }
        array.finish()
    }
}

/// Adds the type byte to the model's binary values, which they need before they can be read as a [`SqlColumn`].
pub(crate) fn tag_blobs(array: ArrayRef) -> ArrayRef {
    let Some(blobs) = array.as_binary_opt::<i32>() else { return array };
    Arc::new(blobs.iter().map(|blob| Some([&[BLOB], blob?].concat())).collect::<BinaryArray>())
}

/// An array of the model or of a [`SqlColumnBuilder`], read as SQLite values.
#[derive(Clone, Debug)]
pub enum SqlColumn {
    Null,
    Integers(Int64Array),
    Unsigned(UInt32Array),
    Reals(Float64Array),
    Texts(StringArray),
    Tagged(BinaryArray),
}

impl SqlColumn {
    pub fn new(array: &ArrayRef) -> Self {
        None.or_else(|| array.as_primitive_opt().cloned().map(Self::Integers))
            .or_else(|| array.as_primitive_opt().cloned().map(Self::Unsigned))
            .or_else(|| array.as_primitive_opt().cloned().map(Self::Reals))
            .or_else(|| array.as_string_opt().cloned().map(Self::Texts))
            .or_else(|| array.as_binary_opt().cloned().map(Self::Tagged))
            .unwrap_or(Self::Null)
    }

    #[inline]
    pub fn get(&self, row: usize) -> ValueRef<'_> {
        match self {
            Self::Integers(array) if array.is_valid(row) => ValueRef::Integer(array.value(row)),
            Self::Unsigned(array) if array.is_valid(row) => ValueRef::Integer(array.value(row).into()),
            Self::Reals(array) if array.is_valid(row) => ValueRef::Real(array.value(row)),
            Self::Texts(array) if array.is_valid(row) => ValueRef::Text(array.value(row).as_bytes()),
            Self::Tagged(array) if array.is_valid(row) => untag(array.value(row)),
            _ => ValueRef::Null,
        }
    }
}

fn untag(tagged: &[u8]) -> ValueRef<'_> {
    let Some((kind, bytes)) = tagged.split_first() else { return ValueRef::Null };
    match (*kind, bytes.try_into()) {
        (INTEGER, Ok(number)) => ValueRef::Integer(i64::from_le_bytes(number)),
        (REAL, Ok(number)) => ValueRef::Real(f64::from_le_bytes(number)),
        (TEXT, _) => ValueRef::Text(bytes),
        _ => ValueRef::Blob(bytes),
    }
}
