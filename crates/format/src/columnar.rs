//! Encodes and decodes the payload of a frame, which is one batch as a Parquet file.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Schema};
use bytes::Bytes;
use gpuscope_model::{ValuePattern, tables};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, Encoding, Type, ZstdLevel};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;

use crate::{byte_planes, page_headers};

/// Text is measured before it is decoded if it could take more than this, and is measured in pieces of this size.
const UNMEASURED_TEXT_BYTES: u64 = 64 << 20;

pub(crate) fn encode(table: &str, batch: &RecordBatch) -> Result<Vec<u8>> {
    let batch = without_null_overhead(table, batch)?;
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_data_page_row_count_limit(usize::MAX)
        .set_write_batch_size(16_384)
        .set_created_by(String::new());
    for field in batch.schema_ref().fields() {
        let encoding = match pattern(table, field) {
            ValuePattern::Repeating => continue,
            ValuePattern::Rising => Encoding::DELTA_BINARY_PACKED,
            ValuePattern::Noisy => Encoding::BYTE_STREAM_SPLIT,
        };
        let path = ColumnPath::from(field.name().as_str());
        properties = properties.set_column_dictionary_enabled(path.clone(), false).set_column_encoding(path, encoding);
    }
    let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options)?;
    writer.write(&batch)?;
    writer.into_inner()
}

fn pattern(table: &str, field: &Field) -> ValuePattern {
    match tables::find(table).and_then(|table| table.column(field.name())) {
        Some(column) if column.kind.data_type() == *field.data_type() => column.pattern,
        _ if *field.data_type() == DataType::Int64 && is_time(field.name()) => ValuePattern::Rising,
        _ => ValuePattern::Repeating,
    }
}

fn is_time(column: &str) -> bool {
    matches!(column, "start" | "end") || column.to_ascii_lowercase().ends_with("timestamp")
}

/// Marks columns without nulls as required, which decodes faster, and leaves out the model's all-null columns.
fn without_null_overhead(table: &str, batch: &RecordBatch) -> Result<RecordBatch> {
    let declared = |name: &str| tables::find(table).is_some_and(|table| table.column(name).is_some());
    let columns = batch.schema_ref().fields().iter().zip(batch.columns()).enumerate();
    // The first column always stays, as Parquet counts no rows without one.
    let (fields, arrays): (Vec<Field>, Vec<_>) = columns
        .filter(|(index, (field, array))| *index == 0 || array.null_count() < array.len() || !declared(field.name()))
        .map(|(_, (field, array))| (field.as_ref().clone().with_nullable(array.null_count() > 0), array.clone()))
        .unzip();
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
}

pub(crate) fn fields(payload: Bytes) -> Result<Vec<Field>> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(payload)?;
    Ok(builder.schema().fields().iter().map(|field| field.as_ref().clone().with_nullable(true)).collect())
}

pub(crate) fn decode(payload: Bytes, rows: usize, columns: &[&str]) -> Result<RecordBatch> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(payload.clone())?;
    let wrong_count = || ParquetError::General(format!("it does not hold the {rows} rows that its header states"));
    if builder.metadata().file_metadata().num_rows() != rows as i64 {
        return Err(wrong_count());
    }
    let present: Vec<usize> = columns.iter().filter_map(|name| builder.schema().index_of(name).ok()).collect();
    if present.is_empty() {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        return Ok(RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)?);
    }
    let mask = |columns: &[usize]| ProjectionMask::roots(builder.parquet_schema(), columns.iter().copied());
    check_size(&payload, builder.metadata(), &mask(&present), rows)?;

    let schema = builder.schema().clone();
    let is_flat = builder.parquet_schema().num_columns() == schema.fields().len();
    let (mut arrays, mut others) = (BTreeMap::<usize, ArrayRef>::new(), Vec::new());
    for index in BTreeSet::from_iter(present) {
        let array = match builder.metadata().row_groups() {
            [group] if is_flat && *schema.field(index).data_type() == DataType::Int64 => {
                byte_planes::decode(&payload, group.column(index), rows)
            }
            _ => None,
        };
        match array {
            Some(array) => _ = arrays.insert(index, Arc::new(array)),
            None => others.push(index),
        }
    }
    if !others.is_empty() {
        let projection = mask(&others);
        let batch = builder.with_projection(projection).with_batch_size(rows).build()?.next().transpose()?;
        let batch = batch.filter(|batch| batch.num_rows() == rows).ok_or_else(wrong_count)?;
        arrays.extend(others.into_iter().zip(batch.columns().iter().cloned()));
    }
    let schema = schema.project(&Vec::from_iter(arrays.keys().copied()))?;
    Ok(RecordBatch::try_new(Arc::new(schema), arrays.into_values().collect())?)
}

