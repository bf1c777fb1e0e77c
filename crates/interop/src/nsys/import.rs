//! An export as a [`Trace`]. The large tables are not read until they are asked for.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use arrow_array::RecordBatch;
use arrow_schema::Field;
use gpuscope_model::tables::{environment as variables, loss};
use gpuscope_model::{LossKind, Row, Trace};

use super::import_columns::{ImportedColumn, mapped_columns, passthrough_column};
use super::mapping::KeptRows;
use super::{environment, passthrough, schema};
use crate::arrays::{assemble, named_columns, select};
use crate::sqlite::{ColumnBatch, SqliteFile, TableSchema};
use crate::{Error, Result};

/// Where some of the rows of one table of the trace come from.
#[derive(Debug)]
enum RowSource {
    Stored {
        table: usize,
        columns: Vec<ImportedColumn>,
    },
    Computed(RecordBatch),
    /// A row of `loss` that counts the values read so far that did not fit their columns.
    UnreadableValues,
}

/// The index of a SQLite table, of one of its parts, and of a column.
type ColumnChunk = (usize, usize, Option<usize>);

/// An nsys SQLite export, with all its secrets. [`read_redacted`](super::read_redacted) removes them.
#[derive(Debug)]
pub struct SqliteExport {
    database: SqliteFile,
    tables: BTreeMap<String, Vec<RowSource>>,
    /// The number of values that did not fit, for each column of each part, so that reading a value twice counts it
    /// once.
    unreadable_values: Mutex<BTreeMap<ColumnChunk, usize>>,
}

impl SqliteExport {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with_scratch(path, tempfile::tempdir)
    }

    /// Like [`open`](Self::open), but any temporary copy goes into a folder from `new_folder`, which must remove itself
    /// when it is dropped. So a caller that handles signals can remove the copy too.
    pub fn open_with_scratch<F: AsRef<Path>>(path: &Path, new_folder: impl Fn() -> io::Result<F>) -> Result<Self> {
        let database = SqliteFile::open(path, new_folder)?;
        let mut export = Self { database, tables: BTreeMap::new(), unreadable_values: Mutex::default() };
        let stored: Vec<TableSchema> = export.database.tables().cloned().collect();
        let found: Vec<_> =
            schema::tables().iter().filter_map(|map| Some((map, map.find_in(stored.iter())?))).collect();
        if found.is_empty() {
            return Err(Error::NotAnExport);
        }
        log::debug!("{}: {} of {} tables are mapped to the model", path.display(), found.len(), stored.len());
        let mut unmapped = vec![true; stored.len()];
        for (map, table) in found {
            let columns = mapped_columns(map, &stored[table]);
            if map.kept_rows == KeptRows::LastOnly {
                export.add_to_summary(map.model.name, table, &columns)?;
            } else {
                export.add(map.model.name, RowSource::Stored { table, columns });
                unmapped[table] = false;
            }
        }
        let mut shareable = Vec::new();
        for (table, schema) in stored.iter().enumerate().filter(|(table, _)| unmapped[*table]) {
            export.pass_through(table, schema, &mut shareable)?;
        }
        if !export.tables.contains_key(variables::TABLE.name) {
            export.add(variables::TABLE.name, RowSource::Computed(Row::to_record_batch(&shareable)));
        }
        export.add(passthrough::CATALOG, RowSource::Computed(passthrough::catalog(&stored)?));
        export.add(loss::TABLE.name, RowSource::UnreadableValues);
        Ok(export)
    }

    fn add(&mut self, name: &str, source: RowSource) {
        if self.parts_of(&source) > 0 {
            self.tables.entry(name.to_owned()).or_default().push(source);
        }
    }

    /// Passes a whole table through, and adds the environment variables in it that are safe to share to `shareable`.
    fn pass_through(&mut self, table: usize, schema: &TableSchema, shareable: &mut Vec<variables::Row>) -> Result<()> {
        let name = passthrough::name(&schema.name);
        let columns = schema.columns.iter().enumerate();
        let columns: Vec<_> = columns.map(|(at, column)| passthrough_column(schema, at, column.name.clone())).collect();
        if environment::holds_variables(&schema.name) {
            for part in 0..self.database.part_count(table) {
                shareable.extend(environment::variables(&self.read(table, part, columns.iter().collect())?));
            }
        }
        self.add(&name, RowSource::Stored { table, columns });
        Ok(())
    }

    /// Adds the model's columns of a table's last row to a table of one row.
    fn add_to_summary(&mut self, name: &str, table: usize, columns: &[ImportedColumn]) -> Result<()> {
        let Some(part) = self.database.part_count(table).checked_sub(1) else { return Ok(()) };
        let batch = self.read(table, part, columns.iter().filter(|column| !column.is_passthrough()).collect())?;
        let Some(last) = batch.num_rows().checked_sub(1).map(|row| batch.slice(row, 1)) else { return Ok(()) };
        let mut summary = named_columns(&last);
        if let Some([RowSource::Computed(earlier)]) = self.tables.remove(name).as_deref() {
            summary.extend(named_columns(earlier));
        }
        self.add(name, RowSource::Computed(assemble(summary, 1)?));
        Ok(())
    }

    fn sources(&self, table: &str) -> &[RowSource] {
        self.tables.get(table).map_or(&[], Vec::as_slice)
    }

    fn parts_of(&self, source: &RowSource) -> usize {
        match source {
            RowSource::Stored { table, .. } => self.database.part_count(*table),
            RowSource::Computed(batch) => batch.num_rows().min(1),
            RowSource::UnreadableValues => 1,
        }
    }

    fn read(&self, table: usize, part: usize, columns: Vec<&ImportedColumn>) -> Result<RecordBatch> {
        let mut positions: Vec<usize> = columns.iter().flat_map(|column| column.inputs.iter().copied()).collect();
        positions.sort_unstable();
        positions.dedup();
        let ColumnBatch { len, columns: arrays } = self.database.read(table, part, &positions)?;
        let made = columns.iter().map(|column| {
            let inputs: Vec<_> =
                column.inputs.iter().map(|at| &arrays[positions.partition_point(|p| p < at)]).collect();
            let array = column.make(&inputs, len);
            if let count @ 1.. = column.unreadable_values(&inputs, &array) {
                let chunk = (table, part, column.inputs.last().copied());
                self.unreadable_values.lock().unwrap_or_else(PoisonError::into_inner).insert(chunk, count);
            }
            (column.field.name().clone(), array)
        });
        assemble(made.collect(), len)
    }

    fn unreadable_value_rows(&self) -> RecordBatch {
        let count =
            self.unreadable_values.lock().unwrap_or_else(PoisonError::into_inner).values().sum::<usize>() as i64;
        let row = loss::Row { kind: LossKind::UnreadableValues.name().to_owned(), count, process: None };
        Row::to_record_batch((count > 0).then_some(row).as_slice())
    }
}

