//! Helpers that take Arrow batches apart and put them together.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{Field, Schema};

use crate::Result;

pub(crate) fn named_columns(batch: &RecordBatch) -> Vec<(String, ArrayRef)> {
    batch.schema_ref().fields().iter().map(|field| field.name().clone()).zip(batch.columns().to_vec()).collect()
}

/// Makes a batch of `rows` rows, even if there are no columns.
pub(crate) fn assemble(columns: Vec<(String, ArrayRef)>, rows: usize) -> Result<RecordBatch> {
    let field = |(name, array): (String, ArrayRef)| (Field::new(name, array.data_type().clone(), true), array);
    let (fields, arrays): (Vec<_>, Vec<_>) = columns.into_iter().map(field).unzip();
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?)
}

/// Keeps the `wanted` columns of a batch. Any that it lacks are left out.
pub(crate) fn select(batch: &RecordBatch, wanted: &[&str]) -> Result<RecordBatch> {
    let columns = named_columns(batch).into_iter().filter(|(name, _)| wanted.contains(&name.as_str()));
    assemble(columns.collect(), batch.num_rows())
}
