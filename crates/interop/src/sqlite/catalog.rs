//! The tables of a database and their columns.

use arrow_schema::DataType;
use rusqlite::{Connection, Row};

use super::quoted;
use crate::Result;

/// SQLite's type affinity, which is the preferred type of a column. SQLite lets any column hold any value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Affinity {
    Integer,
    Real,
    Numeric,
    Text,
    Blob,
}

impl Affinity {
    /// The affinity of a declared type, by SQLite's own rules in their order.
    pub(crate) fn of(declared: &str) -> Self {
        let declared = declared.to_ascii_uppercase();
        let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        match () {
            () if has(&["INT"]) => Self::Integer,
            () if has(&["CHAR", "CLOB", "TEXT"]) => Self::Text,
            () if has(&["BLOB"]) || declared.is_empty() => Self::Blob,
            () if has(&["REAL", "FLOA", "DOUB"]) => Self::Real,
            () => Self::Numeric,
        }
    }

    pub(crate) fn of_type(data_type: &DataType) -> Self {
        match data_type {
            DataType::Float64 => Self::Real,
            DataType::Utf8 => Self::Text,
            DataType::Binary => Self::Blob,
            _ => Self::Integer,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Integer => "INTEGER",
            Self::Real => "REAL",
            Self::Numeric => "NUMERIC",
            Self::Text => "TEXT",
            Self::Blob => "BLOB",
        }
    }

    pub(crate) fn data_type(self) -> DataType {
        match self {
            Self::Integer => DataType::Int64,
            Self::Real | Self::Numeric => DataType::Float64,
            Self::Text => DataType::Utf8,
            Self::Blob => DataType::Binary,
        }
    }
}

/// The name and type of a column of a SQL table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnSchema {
    pub name: String,
    pub affinity: Affinity,
    /// The column's position in the primary key, from 1. It is 0 for a column outside the key.
    pub(crate) key: u32,
}

/// The name and columns of a SQL table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableSchema {
    pub name: String,
    pub columns: Vec<ColumnSchema>,
}

impl TableSchema {
    pub(crate) fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|known| known.name.eq_ignore_ascii_case(column))
    }

    /// The columns of the primary key, in its order.
    pub(crate) fn key(&self) -> Vec<&str> {
        let mut key: Vec<_> = self.columns.iter().filter(|column| column.key > 0).collect();
        key.sort_by_key(|column| column.key);
        key.into_iter().map(|column| column.name.as_str()).collect()
    }

    /// The columns and their types, as between the brackets of `CREATE TABLE`.
    pub fn column_definitions(&self) -> String {
        let definition = |column: &ColumnSchema| format!("{} {}", quoted(&column.name), column.affinity.name());
        self.columns.iter().map(definition).collect::<Vec<_>>().join(", ")
    }
}

/// A table, and how it is stored in its file.
#[derive(Debug)]
pub(super) struct StoredTable {
    pub schema: TableSchema,
    pub root_page: u32,
    /// The column whose values are the rowids, and are not in the records.
    pub rowid_column: Option<usize>,
    /// Whether the records hold every value in the columns' order, with no `WITHOUT ROWID`, defaults or generated
    /// columns.
    pub plain: bool,
}

/// Lists the ordinary tables. Views, and the virtual tables that `nsys stats` leaves as indexes, hold no data of their
/// own.
pub(super) fn stored_tables(connection: &Connection) -> Result<Vec<StoredTable>> {
    let mut tables = connection.prepare(
        "SELECT list.name, stored.rootpage, list.wr
         FROM sqlite_schema AS stored JOIN pragma_table_list AS list ON list.name = stored.name
         WHERE stored.type = 'table' AND list.schema = 'main' AND list.type = 'table'
           AND list.name NOT LIKE 'sqlite\\_%' ESCAPE '\\'
         ORDER BY stored.rowid",
    )?;
    let mut columns =
        connection.prepare("SELECT name, type, pk, dflt_value IS NOT NULL OR hidden FROM pragma_table_xinfo(?1)")?;
    let mut key_index = connection.prepare("SELECT 1 FROM pragma_index_list(?1) WHERE origin = 'pk'")?;
    let listed = tables.query_map([], |row| Ok((text(row, 0)?, row.get(1)?, row.get::<_, bool>(2)?)))?;
    listed
        .map(|listed| {
            let (name, root_page, without_rowid) = listed?;
            let described = columns.query_map([&name], |row| {
                let affinity = Affinity::of(&text(row, 1)?);
                Ok((ColumnSchema { name: text(row, 0)?, affinity, key: row.get(2)? }, row.get::<_, bool>(3)?))
            })?;
            let (columns, computed): (Vec<_>, Vec<_>) = described.collect::<rusqlite::Result<_>>()?;
            // Every primary key has an index, except the one that is the rowid.
            let key_is_rowid = !key_index.exists([&name])?;
            let rowid_column = columns.iter().position(|column| column.key > 0 && key_is_rowid);
            let plain = !without_rowid && !computed.contains(&true);
            Ok(StoredTable { schema: TableSchema { name, columns }, root_page, rowid_column, plain })
        })
        .collect()
}

fn text(row: &Row, column: usize) -> rusqlite::Result<String> {
    Ok(String::from_utf8_lossy(row.get_ref(column)?.as_bytes().unwrap_or_default()).into_owned())
}
