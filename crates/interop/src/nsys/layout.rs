//! Which of nsys's tables a trace has.
//!
//! A trace that came from an export has that export's tables and columns. Any other has those of the mapping.

use std::str::FromStr;

use gpuscope_model::Trace;
use gpuscope_model::tables::loss;
use regex_lite::{Regex, RegexBuilder};
use rustc_hash::FxHashSet;

use super::mapping::{ColumnMap, Counting, DURATION, Filler, Meaning, TableMap};
use super::sheet::{Origin, Sheet};
use super::{carried, fixed, schema};
use crate::Result;
use crate::sqlite::{Affinity, ColumnSchema, TableSchema};

/// Which tables an export writes.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Also the tables that have no rows.
    pub empty_tables: bool,
    /// Only the tables whose names match one of these; all if there are none.
    pub patterns: Vec<TablePattern>,
}

impl Selection {
    pub(crate) fn takes(&self, sheet: &Sheet, trace: &dyn Trace) -> Result<bool> {
        let is_named = self.patterns.is_empty() || self.patterns.iter().any(|p| p.0.is_match(&sheet.schema.name));
        Ok(is_named && (self.empty_tables || sheet.always || sheet.has_rows(trace)?))
    }
}

/// A regular expression that is searched for in a table's name, in any case.
#[derive(Clone, Debug)]
pub struct TablePattern(Regex);

impl FromStr for TablePattern {
    type Err = regex_lite::Error;

    fn from_str(pattern: &str) -> std::result::Result<Self, Self::Err> {
        RegexBuilder::new(pattern).case_insensitive(true).build().map(Self)
    }
}

/// Every table that a trace can give, with or without rows.
pub fn sheets(trace: &dyn Trace) -> Result<Vec<Sheet>> {
    let catalog = carried::read_catalog(trace)?;
    let mut origins: Vec<Origin> = catalog.iter().map(|table| Origin::Carried(carried::name(&table.name))).collect();
    let mut added = Vec::new();
    for map in schema::tables() {
        match map.find_in(catalog.iter()) {
            Some(_) if map.counting == Counting::LastOnly => {}
            Some(at) => origins[at] = Origin::Model { map, columns: map.describe(&catalog[at]) },
            None => added.push(standard_sheet(map, catalog.is_empty())),
        }
    }
    let from_export = !catalog.is_empty();
    let listed = catalog.into_iter().zip(origins).map(|(schema, origin)| Sheet { schema, origin, always: true });

    let mut sheets: Vec<Sheet> = listed.collect();
    sheets.extend(unlisted_sheets(trace, &sheets)?);
    sheets.extend(fixed::enumerations());
    sheets.extend((!from_export).then(fixed::export_facts));
    sheets.extend(added);
    let mut names = FxHashSet::default();
    sheets.retain(|sheet| names.insert(sheet.schema.name.to_ascii_uppercase()));
    // Reading the other tables can add to what is known to be lost.
    sheets.sort_by_key(|sheet| matches!(sheet.origin, Origin::Model { map, .. } if map.model.name == loss::TABLE.name));
    Ok(sheets)
}

fn standard_sheet(map: &'static TableMap, own_layout: bool) -> Sheet {
    let column = |column: &ColumnMap| {
        let like = |name| map.model.column(name).map_or(Affinity::Integer, |c| Affinity::of_type(&c.kind.data_type()));
        let affinity = match column.meaning {
            Meaning::Same(name) | Meaning::Extra(Filler::CopyOf(name)) => like(name),
            Meaning::End => like(DURATION),
            Meaning::Extra(Filler::NullText | Filler::DateOf(_)) => Affinity::Text,
            _ => Affinity::Integer,
        };
        ColumnSchema { name: column.name.to_owned(), affinity, key: column.key.into() }
    };
    let schema = TableSchema { name: map.name.clone(), columns: map.columns.iter().map(column).collect() };
    let origin = match map.counting {
        Counting::LastOnly if !own_layout => Origin::Carried(carried::name(&map.name)),
        _ => Origin::Model { map, columns: map.columns.iter().copied().map(Some).collect() },
    };
    Sheet { schema, origin, always: map.always && own_layout }
}

/// The tables that are neither the model's nor listed: a newer gpuscope's, or carried ones whose list was damaged.
fn unlisted_sheets(trace: &dyn Trace, listed: &[Sheet]) -> Result<Vec<Sheet>> {
    let listed: FxHashSet<String> = listed.iter().map(|sheet| carried::name(&sheet.schema.name)).collect();
    let is_known = |table: &String| {
        table == carried::CATALOG || listed.contains(table) || gpuscope_model::tables::find(table).is_some()
    };
    let sheet = |table: String| {
        let column = |field: &arrow_schema::Field| ColumnSchema {
            name: field.name().clone(),
            affinity: Affinity::of_type(field.data_type()),
            key: 0,
        };
        let name = carried::nsys_name(&table).map_or_else(|| schema::own_name(&table), str::to_owned);
        let schema = TableSchema { name, columns: trace.columns(&table)?.iter().map(column).collect() };
        Ok(Sheet { schema, origin: Origin::Carried(table), always: true })
    };
    trace.tables().into_iter().filter(|table| !is_known(table)).map(sheet).collect()
}
