//! Prepares a trace for export.

use arrow_array::RecordBatch;
use arrow_schema::Field;
use gpuscope_model::tables::{loss, session};
use gpuscope_model::{Error, LossKind, MemoryTrace, Result, Trace};
use gpuscope_stats::{Progress, View, ViewFilter};

/// A trace in which damage to the file appears as rows of `loss`, which any format can hold. It counts the parts that
/// are read, for the progress bar.
pub(super) struct ExportedTrace<'a> {
    trace: &'a dyn Trace,
    added: MemoryTrace,
    progress: &'a Progress,
}

impl<'a> ExportedTrace<'a> {
    pub fn new(trace: &'a dyn Trace, progress: &'a Progress) -> Self {
        let integrity = trace.integrity();
        let counts = [
            (LossKind::UnclosedSource, u64::from(!integrity.closed)),
            (LossKind::DamagedFrames, integrity.damaged_frames),
            (LossKind::UnreadableBytes, integrity.unreadable_bytes),
        ];
        let row = |(kind, count): (LossKind, u64)| loss::Row {
            kind: kind.name().to_owned(),
            count: count.try_into().unwrap_or(i64::MAX),
            process: None,
        };
        let mut added = MemoryTrace::default();
        added.push_rows(&Vec::from_iter(counts.into_iter().filter(|(_, count)| *count > 0).map(row)));
        progress.plan(trace.tables().iter().map(|table| trace.part_count(table)).sum());
        Self { trace, added, progress }
    }

    /// Adds the end time of a recording that was cut short before it could write one. Open ranges end there.
    pub fn add_missing_end_time(&mut self) -> Result<()> {
        let last = self.trace.rows::<session::Row>()?.pop().unwrap_or_default();
        if last.duration.is_none() {
            let end = View::new(self.trace, ViewFilter::default()).end().map_err(Error::source_of)?;
            self.added.push_rows(&[session::Row { duration: Some(end), ..last }]);
        }
        Ok(())
    }
}

impl Trace for ExportedTrace<'_> {
    fn tables(&self) -> Vec<String> {
        let mut tables = self.trace.tables();
        tables.extend(self.added.tables().into_iter().filter(|table| self.trace.part_count(table) == 0));
        tables
    }

    fn columns(&self, table: &str) -> Result<Vec<Field>> {
        if self.added.part_count(table) > 0 { self.added.columns(table) } else { self.trace.columns(table) }
    }

    fn part_count(&self, table: &str) -> usize {
        self.trace.part_count(table) + self.added.part_count(table)
    }

    fn read_part(&self, table: &str, part: usize, columns: &[&str]) -> Result<RecordBatch> {
        if let Some(part) = part.checked_sub(self.trace.part_count(table)) {
            return self.added.read_part(table, part, columns);
        }
        if !columns.is_empty() {
            self.progress.advance();
        }
        self.trace.read_part(table, part, columns)
    }
}
