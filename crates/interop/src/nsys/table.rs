//! One of nsys's tables, read from any trace.

use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray, new_null_array};
use arrow_schema::DataType;
use arrow_select::filter::filter_record_batch;
use gpuscope_model::{ProcessId, Trace};
use rustc_hash::FxHashSet;

use super::mapping::{ColumnMap, ColumnMeaning, DURATION, FillValue, KeptRows, RowCondition, START, TableMap};
use super::{coerce, passthrough};
use crate::Result;
use crate::arrays::assemble;
use crate::sqlite::{ColumnBatch, SqlColumn, SqlColumnBuilder, TableSchema, tag_blobs};

/// Where the rows of an [`NsysTable`] come from.
#[derive(Debug)]
pub(super) enum TableOrigin {
    /// A table of the model, with the mapping of each of nsys's columns.
    Model { map: &'static TableMap, columns: Vec<Option<ColumnMap>> },
    /// A table of the trace that already has nsys's columns.
    Passthrough(String),
    /// Columns that are the same for every trace.
    Static(Vec<ArrayRef>),
}

/// A table of a trace, presented with nsys's table and column names.
#[derive(Debug)]
pub struct NsysTable {
    pub schema: TableSchema,
    pub(super) origin: TableOrigin,
    /// Whether an export has the table even if it has no rows.
    pub(super) exists_if_empty: bool,
}

impl NsysTable {
    pub fn part_count(&self, trace: &dyn Trace) -> usize {
        match &self.origin {
            TableOrigin::Model { map, .. } if self.drops_repeats(trace) => trace.part_count(map.model.name).min(1),
            TableOrigin::Model { map, .. } => trace.part_count(map.model.name),
            TableOrigin::Passthrough(table) => trace.part_count(table),
            TableOrigin::Static(_) => 1,
        }
    }

