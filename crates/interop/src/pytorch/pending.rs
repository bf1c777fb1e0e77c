//! Holds rows as columns until the end of the file, when time zero and each GPU event's process are known.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt32Type};
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch};
use gpuscope_model::tables::kernel;
use gpuscope_model::{MemoryTrace, Row};

use super::threads::LaunchOwners;
use crate::Result;
use crate::arrays::{assemble, named_columns};

const PART_ROWS: usize = 32_768;
/// A part ends early at this much text, far below what an Arrow array can address.
const PART_TEXT_BYTES: usize = 16 << 20;

/// The start of an event that has no usable times. It becomes zero, which with no duration marks it as invalid.
pub(super) const NO_TIME: i64 = i64::MIN;

/// The rows of one table that have been imported so far.
pub(super) struct PendingRows<R> {
    rows: Vec<R>,
    text_bytes: usize,
    parts: Vec<RecordBatch>,
}

impl<R> Default for PendingRows<R> {
    fn default() -> Self {
        Self { rows: Vec::new(), text_bytes: 0, parts: Vec::new() }
    }
}

impl<R: Row> PendingRows<R> {
    pub fn push(&mut self, row: R) {
        self.push_with_text(0, row);
    }

    pub fn push_with_text(&mut self, text_bytes: usize, row: R) {
        self.rows.push(row);
        self.text_bytes += text_bytes;
        if self.rows.len() == PART_ROWS || self.text_bytes > PART_TEXT_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let batch = R::to_record_batch(&self.rows);
        let filled = (0..batch.num_columns()).filter(|at| batch.column(*at).null_count() < batch.num_rows());
        self.parts.extend(batch.project(&filled.collect::<Vec<_>>()).ok().filter(|part| part.num_rows() > 0));
        self.rows.clear();
        self.text_bytes = 0;
    }

    /// Adds the rows of a table that has no times to `trace`.
    pub fn finish_untimed(mut self, trace: &mut MemoryTrace) {
        self.flush();
        self.parts.into_iter().for_each(|part| trace.push(R::TABLE.name, part));
    }

    /// Adds the rows to `trace`, with times that count from `origin`. GPU events also need their `owners`.
    pub fn finish(mut self, trace: &mut MemoryTrace, origin: i64, owners: Option<&LaunchOwners>) -> Result<()> {
        self.flush();
        for part in self.parts {
            // These columns have the same names in every table.
            let starts = part[kernel::START.name].as_primitive::<Int64Type>();
            let starts =
                starts.unary::<_, Int64Type>(|start| if start == NO_TIME { 0 } else { start.wrapping_sub(origin) });
            let correlations =
                part.column_by_name(kernel::CORRELATION.name).map(|ids| ids.as_primitive::<UInt32Type>());
            let owner = |owners: &LaunchOwners, row: usize| {
                owners.of(correlations.filter(|ids| ids.is_valid(row)).map(|ids| ids.value(row)), starts.value(row)).0
            };
            let complete = |(name, array): (String, ArrayRef)| {
                let array: ArrayRef = match owners {
                    _ if name == kernel::START.name => Arc::new(starts.clone()),
                    Some(owners) if name == kernel::PROCESS.name => {
                        Arc::new(Int64Array::from_iter_values((0..part.num_rows()).map(|row| owner(owners, row))))
                    }
                    _ => array,
                };
                (name, array)
            };
            trace.push(
                R::TABLE.name,
                assemble(named_columns(&part).into_iter().map(complete).collect(), part.num_rows())?,
            );
        }
        Ok(())
    }
}

/// Appends to a list that must stay in one piece, and fails if its next doubling would not fit in memory.
pub(super) fn push_checked<T>(list: &mut Vec<T>, item: T) -> Result<()> {
    const UNCHECKED_BYTES: usize = 4 << 20;
    let bytes = size_of_val(list.as_slice());
    if list.len() == list.capacity() && bytes > UNCHECKED_BYTES {
        gpuscope_memory::check_room(bytes as u64, || "its content".to_owned())?;
    }
    list.push(item);
    Ok(())
}

/// The end of an event, or `None` if its times are impossible.
pub(super) fn end_of((start, duration): (i64, i64)) -> Option<i64> {
    start.checked_add(duration).filter(|_| start != NO_TIME && duration >= 0)
}
