//! The places where nsys keeps the environment.
//!
//! `META_DATA_CAPTURE` has a row `PROCESS_0:ENVIRONMENT_VARIABLE` for each variable, as `NAME="value"`.
//! `TARGET_INFO_SYSTEM_ENV` has one row `DeviceEnvironment` for all, as `A=1;B=2`.
//! `StringIds` has each process's as one string, with a zero byte between the variables.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{BooleanArray, RecordBatch, StringArray};
use arrow_select::filter::filter_record_batch;
use gpuscope_model::tables::{environment, string};
use gpuscope_model::{Trace, is_shareable_variable};
use rusqlite::types::ValueRef;

use super::typed::text;
use crate::Result;
use crate::arrays::{assemble, named_columns};
use crate::sqlite::{Cells, CellsBuilder};

pub(super) fn may_be_in(table: &str) -> bool {
    ["META_DATA_CAPTURE", "TARGET_INFO_SYSTEM_ENV"].iter().any(|name| name.eq_ignore_ascii_case(table))
}

/// The name of the machine that an export was recorded on.
pub fn host_of(trace: &dyn Trace) -> Result<Option<String>> {
    let table = super::carried::name("TARGET_INFO_SYSTEM_ENV");
    for part in 0..trace.part_count(&table) {
        let batch = trace.read_part(&table, part, &["name", "value"])?;
        let [names, values] = ["name", "value"].map(|name| batch.column_by_name(name).map_or(Cells::Null, Cells::new));
        if let Some(row) = (0..batch.num_rows()).find(|row| text(names.get(*row)).as_deref() == Some("Hostname")) {
            return Ok(text(values.get(row)).map(Into::into));
        }
    }
    Ok(None)
}

/// Leaves only the shareable variables in a table of names and values, and adds those to `shareable`.
pub(super) fn redact(batch: &RecordBatch, shareable: &mut Vec<environment::Row>) -> Result<RecordBatch> {
    let mut columns = named_columns(batch);
    let find = |wanted: &str| columns.iter().position(|(name, _)| name.eq_ignore_ascii_case(wanted));
    let (Some(name_at), Some(value_at)) = (find("name"), find("value")) else { return Ok(batch.clone()) };
    let (names, values) = (Cells::new(&columns[name_at].1), Cells::new(&columns[value_at].1));

    let (mut redacted, mut kept) = (CellsBuilder::default(), Vec::new());
    for row in 0..batch.num_rows() {
        let name = text(names.get(row)).unwrap_or_default().to_ascii_uppercase();
        let value = text(values.get(row)).unwrap_or_default();
        if !(name.contains("ENVIRON") && value.contains('=')) {
            redacted.push(values.get(row));
            kept.push(true);
            continue;
        }
        let is_one = name.ends_with("VARIABLE");
        let allowed = allowed(value.split(|c| c == ';' && !is_one));
        redacted.push(ValueRef::Text(join(&allowed, ";").as_bytes()));
        kept.push(!allowed.is_empty());
        if is_one {
            shareable.extend(allowed.into_iter().map(variable));
        }
    }
    columns[value_at].1 = redacted.finish();
    Ok(filter_record_batch(&assemble(columns, kept.len())?, &BooleanArray::from(kept))?)
}

/// Leaves only the shareable variables in those strings that hold an environment.
pub(super) fn redact_strings(batch: RecordBatch) -> Result<RecordBatch> {
    let Ok(at) = batch.schema_ref().index_of(string::VALUE.name) else { return Ok(batch) };
    let strings = batch.column(at).as_string::<i32>();
    if !strings.value_data().contains(&0) {
        return Ok(batch);
    }
    let redacted = strings.iter().map(|text| {
        let text = text?;
        let is_environment = text.split_once('\0').is_some_and(|(first, _)| is_assignment(first));
        Some(if is_environment { join(&allowed(text.split('\0')), "\0") } else { text.to_owned() })
    });
    let mut columns = named_columns(&batch);
    columns[at].1 = Arc::new(redacted.collect::<StringArray>());
    assemble(columns, batch.num_rows())
}

fn is_assignment(text: &str) -> bool {
    text.split_once('=').is_some_and(|(name, _)| !name.contains(char::is_whitespace))
}

fn allowed<'a>(assignments: impl Iterator<Item = &'a str>) -> Vec<(&'a str, &'a str)> {
    assignments
        .filter_map(|text| text.split_once('='))
        .filter(|(name, value)| is_shareable_variable(name, value.trim_matches('"')))
        .collect()
}

fn join(variables: &[(&str, &str)], separator: &str) -> String {
    variables.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(separator)
}

fn variable((name, value): (&str, &str)) -> environment::Row {
    let unquoted = value.strip_prefix('"').and_then(|value| value.strip_suffix('"')).unwrap_or(value);
    environment::Row { name: name.to_owned(), value: unquoted.to_owned() }
}
