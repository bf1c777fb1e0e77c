//! Keeps secrets out of everything that is shown or exported, whichever tool or version wrote the file.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{BooleanArray, RecordBatch, StringArray};
use arrow_schema::Field;
use arrow_select::filter::filter_record_batch;
use gpuscope_interop::nsys;
use gpuscope_model::tables::{environment, notice, process, property, string};
use gpuscope_model::{Error, Integrity, Result, Trace, is_shareable_variable, mask_credentials};

/// The tables and columns that can hold a command line. A process can take its command line as its name.
const COMMAND_COLUMNS: [(&str, &str); 3] = [
    (property::TABLE.name, property::VALUE.name),
    (process::TABLE.name, process::NAME.name),
    (notice::TABLE.name, notice::TEXT.name),
];

const OUTPUT_LEFT_OUT: &str = "[The program's output is left out. gpuscope export --include-output keeps it.]";

/// A trace with its credentials masked, and with only the environment variables that are safe to share.
#[derive(Clone)]
pub(crate) struct RedactedTrace {
    trace: Arc<dyn Trace>,
    /// The ids of the strings that hold the program's output, if that is to be left out.
    left_out: BTreeSet<i64>,
}

impl RedactedTrace {
    pub fn new(trace: Arc<dyn Trace>) -> Self {
        Self { trace, left_out: BTreeSet::new() }
    }

    /// Also leaves out the program's output, which nsys captures, unless `includes_output` is set.
    pub fn for_export(self, includes_output: bool) -> Result<Self> {
        if includes_output { Ok(self) } else { Ok(Self { left_out: nsys::captured_output(&*self.trace)?, ..self }) }
    }

    fn read_variables(&self, part: usize) -> Result<RecordBatch> {
        let table = environment::TABLE;
        let columns = table.column_names();
        let batch = self.trace.batch(table, part, &columns)?;
        let (names, values) = (batch.text(environment::NAME), batch.text(environment::VALUE));
        let is_kept = |row| is_shareable_variable(names.get(row).unwrap_or(""), values.get(row).unwrap_or(""));
        let kept = BooleanArray::from(Vec::from_iter((0..batch.len()).map(is_kept)));
        filter_record_batch(&self.trace.read_part(table.name, part, &columns)?, &kept).map_err(Error::source_of)
    }

    fn leave_out_output(&self, strings: RecordBatch, part: usize) -> Result<RecordBatch> {
        let ids = self.trace.read_part(string::TABLE.name, part, &[string::ID.name])?;
        let Some(ids) = ids.columns().first().and_then(|ids| ids.as_primitive_opt::<UInt32Type>()) else {
            return Ok(strings);
        };
        map_texts(strings, string::VALUE.name, |row, text| {
            let is_output = !text.is_empty() && self.left_out.contains(&ids.value(row).into());
            if is_output { OUTPUT_LEFT_OUT } else { text }.to_owned()
        })
    }
}

/// Changes each text of a column, if the batch has it.
fn map_texts(batch: RecordBatch, column: &str, change: impl Fn(usize, &str) -> String) -> Result<RecordBatch> {
    let Ok(at) = batch.schema_ref().index_of(column) else { return Ok(batch) };
    let Some(texts) = batch.column(at).as_string_opt::<i32>() else { return Ok(batch) };
    let mut columns = batch.columns().to_vec();
    columns[at] =
        Arc::new(StringArray::from_iter(texts.iter().enumerate().map(|(row, text)| Some(change(row, text?)))));
    RecordBatch::try_new(batch.schema(), columns).map_err(Error::source_of)
}

impl Trace for RedactedTrace {
    fn tables(&self) -> Vec<String> {
        self.trace.tables()
    }

    fn columns(&self, table: &str) -> Result<Vec<Field>> {
        self.trace.columns(table)
    }

    fn part_count(&self, table: &str) -> usize {
        self.trace.part_count(table)
    }

    fn read_part(&self, table: &str, part: usize, columns: &[&str]) -> Result<RecordBatch> {
        if table == environment::TABLE.name {
            let batch = self.read_variables(part)?;
            let present = Vec::from_iter(columns.iter().filter_map(|name| batch.schema_ref().index_of(name).ok()));
            return batch.project(&present).map_err(Error::source_of);
        }
        let batch = nsys::read_redacted(&*self.trace, table, part, columns)?;
        if table == string::TABLE.name && !self.left_out.is_empty() {
            return self.leave_out_output(batch, part);
        }
        let Some((_, column)) = COMMAND_COLUMNS.iter().find(|(name, _)| *name == table) else { return Ok(batch) };
        // nsys lists every process of the machine, and a name of one word has no arguments to search.
        map_texts(batch, column, |_, text| {
            if text.contains([' ', '=', '@']) { mask_credentials(text) } else { text.into() }.into()
        })
    }

    fn times_in_part(&self, table: &str, part: usize) -> Option<std::ops::RangeInclusive<i64>> {
        self.trace.times_in_part(table, part)
    }

    fn launches_in_part(&self, table: &str, part: usize) -> Option<std::ops::RangeInclusive<u32>> {
        self.trace.launches_in_part(table, part)
    }

    fn integrity(&self) -> Integrity {
        self.trace.integrity()
    }
}
