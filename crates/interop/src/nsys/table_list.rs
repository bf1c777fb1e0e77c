//! Lists the tables that a trace has under nsys's names.
//!
//! A trace that came from an export has that export's tables and columns. Any other has those of the mapping.

use std::str::FromStr;

use gpuscope_model::Trace;
use gpuscope_model::tables::loss;
use regex_lite::{Regex, RegexBuilder};
use rustc_hash::FxHashSet;

use super::mapping::{ColumnMap, ColumnMeaning, DURATION, FillValue, KeptRows, TableMap};
use super::table::{NsysTable, TableOrigin};
use super::{passthrough, schema, static_tables};
use crate::Result;
use crate::sqlite::{Affinity, ColumnSchema, TableSchema};

/// Which tables an export writes.
#[derive(Clone, Debug, Default)]
pub struct TableSelection {
    /// Whether tables without rows are written too.
    pub empty_tables: bool,
    /// If there are any patterns, only the tables whose names match one are written.
    pub patterns: Vec<TablePattern>,
}

impl TableSelection {
    pub(crate) fn includes(&self, nsys_table: &NsysTable, trace: &dyn Trace) -> Result<bool> {
        let is_named = self.patterns.is_empty() || self.patterns.iter().any(|p| p.0.is_match(&nsys_table.schema.name));
        Ok(is_named && (self.empty_tables || nsys_table.exists_if_empty || nsys_table.has_rows(trace)?))
    }
}

/// A regular expression that is searched for in a table's name, ignoring case.
#[derive(Clone, Debug)]
pub struct TablePattern(Regex);

impl FromStr for TablePattern {
    type Err = regex_lite::Error;

    fn from_str(pattern: &str) -> std::result::Result<Self, Self::Err> {
        RegexBuilder::new(pattern).case_insensitive(true).build().map(Self)
    }
}

/// Every table that a trace can give, with or without rows.
pub fn nsys_tables(trace: &dyn Trace) -> Result<Vec<NsysTable>> {
    let catalog = passthrough::read_catalog(trace)?;
    let mut origins: Vec<TableOrigin> =
        catalog.iter().map(|table| TableOrigin::Passthrough(passthrough::name(&table.name))).collect();
    let mut added = Vec::new();
    for map in schema::tables() {
        match map.find_in(catalog.iter()) {
            Some(_) if map.kept_rows == KeptRows::LastOnly => {}
            Some(at) => origins[at] = TableOrigin::Model { map, columns: map.describe(&catalog[at]) },
            None => added.push(standard_table(map, catalog.is_empty())),
        }
    }
    let from_export = !catalog.is_empty();
    let listed =
        catalog.into_iter().zip(origins).map(|(schema, origin)| NsysTable { schema, origin, exists_if_empty: true });

    let mut nsys_tables: Vec<NsysTable> = listed.collect();
    nsys_tables.extend(unlisted_tables(trace, &nsys_tables)?);
    nsys_tables.extend(static_tables::enumerations());
    nsys_tables.extend((!from_export).then(static_tables::export_metadata));
    nsys_tables.extend(added);
    let mut names = FxHashSet::default();
    nsys_tables.retain(|nsys_table| names.insert(nsys_table.schema.name.to_ascii_uppercase()));
    // Reading the other tables can add to what is known to be lost.
    nsys_tables.sort_by_key(
        |nsys_table| matches!(nsys_table.origin, TableOrigin::Model { map, .. } if map.model.name == loss::TABLE.name),
    );
    Ok(nsys_tables)
}

fn standard_table(map: &'static TableMap, own_layout: bool) -> NsysTable {
    let column = |column: &ColumnMap| {
        let like = |name| map.model.column(name).map_or(Affinity::Integer, |c| Affinity::of_type(&c.kind.data_type()));
        let affinity = match column.meaning {
            ColumnMeaning::Same(name) | ColumnMeaning::Extra(FillValue::CopyOf(name)) => like(name),
            ColumnMeaning::End => like(DURATION),
            ColumnMeaning::Extra(FillValue::NullText | FillValue::DateOf(_)) => Affinity::Text,
            _ => Affinity::Integer,
        };
        ColumnSchema { name: column.name.to_owned(), affinity, key: column.key.into() }
    };
    let schema = TableSchema { name: map.name.clone(), columns: map.columns.iter().map(column).collect() };
    let origin = match map.kept_rows {
        KeptRows::LastOnly if !own_layout => TableOrigin::Passthrough(passthrough::name(&map.name)),
        _ => TableOrigin::Model { map, columns: map.columns.iter().copied().map(Some).collect() },
    };
    NsysTable { schema, origin, exists_if_empty: map.exists_if_empty && own_layout }
}

/// The tables that are neither in the model nor in the catalog: those of a newer gpuscope, or passed-through ones whose
/// catalog was damaged.
fn unlisted_tables(trace: &dyn Trace, listed: &[NsysTable]) -> Result<Vec<NsysTable>> {
    let listed: FxHashSet<String> =
        listed.iter().map(|nsys_table| passthrough::name(&nsys_table.schema.name)).collect();
    let is_known = |table: &String| {
        table == passthrough::CATALOG || listed.contains(table) || gpuscope_model::tables::find(table).is_some()
    };
    let nsys_table = |table: String| {
        let column = |field: &arrow_schema::Field| ColumnSchema {
            name: field.name().clone(),
            affinity: Affinity::of_type(field.data_type()),
            key: 0,
        };
        let name = passthrough::nsys_name(&table).map_or_else(|| schema::own_name(&table), str::to_owned);
        let schema = TableSchema { name, columns: trace.columns(&table)?.iter().map(column).collect() };
        Ok(NsysTable { schema, origin: TableOrigin::Passthrough(table), exists_if_empty: true })
    };
    trace.tables().into_iter().filter(|table| !is_known(table)).map(nsys_table).collect()
}
