//! The one interface through which every kind of input is read.

use std::ops::RangeInclusive;

use arrow_array::RecordBatch;
use arrow_schema::Field;
use rayon::prelude::*;

use crate::{Batch, Integrity, Result, Row, TableDef};

/// A set of tables, each cut into parts that can be read alone and in parallel.
///
/// Besides the tables of [`tables`](crate::tables), a trace may carry others, which only conversion and SQL read.
pub trait Trace: Send + Sync {
    /// The names of the tables that the trace holds.
    fn tables(&self) -> Vec<String>;

    /// The columns that the trace holds for a table.
    fn columns(&self, table: &str) -> Result<Vec<Field>>;

    /// How many parts a table has: zero if the trace lacks it. Parts in order give the rows in stored order.
    fn part_count(&self, table: &str) -> usize;

    /// Reads one part. Columns that the part lacks are left out, and the row count is right even with none.
    fn read_part(&self, table: &str, part: usize, columns: &[&str]) -> Result<RecordBatch>;

    /// The earliest start and the latest end in a part, if those are known without reading it.
    fn times_in_part(&self, _table: &str, _part: usize) -> Option<RangeInclusive<i64>> {
        None
    }

    /// The profiled launches that a part of a table of counters can have rows of, if that is known without reading it.
    fn launches_in_part(&self, _table: &str, _part: usize) -> Option<RangeInclusive<u32>> {
        None
    }

    /// What is known to be wrong with the file that holds the trace.
    fn integrity(&self) -> Integrity {
        Integrity::WHOLE
    }
}

impl dyn Trace + '_ {
    /// Reads some columns of one part, and checks their types.
    pub fn batch(&self, table: &TableDef, part: usize, columns: &[&str]) -> Result<Batch> {
        Batch::new(table, columns, &self.read_part(table.name, part, columns)?)
    }

    /// Runs `work` on every part in parallel, and returns the results in stored order.
    pub fn map_batches<T: Send>(
        &self,
        table: &TableDef,
        columns: &[&str],
        work: impl Fn(Batch) -> T + Sync,
    ) -> Result<Vec<T>> {
        let parts = (0..self.part_count(table.name)).into_par_iter();
        parts.map(|part| self.batch(table, part, columns).map(&work)).collect()
    }

    /// Every row of a table.
    pub fn rows<R: Row>(&self) -> Result<Vec<R>> {
        let parts = self.map_batches(R::TABLE, &R::TABLE.column_names(), |batch| R::from_batch(&batch))?;
        Ok(parts.into_iter().flatten().collect())
    }
}
