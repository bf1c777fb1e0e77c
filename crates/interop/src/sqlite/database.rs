//! Reads the tables of a SQLite file, which is never written to or locked.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use arrow_array::ArrayRef;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

use super::catalog::{StoredTable, TableSchema, stored_tables};
use super::pages::PageReader;
use super::record::RecordReader;
use super::{SqliteWriter, quoted};
use crate::{Error, Result};

const PART_ROWS: usize = 65_536;
const MAX_PART_BYTES: usize = 8 << 20;
/// Defaults and generated columns can stand for any amount of data, so a copy may only be this many times as large as
/// its file, or [`MIN_COPY_BYTES`].
const MAX_COPY_RATIO: usize = 16;
const MIN_COPY_BYTES: usize = 64 << 20;

/// Some columns of one part of a table.
#[derive(Clone, Debug)]
pub struct ColumnBatch {
    pub len: usize,
    pub columns: Vec<ArrayRef>,
}

/// A table, with its leaf pages and their division into parts.
#[derive(Debug)]
struct PagedTable {
    stored: StoredTable,
    leaves: Vec<u32>,
    rows_on_a_leaf: usize,
    leaves_in_a_part: usize,
}

/// An open SQLite file whose tables can be read part by part, in parallel.
#[derive(Debug)]
pub(crate) struct SqliteFile {
    pages: PageReader,
    tables: Vec<PagedTable>,
}

impl SqliteFile {
    /// Opens a file. One whose pages cannot be read directly is copied into a folder from `new_folder`, which must
    /// remove itself when it is dropped. The copy stays open, and so outlives the folder.
    pub fn open<F: AsRef<Path>>(path: &Path, new_folder: impl Fn() -> io::Result<F>) -> Result<Self> {
        let new_folder = || new_folder().map_err(copy_failed);
        let mut scratch = None;
        let mut path = path.canonicalize()?;
        if has_pending_changes(&path) {
            log::debug!("{} has a journal or write-ahead log, so a recovered copy is read", path.display());
            path = recovered_copy(&path, F::as_ref(scratch.insert(new_folder()?)))?;
        }
        let mut pages = PageReader::new(File::open(&path)?)?;
        let connection = connect(&path)?;
        let mut tables = stored_tables(&connection)?;
        let encoding: String = connection.query_one("PRAGMA encoding", [], |row| row.get(0))?;
        if encoding != "UTF-8" || tables.iter().any(|table| !table.plain) {
            log::debug!("{} is UTF-16 or has tables that are not stored plainly, so a copy is read", path.display());
            let folder = new_folder()?;
            path = plain_copy(&connection, &tables, pages.count() * pages.size(), folder.as_ref())?;
            (pages, tables) = (PageReader::new(File::open(&path)?)?, stored_tables(&connect(&path)?)?);
        }

        let mut claimed = vec![false; pages.count() + 1];
        let tables = tables.into_iter().map(|stored| {
            let (mut leaves, rows_on_a_leaf) = pages.leaves(stored.root_page, &mut claimed)?;
            if leaves.len() == 1 && rows_on_a_leaf == 0 {
                leaves.clear();
            }
            let leaves_in_a_part = (PART_ROWS / rows_on_a_leaf.max(1)).min(MAX_PART_BYTES / pages.size());
            Ok(PagedTable { stored, leaves, rows_on_a_leaf, leaves_in_a_part })
        });
        Ok(Self { tables: tables.collect::<Result<_>>()?, pages })
    }

    /// The tables, in the order of their indices.
    pub fn tables(&self) -> impl Iterator<Item = &TableSchema> {
        self.tables.iter().map(|table| &table.stored.schema)
    }

    pub fn part_count(&self, table: usize) -> usize {
        self.tables[table].leaves.len().div_ceil(self.tables[table].leaves_in_a_part)
    }

    /// Reads the columns at `positions`.
    pub fn read(&self, table: usize, part: usize, positions: &[usize]) -> Result<ColumnBatch> {
        let table = &self.tables[table];
        let leaves = table.leaves.chunks(table.leaves_in_a_part).nth(part).unwrap_or_default();
        let mut reader = RecordReader::new(&table.stored, positions, leaves.len() * table.rows_on_a_leaf * 9 / 8);
        let len = self.pages.scan(leaves, &mut reader)?;
        Ok(ColumnBatch { len, columns: reader.finish() })
    }
}

/// Opens a file as immutable, so that SQLite takes no lock and makes no file beside it.
fn connect(path: &Path) -> Result<Connection> {
    let escaped: String = path.as_os_str().as_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    Ok(connection)
}

const LOGS: [&str; 2] = ["-wal", "-journal"];

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn has_pending_changes(path: &Path) -> bool {
    LOGS.iter().any(|log| fs::metadata(with_suffix(path, log)).is_ok_and(|log| log.is_file() && log.len() > 0))
}

/// Blames a failed write on the temporary folder, so that it is not taken for a fault of the input.
fn copy_failed(error: impl Into<Error>) -> Error {
    match error.into() {
        error @ (Error::Io(_) | Error::Sqlite(_)) => {
            Error::TemporaryCopy { folder: std::env::temp_dir(), cause: error.to_string() }
        }
        error => error,
    }
}

/// Copies a file and its logs, and lets SQLite apply them to the copy.
fn recovered_copy(path: &Path, folder: &Path) -> Result<PathBuf> {
    let copy = folder.join("settled.sqlite");
    for suffix in LOGS.into_iter().chain([""]).filter(|suffix| with_suffix(path, suffix).is_file()) {
        let mut original = File::open(with_suffix(path, suffix))?;
        File::create(with_suffix(&copy, suffix))
            .and_then(|mut file| io::copy(&mut original, &mut file))
            .map_err(copy_failed)?;
    }
    Connection::open(&copy).and_then(|copy| copy.pragma_update(None, "journal_mode", "DELETE")).map_err(copy_failed)?;
    Ok(copy)
}

/// Copies the rows into plain UTF-8 tables.
fn plain_copy(source: &Connection, tables: &[StoredTable], file_bytes: usize, folder: &Path) -> Result<PathBuf> {
    // No stored value is longer than its file, even once it is turned from UTF-16 into UTF-8.
    source.set_limit(Limit::SQLITE_LIMIT_LENGTH, i32::try_from(2 * file_bytes).unwrap_or(i32::MAX))?;
    let mut room = (MAX_COPY_RATIO * file_bytes).max(MIN_COPY_BYTES);
    let path = folder.join("plain.sqlite");
    let copy = SqliteWriter::create(&path).map_err(copy_failed)?;
    for StoredTable { schema, .. } in tables {
        let mut table = copy.add_table(schema).map_err(copy_failed)?;
        let mut select = source.prepare(&format!("SELECT * FROM {}", quoted(&schema.name)))?;
        let mut rows = select.raw_query();
        while let Some(row) = rows.next()? {
            let values = (0..schema.columns.len()).map(|column| row.get_ref(column).unwrap_or(ValueRef::Null));
            let bytes = values.clone().map(|value| 1 + value.as_bytes().map_or(0, <[u8]>::len)).sum();
            room = room.checked_sub(bytes).ok_or_else(|| Error::OverLimit {
                what: format!("the data that defaults and generated columns add to {}", schema.name),
                limit: "16 times the file's size",
            })?;
            table.insert(values).map_err(copy_failed)?;
        }
    }
    copy.finish().map_err(copy_failed)?;
    Ok(path)
}
