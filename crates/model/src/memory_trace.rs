//! A trace held in memory.

use std::collections::BTreeMap;

use arrow_array::RecordBatch;
use arrow_schema::Field;

use crate::{Error, Result, Row, Trace};

/// A trace whose tables are Arrow batches in memory. Importers and tests fill it.
#[derive(Debug, Default)]
pub struct MemoryTrace {
    tables: BTreeMap<String, Vec<RecordBatch>>,
}

impl MemoryTrace {
    /// Appends one part to a table.
    pub fn push(&mut self, table: &str, part: RecordBatch) {
        if part.num_rows() > 0 {
            self.tables.entry(table.to_owned()).or_default().push(part);
        }
    }

    pub fn push_rows<R: Row>(&mut self, rows: &[R]) {
        self.push(R::TABLE.name, R::to_record_batch(rows));
    }
}

impl Trace for MemoryTrace {
    fn tables(&self) -> Vec<String> {
        self.tables.keys().cloned().collect()
    }

    fn columns(&self, table: &str) -> Result<Vec<Field>> {
        let mut fields: Vec<Field> = Vec::new();
        for field in self.tables.get(table).into_iter().flatten().flat_map(|part| part.schema_ref().fields().iter()) {
            if fields.iter().all(|known| known.name() != field.name()) {
                fields.push(field.as_ref().clone());
            }
        }
        Ok(fields)
    }

    fn part_count(&self, table: &str) -> usize {
        self.tables.get(table).map_or(0, Vec::len)
    }

    fn read_part(&self, table: &str, part: usize, columns: &[&str]) -> Result<RecordBatch> {
        let part = &self.tables[table][part];
        let present: Vec<usize> = columns.iter().filter_map(|name| part.schema_ref().index_of(name).ok()).collect();
        part.project(&present).map_err(Error::source_of)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tables::nvtx;

    #[test]
    fn rows_come_back_with_their_nulls() {
        let open = nvtx::Row { start: 5, text: Some("open".into()), ..Default::default() };
        let closed = nvtx::Row { start: 7, duration: Some(2), ..Default::default() };
        let mut trace = MemoryTrace::default();
        trace.push_rows(&[open.clone(), closed.clone()]);
        assert_eq!((&trace as &dyn Trace).rows::<nvtx::Row>().unwrap(), [open, closed]);
    }

    #[test]
    fn a_missing_column_reads_as_null() {
        let whole = nvtx::Row::to_record_batch(&[nvtx::Row { start: 5, duration: Some(1), ..Default::default() }]);
        let mut trace = MemoryTrace::default();
        trace.push(nvtx::TABLE.name, whole.project(&[0]).unwrap());
        let batch = (&trace as &dyn Trace).batch(nvtx::TABLE, 0, &["start", "duration", "text"]).unwrap();
        assert_eq!(batch.column(nvtx::START).get(0), Some(5));
        assert_eq!(batch.column(nvtx::DURATION).get(0), None);
        assert_eq!(batch.text(nvtx::TEXT).get(0), None);
    }
}
