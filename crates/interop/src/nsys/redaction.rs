//! Removes secrets from the places where nsys keeps the environment, the arguments and the program's output.
//!
//! - `META_DATA_CAPTURE` has a row `PROCESS_0:ENVIRONMENT_VARIABLE` for each variable, as `NAME="value"`, and the rows
//!   `PROCESS_0:COMMAND`, `PROCESS_0:ARGUMENT_0` and so on.
//! - `TARGET_INFO_SYSTEM_ENV` has one row `DeviceEnvironment` for all variables, as `A=1;B=2`.
//! - `StringIds` has each process's variables as one string, with a zero byte between them.
//! - `ProcessStreams` and `ANALYSIS_FILE` refer to the strings that hold the program's output.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{BooleanArray, RecordBatch, StringArray};
use arrow_select::filter::filter_record_batch;
use gpuscope_model::tables::string;
use gpuscope_model::{Trace, is_shareable_variable, mask_arguments, mask_credentials};
use memchr::memmem;
use rusqlite::types::ValueRef;

use super::coerce::integer;
use super::environment::{holds_variables, names_and_values};
use super::passthrough;
use crate::Result;
use crate::arrays::{assemble, named_columns, select};
use crate::sqlite::{SqlColumn, SqlColumnBuilder};

const OUTPUT_TABLES: [&str; 2] = ["ProcessStreams", "ANALYSIS_FILE"];

/// Text with one of these may be a command line or an environment. Names of kernels and ranges seldom have one.
const COMMAND_MARKS: [&str; 3] = ["\0", " --", "://"];

/// Reads a part of any table, without the secrets that nsys may have put there.
pub fn read_redacted(trace: &dyn Trace, table: &str, part: usize, columns: &[&str]) -> Result<RecordBatch> {
    match passthrough::nsys_name(table) {
        Some(name) if holds_variables(name) => select(&redact_name_value_table(trace, table, part)?, columns),
        None if table != string::TABLE.name => Ok(trace.read_part(table, part, columns)?),
        _ => redact_texts(trace.read_part(table, part, columns)?),
    }
}

/// The ids of the strings that hold what the program printed.
pub fn captured_output(trace: &dyn Trace) -> Result<BTreeSet<i64>> {
    let mut ids = BTreeSet::new();
    for table in OUTPUT_TABLES.map(passthrough::name) {
        for part in 0..trace.part_count(&table) {
            let batch = trace.read_part(&table, part, &["contentId"])?;
            let cells = batch.column_by_name("contentId").map_or(SqlColumn::Null, SqlColumn::new);
            ids.extend((0..batch.num_rows()).filter_map(|row| integer(cells.get(row))));
        }
    }
    Ok(ids)
}

/// A whole part of a table of names and values, with only the shareable variables and with masked arguments.
fn redact_name_value_table(trace: &dyn Trace, table: &str, part: usize) -> Result<RecordBatch> {
    let fields = trace.columns(table)?;
    let read = |part| trace.read_part(table, part, &Vec::from_iter(fields.iter().map(|field| field.name().as_str())));
    let batch = read(part)?;
    let mut columns = named_columns(&batch);
    let Some(at) = columns.iter().position(|(name, _)| name.eq_ignore_ascii_case("value")) else { return Ok(batch) };
    let rows = names_and_values(&batch);
    // A flag can be in the part before its value.
    let earlier = part.checked_sub(1).map(read).transpose()?.as_ref().map(names_and_values).unwrap_or_default();
    let arguments = masked_arguments(earlier.iter().chain(&rows));

    let stored = SqlColumn::new(batch.column(at));
    let mut redacted = SqlColumnBuilder::default();
    let mut kept = Vec::new();
    for (row, (name, value)) in rows.iter().enumerate() {
        let is_environment = name.contains("ENVIRON") && value.contains('=');
        let shown = match arguments.get(&(name.as_str(), value.as_str())) {
            Some(masked) => Cow::from(masked),
            None if is_environment && name.ends_with("VARIABLE") => shareable([value.as_str()], "").into(),
            None if is_environment => shareable(value.split(';'), ";").into(),
            None => redact_text(value),
        };
        kept.push(!(is_environment && shown.is_empty()));
        redacted.push(if shown == *value { stored.get(row) } else { ValueRef::Text(shown.as_bytes()) });
    }
    columns[at].1 = redacted.finish();
    Ok(filter_record_batch(&assemble(columns, kept.len())?, &BooleanArray::from(kept))?)
}

/// The masked value of each row that holds a command or one of its arguments.
fn masked_arguments<'f>(rows: impl Iterator<Item = &'f (String, String)>) -> BTreeMap<(&'f str, &'f str), String> {
    let mut commands = BTreeMap::<&str, Vec<_>>::new();
    for (name, value) in rows {
        let (process, what) = name.rsplit_once(':').unwrap_or(("", name));
        let index = what.strip_prefix("ARGUMENT_").and_then(|index| index.parse::<u64>().ok());
        if index.is_some() || what == "COMMAND" {
            commands.entry(process).or_default().push((index, (name.as_str(), value.as_str())));
        }
    }
    let mut masked = BTreeMap::new();
    for mut words in commands.into_values() {
        words.sort_by_key(|(index, _)| *index);
        let values = mask_arguments(&Vec::from_iter(words.iter().map(|(_, (_, value))| value)));
        masked.extend(words.into_iter().map(|(_, fact)| fact).zip(values));
    }
    masked
}

fn redact_texts(batch: RecordBatch) -> Result<RecordBatch> {
    let mut columns = named_columns(&batch);
    for (_, array) in &mut columns {
        let may_hold_secrets = |texts: &&StringArray| {
            let mut marks = COMMAND_MARKS.iter().chain(&["="]);
            marks.any(|mark| memmem::find(texts.value_data(), mark.as_bytes()).is_some())
        };
        if let Some(texts) = array.as_string_opt::<i32>().filter(may_hold_secrets) {
            *array = Arc::new(StringArray::from_iter(texts.iter().map(|text| text.map(redact_text))));
        }
    }
    assemble(columns, batch.num_rows())
}

fn redact_text(text: &str) -> Cow<'_, str> {
    let first_name = text.split_once('=').map(|(name, _)| name).filter(|name| !name.contains([' ', '\0']));
    // An environment of one variable has no zero byte.
    let is_variable = |name: &str| name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
    if text.contains('\0') {
        let words = Vec::from_iter(text.split('\0'));
        if first_name.is_some() { shareable(words, "\0") } else { mask_arguments(&words).join("\0") }.into()
    } else if COMMAND_MARKS.iter().any(|mark| text.contains(mark))
        || first_name.is_some_and(|name| name.contains('_') && is_variable(name))
    {
        mask_credentials(text)
    } else {
        text.into()
    }
}

/// Joins the assignments that may be stored, and drops the others.
fn shareable<'a>(assignments: impl IntoIterator<Item = &'a str>, separator: &str) -> String {
    let is_shareable = |assignment: &&str| {
        assignment.split_once('=').is_some_and(|(name, value)| is_shareable_variable(name, value.trim_matches('"')))
    };
    Vec::from_iter(assignments.into_iter().filter(is_shareable)).join(separator)
}