/// Refuses a frame if the chosen columns would not fit in memory once they are decoded.
fn check_size(payload: &Bytes, metadata: &ParquetMetaData, chosen: &ProjectionMask, rows: usize) -> Result<()> {
    let mut bytes = 0_u64;
    let mut text_bytes = 0_u64;
    let mut text_columns = Vec::new();
    let columns = metadata.row_groups().iter().flat_map(|group| group.columns().iter().enumerate());
    for (index, column) in columns.filter(|(index, _)| chosen.leaf_included(*index)) {
        let (start, len) = column.byte_range();
        let pages = payload.get(start as usize..).and_then(|rest| rest.get(..len as usize));
        // No table has lists or values of a fixed length, of which a few bytes could stand for any number.
        let is_plain = column.column_descr().max_rep_level() == 0 && column.column_type() != Type::FIXED_LEN_BYTE_ARRAY;
        let stated = pages.filter(|_| is_plain).and_then(page_headers::uncompressed_bytes);
        let stated = stated.ok_or_else(|| ParquetError::General("a column is malformed".to_owned()))?;
        bytes = bytes.saturating_add(stated).saturating_add((rows * size_of::<i64>()) as u64);
        if column.column_type() == Type::BYTE_ARRAY {
            text_bytes = text_bytes.saturating_add(stated);
            text_columns.push(index);
        }
    }
    let check_room = |bytes| {
        gpuscope_memory::check_room(bytes, || "it".to_owned()).map_err(|cause| ParquetError::External(cause.into()))
    };
    check_room(bytes)?;

    // Through a dictionary, every row can repeat a value that is as long as all the pages.
    if rows > 1 && text_bytes.saturating_mul(rows as u64) > UNMEASURED_TEXT_BYTES {
        let builder = ParquetRecordBatchReaderBuilder::try_new(payload.clone())?;
        let texts = ProjectionMask::leaves(builder.parquet_schema(), text_columns);
        let rows_at_once = (UNMEASURED_TEXT_BYTES / text_bytes).max(1) as usize;
        let mut checked = bytes;
        for batch in builder.with_projection(texts).with_batch_size(rows_at_once).build()? {
            let sizes =
                batch?.columns().iter().map(|array| array.to_data().get_slice_memory_size()).collect::<Vec<_>>();
            bytes += sizes.into_iter().flatten().sum::<usize>() as u64;
            if bytes > checked + UNMEASURED_TEXT_BYTES / 4 {
                check_room(bytes)?;
                checked = bytes;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use gpuscope_model::Row;
    use gpuscope_model::tables::api_call;

    use super::*;

    #[test]
    fn durations_of_any_size_come_back_from_several_pages() {
        let durations = [0, 255, 256, 1 << 33, -1, i64::MAX, i64::MIN].into_iter().cycle().take(150_000);
        let rows = Vec::from_iter((0..).zip(durations).map(|(start, duration)| api_call::Row {
            start,
            duration,
            ..Default::default()
        }));
        let batch = api_call::Row::to_record_batch(&rows);
        let payload = Bytes::from(encode(api_call::TABLE.name, &batch).unwrap());
        let file = ParquetRecordBatchReaderBuilder::try_new(payload.clone()).unwrap();
        assert!(byte_planes::decode(&payload, file.metadata().row_group(0).column(1), rows.len()).is_some());
        let decoded = decode(payload, rows.len(), &["thread", "duration", "start"]).unwrap();
        assert!(decoded.columns() == &batch.columns()[..3]);
    }
}
