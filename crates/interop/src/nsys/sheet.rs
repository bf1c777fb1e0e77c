//! One of nsys's tables, read from any trace.

use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray, new_null_array};
use arrow_schema::DataType;
use arrow_select::filter::filter_record_batch;
use gpuscope_model::{ProcessId, Trace};
use rustc_hash::FxHashSet;

use super::mapping::{ColumnMap, Counting, DURATION, Filler, Meaning, START, TableMap, Test};
use super::{carried, typed};
use crate::Result;
use crate::arrays::assemble;
use crate::sqlite::{Cells, CellsBuilder, Rows, TableSchema, tag_blobs};

#[derive(Debug)]
pub(super) enum Origin {
    /// A model table, and what each column of the sheet is to it.
    Model {
        map: &'static TableMap,
        columns: Vec<Option<ColumnMap>>,
    },
    /// A table of the trace that has the sheet's own columns.
    Carried(String),
    Fixed(Vec<ArrayRef>),
}

/// A table under nsys's names.
#[derive(Debug)]
pub struct Sheet {
    pub schema: TableSchema,
    pub(super) origin: Origin,
    /// It exists even with no rows.
    pub(super) always: bool,
}

impl Sheet {
    pub fn part_count(&self, trace: &dyn Trace) -> usize {
        match &self.origin {
            Origin::Model { map, .. } if self.drops_repeats(trace) => trace.part_count(map.model.name).min(1),
            Origin::Model { map, .. } => trace.part_count(map.model.name),
            Origin::Carried(table) => trace.part_count(table),
            Origin::Fixed(_) => 1,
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
    pub(crate) fn is_loose(&self, position: usize) -> bool {
        match &self.origin {
            Origin::Model { columns, .. } => columns[position].and_then(|column| column.target()).is_none(),
            Origin::Carried(_) => true,
            Origin::Fixed(_) => false,
        }
    }

    /// Reads the columns at `positions`.
    pub fn read(&self, trace: &dyn Trace, part: usize, positions: &[usize]) -> Result<Rows> {
        let names = positions.iter().map(|at| self.schema.columns[*at].name.as_str());
        match &self.origin {
            Origin::Fixed(arrays) => {
                Ok(Rows { len: arrays[0].len(), columns: positions.iter().map(|at| arrays[*at].clone()).collect() })
            }
            Origin::Carried(table) => {
                let batch = trace.read_part(table, part, &names.clone().collect::<Vec<_>>())?;
                Ok(Rows { len: batch.num_rows(), columns: names.map(|name| column(&batch, name)).collect() })
            }
            Origin::Model { map, columns } => {
                let meaning = |at: &usize| columns[*at].map_or(Meaning::Extra(Filler::Null), |column| column.meaning);
                let wanted: Vec<(Meaning, String)> =
                    positions.iter().map(meaning).zip(names.map(carried::name)).collect();
                let batch = self.model_rows(trace, map, part, &wanted)?;
                let columns = wanted.iter().map(|(meaning, carried)| derive(&batch, *meaning, carried)).collect();
                Ok(Rows { len: batch.num_rows(), columns })
            }
        }
    }

    /// An export's rows are kept as they were; only a recorder's repeats are dropped.
    fn drops_repeats(&self, trace: &dyn Trace) -> bool {
        matches!(self.origin, Origin::Model { map, .. } if map.counting != Counting::All)
            && trace.part_count(carried::CATALOG) == 0
    }

    fn model_rows(
        &self,
        trace: &dyn Trace,
        map: &TableMap,
        part: usize,
        wanted: &[(Meaning, String)],
    ) -> Result<RecordBatch> {
        let mut names: Vec<&str> = wanted.iter().flat_map(|(meaning, carried)| inputs(*meaning, carried)).collect();
        names.extend(map.tests.iter().map(|(tested, _)| *tested));
        if let Counting::LastFor(key) = map.counting {
            names.push(key);
        }
        names.sort_unstable();
        names.dedup();
        let mut batch = if self.drops_repeats(trace) {
            without_repeats(&whole_table(trace, map.model.name, &names)?, map.counting)?
        } else {
            trace.read_part(map.model.name, part, &names)?
        };
        for (tested, test) in &map.tests {
            let passes = |value: Option<i64>| match test {
                Test::Code(code) => value == Some((*code).into()),
                Test::Null => value.is_none(),
                Test::NotNull => value.is_some(),
            };
            let passed: Vec<bool> = integers(&batch, tested).iter().map(passes).collect();
            batch = filter_record_batch(&batch, &passed.into())?;
        }
        Ok(batch)
    }
}

fn inputs(meaning: Meaning, carried: &str) -> Vec<&str> {
    match meaning {
        Meaning::Same(name) | Meaning::Bits { of: name, .. } => vec![name],
        Meaning::End => vec![START, DURATION],
        Meaning::Extra(Filler::CopyOf(name) | Filler::PidOf(name) | Filler::DateOf(name)) => vec![carried, name],
        Meaning::Extra(_) => vec![carried],
    }
}

fn column(batch: &RecordBatch, name: &str) -> ArrayRef {
    batch.column_by_name(name).cloned().unwrap_or_else(|| new_null_array(&DataType::Int64, batch.num_rows()))
}

fn integers(batch: &RecordBatch, name: &str) -> Int64Array {
    typed::integers(&column(batch, name))
}

fn derive(batch: &RecordBatch, meaning: Meaning, carried: &str) -> ArrayRef {
    let mapped = |name, change: &dyn Fn(i64) -> i64| Arc::new(integers(batch, name).unary::<_, Int64Type>(change));
    match meaning {
        Meaning::Same(name) => tag_blobs(column(batch, name)),
        Meaning::End => {
            Arc::new(typed::combine(&integers(batch, START), &integers(batch, DURATION), i64::wrapping_add))
        }
        Meaning::Bits { of, shift, width } => mapped(of, &|id| id >> shift & ((1 << width) - 1)),
        Meaning::Extra(_) if batch.column_by_name(carried).is_some() => column(batch, carried),
        Meaning::Extra(filler) => match filler {
            Filler::CopyOf(name) => column(batch, name),
            Filler::Constant(value) => Arc::new(Int64Array::from_value(value, batch.num_rows())),
            Filler::PidOf(name) => mapped(name, &|id| ProcessId(id).pid().into()),
            Filler::DateOf(name) => Arc::new(integers(batch, name).iter().map(|at| date(at?)).collect::<StringArray>()),
            Filler::Null | Filler::NullText => new_null_array(&DataType::Int64, batch.num_rows()),
        },
    }
}

fn date(nanoseconds: i64) -> Option<String> {
    Some(jiff::Timestamp::from_nanosecond(nanoseconds.into()).ok()?.strftime("%Y-%m-%dT%H:%M:%S").to_string())
}

/// All parts of a small table as one.
fn whole_table(trace: &dyn Trace, table: &str, names: &[&str]) -> Result<RecordBatch> {
    let parts: Vec<RecordBatch> = (0..trace.part_count(table))
        .map(|part| trace.read_part(table, part, names))
        .collect::<gpuscope_model::Result<_>>()?;
    let join = |name: &&str| {
        let mut joined = CellsBuilder::default();
        for part in &parts {
            let cells = Cells::new(&column(part, name));
            (0..part.num_rows()).for_each(|row| joined.push(cells.get(row)));
        }
        ((*name).to_owned(), joined.finish())
    };
    let present = names.iter().filter(|name| parts.iter().any(|part| part.column_by_name(name).is_some()));
    assemble(present.map(join).collect(), parts.iter().map(RecordBatch::num_rows).sum())
}

fn without_repeats(batch: &RecordBatch, counting: Counting) -> Result<RecordBatch> {
    let keys = match counting {
        Counting::LastFor(key) => integers(batch, key),
        _ => Int64Array::new_null(batch.num_rows()),
    };
    let mut seen = FxHashSet::default();
    let mut is_last: Vec<bool> = keys.iter().rev().map(|key| seen.insert(key)).collect();
    is_last.reverse();
    Ok(filter_record_batch(batch, &BooleanArray::from(is_last))?)
}
