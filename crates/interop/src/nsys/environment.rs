//! nsys's tables of names and values, which hold the environment and other facts about a run.

use arrow_array::RecordBatch;
use gpuscope_model::tables::environment;
use gpuscope_model::{Trace, is_shareable_variable};

use super::coerce::text;
use crate::Result;
use crate::arrays::named_columns;
use crate::sqlite::SqlColumn;

pub(super) fn holds_variables(table: &str) -> bool {
    ["META_DATA_CAPTURE", "TARGET_INFO_SYSTEM_ENV"].iter().any(|name| name.eq_ignore_ascii_case(table))
}

/// The name of the machine that an export was recorded on.
pub fn host_of(trace: &dyn Trace) -> Result<Option<String>> {
    let table = super::passthrough::name("TARGET_INFO_SYSTEM_ENV");
    for part in 0..trace.part_count(&table) {
        let batch = trace.read_part(&table, part, &["name", "value"])?;
        let [names, values] =
            ["name", "value"].map(|name| batch.column_by_name(name).map_or(SqlColumn::Null, SqlColumn::new));
        if let Some(row) = (0..batch.num_rows()).find(|row| text(names.get(*row)).as_deref() == Some("Hostname")) {
            return Ok(text(values.get(row)).map(Into::into));
        }
    }
    Ok(None)
}

/// The name, in upper case, and the value of each row.
pub(super) fn names_and_values(batch: &RecordBatch) -> Vec<(String, String)> {
    let columns = named_columns(batch);
    let find = |wanted: &str| columns.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
    let [names, values] =
        ["name", "value"].map(|name| find(name).map_or(SqlColumn::Null, |(_, array)| SqlColumn::new(array)));
    let read = |cells: &SqlColumn, row| text(cells.get(row)).unwrap_or_default().into_owned();
    (0..batch.num_rows()).map(|row| (read(&names, row).to_ascii_uppercase(), read(&values, row))).collect()
}

/// The program's variables. nsys has a row `PROCESS_0:ENVIRONMENT_VARIABLE` for each, as `NAME="value"`.
pub(super) fn variables(batch: &RecordBatch) -> impl Iterator<Item = environment::Row> {
    let rows = names_and_values(batch).into_iter().filter(|(name, _)| name.ends_with("ENVIRONMENT_VARIABLE"));
    rows.filter_map(|(_, assignment)| {
        let (name, value) = assignment.split_once('=')?;
        let unquoted = value.strip_prefix('"').and_then(|value| value.strip_suffix('"')).unwrap_or(value);
        is_shareable_variable(name, unquoted).then(|| environment::Row { name: name.into(), value: unquoted.into() })
    })
}
