//! One row in SQLite's record format: a header of serial types, then the values.
//!
//! See <https://www.sqlite.org/fileformat2.html#record_format>. Every function gives `None` for malformed bytes.

use arrow_array::ArrayRef;
use rusqlite::types::ValueRef;

use super::catalog::{Affinity, StoredTable};
use super::column::SqlColumnBuilder;

/// Room is made in advance for at most this many values.
const MAX_RESERVED_VALUES: usize = 4 << 20;

/// The bytes that a value takes, by serial type, for the types that fit one byte of header.
const VALUE_BYTES: [u8; 128] = {
    let mut sizes = [0; 128];
    (sizes[1], sizes[2], sizes[3], sizes[4], sizes[5], sizes[6], sizes[7]) = (1, 2, 3, 4, 6, 8, 8);
    let mut serial_type = 12;
    while serial_type < sizes.len() {
        sizes[serial_type] = (serial_type as u8 - 12) / 2;
        serial_type += 1;
    }
    sizes
};

/// Reads a variable-length integer at `at`, and moves past it.
#[inline(always)]
pub(super) fn varint(bytes: &[u8], at: &mut usize) -> Option<u64> {
    let mut value = 0;
    for _ in 0..8 {
        let byte = *bytes.get(*at)?;
        *at += 1;
        value = value << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
    }
    *at += 1;
    Some(value << 8 | u64::from(*bytes.get(*at - 1)?))
}

struct WantedColumn {
    position: usize,
    /// SQLite stores a whole number in a `REAL` column as an integer.
    real: bool,
    is_rowid: bool,
    cells: SqlColumnBuilder,
}

/// Gathers some columns from the records of one table.
pub(super) struct RecordReader {
    wanted: Vec<WantedColumn>,
    /// The serial type and the offset of each value of the current record, as far as the last wanted one.
    layout: Vec<(u32, u32)>,
}

impl RecordReader {
    pub fn new(table: &StoredTable, positions: &[usize], expected_rows: usize) -> Self {
        // The file states the number of rows, so it may be far too high.
        let expected_rows = expected_rows.min(MAX_RESERVED_VALUES / positions.len().max(1));
        let wanted = positions.iter().map(|&position| WantedColumn {
            position,
            real: table.schema.columns[position].affinity == Affinity::Real,
            is_rowid: table.rowid_column == Some(position),
            cells: SqlColumnBuilder::with_capacity(expected_rows),
        });
        Self { wanted: wanted.collect(), layout: vec![(0, 0); positions.iter().max().map_or(0, |last| last + 1)] }
    }

    /// The memory that this many rows take, without their text.
    pub fn bytes_for(&self, rows: usize) -> usize {
        rows * self.wanted.len() * size_of::<i64>()
    }

    /// Reads the record in the first `len` of `bytes`. Bytes after it let an integer be read with one load.
    #[inline]
    pub fn read(&mut self, rowid: i64, bytes: &[u8], len: usize) -> Option<()> {
        self.read_header(bytes.get(..len)?)?;
        for wanted in &mut self.wanted {
            let (serial_type, offset) = self.layout[wanted.position];
            let value = match value(serial_type as usize, bytes.get(offset as usize..)?)? {
                _ if wanted.is_rowid => ValueRef::Integer(rowid),
                ValueRef::Integer(integer) if wanted.real => ValueRef::Real(integer as f64),
                value => value,
            };
            wanted.cells.push(value);
        }
        Some(())
    }

    #[inline(always)]
    fn read_header(&mut self, record: &[u8]) -> Option<()> {
        let mut at = 0;
        let mut offset = varint(record, &mut at)?;
        let header = record.get(..usize::try_from(offset).ok()?)?;
        for slot in &mut self.layout {
            let (serial_type, size) = match header.get(at) {
                Some(&byte) if byte < 0x80 => {
                    at += 1;
                    (u32::from(byte), u32::from(VALUE_BYTES[usize::from(byte)]))
                }
                Some(_) => {
                    let serial_type = u32::try_from(varint(header, &mut at)?).ok()?;
                    (serial_type, serial_type.checked_sub(12)? / 2)
                }
                // A column that was added after the row was written is null.
                None => (0, 0),
            };
            *slot = (serial_type, offset as u32);
            offset += u64::from(size);
        }
        (offset <= record.len() as u64).then_some(())
    }

    pub fn finish(self) -> Vec<ArrayRef> {
        self.wanted.into_iter().map(|wanted| wanted.cells.finish()).collect()
    }
}

#[inline(always)]
fn value(serial_type: usize, bytes: &[u8]) -> Option<ValueRef<'_>> {
    Some(match serial_type {
        1..=6 => ValueRef::Integer(leading_word(bytes) >> (64 - 8 * u32::from(VALUE_BYTES[serial_type]))),
        8 | 9 => ValueRef::Integer(serial_type as i64 - 8),
        0 => ValueRef::Null,
        7 => ValueRef::Real(f64::from_bits(leading_word(bytes) as u64)),
        10 | 11 => return None,
        _ if serial_type.is_multiple_of(2) => ValueRef::Blob(bytes.get(..(serial_type - 12) / 2)?),
        _ => ValueRef::Text(bytes.get(..(serial_type - 13) / 2)?),
    })
}

/// The first eight bytes as a big-endian number, with zeros for those that are missing.
#[inline(always)]
fn leading_word(bytes: &[u8]) -> i64 {
    i64::from_be_bytes(bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        word
    }))
}