impl Trace for SqliteExport {
    fn tables(&self) -> Vec<String> {
        self.tables.keys().cloned().collect()
    }

    fn columns(&self, table: &str) -> gpuscope_model::Result<Vec<Field>> {
        let fields_of = |batch: &RecordBatch| batch.schema_ref().fields().iter().map(|f| f.as_ref().clone()).collect();
        let all = self.sources(table).iter().flat_map(|source| -> Vec<Field> {
            match source {
                RowSource::Stored { columns, .. } => columns.iter().map(|column| column.field.clone()).collect(),
                RowSource::Computed(batch) => fields_of(batch),
                RowSource::UnreadableValues => fields_of(&self.unreadable_value_rows()),
            }
        });
        let mut seen = std::collections::HashSet::new();
        Ok(all.filter(|field| seen.insert(field.name().clone())).collect())
    }

    fn part_count(&self, table: &str) -> usize {
        self.sources(table).iter().map(|source| self.parts_of(source)).sum()
    }

    fn read_part(&self, table: &str, part: usize, wanted: &[&str]) -> gpuscope_model::Result<RecordBatch> {
        let mut parts =
            self.sources(table).iter().flat_map(|source| (0..self.parts_of(source)).map(move |at| (source, at)));
        Ok(match parts.nth(part).expect("the part is below the table's count") {
            (RowSource::Stored { table: stored, columns }, part) => {
                let asked_for = columns.iter().filter(|column| wanted.contains(&column.field.name().as_str()));
                self.read(*stored, part, asked_for.collect())
            }
            (RowSource::Computed(batch), _) => select(batch, wanted),
            (RowSource::UnreadableValues, _) => select(&self.unreadable_value_rows(), wanted),
        }?)
    }
}
