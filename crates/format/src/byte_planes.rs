//! Decodes integers in Parquet's `BYTE_STREAM_SPLIT` encoding, which stores the first byte of every value, then the second,
//! and so on. The library does that a byte at a time, which takes longer than all other columns of an event together.

use std::sync::Arc;

use arrow_array::Int64Array;
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

/// Decodes a column of 64-bit integers without nulls. It returns `None` for any other encoding, and for a fault, which the
/// library then reports.
pub(crate) fn decode(payload: &Bytes, column: &ColumnChunkMetaData, rows: usize) -> Option<Int64Array> {
    if column.column_descr().max_def_level() > 0 || !column.encodings().any(|used| used == Encoding::BYTE_STREAM_SPLIT)
    {
        return None;
    }
    let mut pages = SerializedPageReader::new(Arc::new(payload.clone()), column, rows, None).ok()?;
    let mut values = Vec::with_capacity(rows);
    while let Some(page) = pages.get_next_page().ok()? {
        let Page::DataPage { buf, num_values, encoding: Encoding::BYTE_STREAM_SPLIT, .. } = page else { return None };
        let (first, count) = (values.len(), num_values as usize);
        if count == 0 || first + count > rows || buf.len() != count * size_of::<i64>() {
            return None;
        }
        values.extend(buf[..count].iter().map(|byte| i64::from(*byte)));
        // The high bytes of durations are nearly always zero.
        let planes = buf.chunks(count).enumerate().skip(1);
        for (position, plane) in planes.filter(|(_, plane)| plane.iter().fold(0, |any, byte| any | byte) != 0) {
            values[first..]
                .iter_mut()
                .zip(plane)
                .for_each(|(value, byte)| *value |= i64::from(*byte) << (8 * position));
        }
    }
    (values.len() == rows).then(|| values.into())
}