    pub(crate) fn has_rows(&self, trace: &dyn Trace) -> Result<bool> {
        for part in 0..self.part_count(trace) {
            if self.read(trace, part, &[])?.len > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a column can hold values of another type than its own.
    pub(crate) fn may_mix_types(&self, position: usize) -> bool {
        match &self.origin {
            TableOrigin::Model { columns, .. } => columns[position].and_then(|column| column.target()).is_none(),
            TableOrigin::Passthrough(_) => true,
            TableOrigin::Static(_) => false,
        }
    }

    /// Reads the columns at `positions`.
    pub fn read(&self, trace: &dyn Trace, part: usize, positions: &[usize]) -> Result<ColumnBatch> {
        let names = positions.iter().map(|at| self.schema.columns[*at].name.as_str());
        match &self.origin {
            TableOrigin::Static(arrays) => Ok(ColumnBatch {
                len: arrays[0].len(),
                columns: positions.iter().map(|at| arrays[*at].clone()).collect(),
            }),
            TableOrigin::Passthrough(table) => {
                let batch = trace.read_part(table, part, &names.clone().collect::<Vec<_>>())?;
                Ok(ColumnBatch { len: batch.num_rows(), columns: names.map(|name| column(&batch, name)).collect() })
            }
            TableOrigin::Model { map, columns } => {
                let meaning =
                    |at: &usize| columns[*at].map_or(ColumnMeaning::Extra(FillValue::Null), |column| column.meaning);
                let wanted: Vec<(ColumnMeaning, String)> =
                    positions.iter().map(meaning).zip(names.map(passthrough::name)).collect();
                let batch = self.model_rows(trace, map, part, &wanted)?;
                let columns =
                    wanted.iter().map(|(meaning, passthrough)| derive(&batch, *meaning, passthrough)).collect();
                Ok(ColumnBatch { len: batch.num_rows(), columns })
            }
        }
    }

    /// Whether repeated rows are dropped. A recorder's repeats are, and the rows of an imported export stay as they
    /// were.
    fn drops_repeats(&self, trace: &dyn Trace) -> bool {
        matches!(self.origin, TableOrigin::Model { map, .. } if map.kept_rows != KeptRows::All)
            && trace.part_count(passthrough::CATALOG) == 0
    }

    fn model_rows(
        &self,
        trace: &dyn Trace,
        map: &TableMap,
        part: usize,
        wanted: &[(ColumnMeaning, String)],
    ) -> Result<RecordBatch> {
        let mut names: Vec<&str> =
            wanted.iter().flat_map(|(meaning, passthrough)| inputs(*meaning, passthrough)).collect();
        names.extend(map.conditions.iter().map(|(tested, _)| *tested));
        if let KeptRows::LastFor(key) = map.kept_rows {
            names.push(key);
        }
        names.sort_unstable();
        names.dedup();
        let mut batch = if self.drops_repeats(trace) {
            without_repeats(&whole_table(trace, map.model.name, &names)?, map.kept_rows)?
        } else {
            trace.read_part(map.model.name, part, &names)?
        };
        for (tested, test) in &map.conditions {
            let passes = |value: Option<i64>| match test {
                RowCondition::Code(code) => value == Some((*code).into()),
                RowCondition::Null => value.is_none(),
                RowCondition::NotNull => value.is_some(),
            };
            let passed: Vec<bool> = integers(&batch, tested).iter().map(passes).collect();
            batch = filter_record_batch(&batch, &passed.into())?;
        }
        Ok(batch)
    }
}

fn inputs(meaning: ColumnMeaning, passthrough: &str) -> Vec<&str> {
    match meaning {
        ColumnMeaning::Same(name) | ColumnMeaning::Bits { of: name, .. } => vec![name],
        ColumnMeaning::End => vec![START, DURATION],
        ColumnMeaning::Extra(FillValue::CopyOf(name) | FillValue::PidOf(name) | FillValue::DateOf(name)) => {
            vec![passthrough, name]
        }
        ColumnMeaning::Extra(_) => vec![passthrough],
    }
}

fn column(batch: &RecordBatch, name: &str) -> ArrayRef {
    batch.column_by_name(name).cloned().unwrap_or_else(|| new_null_array(&DataType::Int64, batch.num_rows()))
}

fn integers(batch: &RecordBatch, name: &str) -> Int64Array {
    coerce::integers(&column(batch, name))
}

fn derive(batch: &RecordBatch, meaning: ColumnMeaning, passthrough: &str) -> ArrayRef {
    let mapped = |name, change: &dyn Fn(i64) -> i64| Arc::new(integers(batch, name).unary::<_, Int64Type>(change));
    match meaning {
        ColumnMeaning::Same(name) => tag_blobs(column(batch, name)),
        ColumnMeaning::End => {
            Arc::new(coerce::combine(&integers(batch, START), &integers(batch, DURATION), i64::wrapping_add))
        }
        ColumnMeaning::Bits { of, shift, width } => mapped(of, &|id| id >> shift & ((1 << width) - 1)),
        ColumnMeaning::Extra(_) if batch.column_by_name(passthrough).is_some() => column(batch, passthrough),
        ColumnMeaning::Extra(filler) => match filler {
            FillValue::CopyOf(name) => column(batch, name),
            FillValue::Constant(value) => Arc::new(Int64Array::from_value(value, batch.num_rows())),
            FillValue::PidOf(name) => mapped(name, &|id| ProcessId(id).pid().into()),
            FillValue::DateOf(name) => {
                Arc::new(integers(batch, name).iter().map(|at| date(at?)).collect::<StringArray>())
            }
            FillValue::Null | FillValue::NullText => new_null_array(&DataType::Int64, batch.num_rows()),
        },
    }
}

fn date(nanoseconds: i64) -> Option<String> {
    Some(jiff::Timestamp::from_nanosecond(nanoseconds.into()).ok()?.strftime("%Y-%m-%dT%H:%M:%S").to_string())
}

/// Reads all parts of a small table as one batch.
fn whole_table(trace: &dyn Trace, table: &str, names: &[&str]) -> Result<RecordBatch> {
    let parts: Vec<RecordBatch> = (0..trace.part_count(table))
        .map(|part| trace.read_part(table, part, names))
        .collect::<gpuscope_model::Result<_>>()?;
    let join = |name: &&str| {
        let mut joined = SqlColumnBuilder::default();
        for part in &parts {
            let cells = SqlColumn::new(&column(part, name));
            (0..part.num_rows()).for_each(|row| joined.push(cells.get(row)));
        }
        ((*name).to_owned(), joined.finish())
    };
    let present = names.iter().filter(|name| parts.iter().any(|part| part.column_by_name(name).is_some()));
    assemble(present.map(join).collect(), parts.iter().map(RecordBatch::num_rows).sum())
}

fn without_repeats(batch: &RecordBatch, kept_rows: KeptRows) -> Result<RecordBatch> {
    let keys = match kept_rows {
        KeptRows::LastFor(key) => integers(batch, key),
        _ => Int64Array::new_null(batch.num_rows()),
    };
    let mut seen = FxHashSet::default();
    let mut is_last: Vec<bool> = keys.iter().rev().map(|key| seen.insert(key)).collect();
    is_last.reverse();
    Ok(filter_record_batch(batch, &BooleanArray::from(is_last))?)
}
