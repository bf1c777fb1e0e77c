//! The page reader against the SQLite library, on the same files.

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use rusqlite::types::{Value, ValueRef};
use tempfile::TempDir;

use super::{SqlColumn, SqliteFile};
use crate::Result;

/// Every width of integer, reals, text that is not UTF-8, blobs, values that spill over pages, gaps in the rowids,
/// negative rowids, and a column that was added later.
const VARIED: &str = "
    CREATE TABLE t (id INTEGER PRIMARY KEY, whole INTEGER, real REAL, text TEXT, any);
    CREATE TABLE other (filler);
    WITH RECURSIVE n(i) AS (SELECT -300 UNION ALL SELECT i + 1 FROM n WHERE i < 1500)
    INSERT INTO t SELECT i * 1000003, (1 - i % 3) << (abs(i) % 64), iif(i % 2, i, i / 7.0),
        iif(i % 5, substr(hex(zeroblob(3000)), 1, iif(i % 97, i % 70, i * 4)), NULL),
        CASE i % 5 WHEN 0 THEN i WHEN 1 THEN 0.5 WHEN 2 THEN CAST(x'ff00fe' AS TEXT) WHEN 3 THEN x'0102' END
    FROM n;
    INSERT INTO other SELECT text FROM t LIMIT 200;
    DELETE FROM t WHERE id % 7 = 0 OR id BETWEEN 100000000 AND 400000000;
    ALTER TABLE t ADD COLUMN late INTEGER;
    INSERT INTO t (id, whole, late) VALUES (9223372036854775807, -9223372036854775808, 1), (150000000, 0, 2);";

fn create(sql: &str) -> (TempDir, PathBuf, Connection) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("odd ?#%name.db");
    let connection = Connection::open(&path).unwrap();
    connection.execute_batch(&format!("PRAGMA synchronous = OFF; {sql}")).unwrap();
    (folder, path, connection)
}

fn owned(value: ValueRef) -> (bool, Value) {
    match value {
        ValueRef::Null => (false, Value::Null),
        ValueRef::Integer(integer) => (false, integer.into()),
        ValueRef::Real(real) => (false, real.into()),
        ValueRef::Text(bytes) => (true, bytes.to_vec().into()),
        ValueRef::Blob(bytes) => (false, bytes.to_vec().into()),
    }
}

/// The rows of the first table.
fn our_rows(path: &Path) -> Result<Vec<Vec<(bool, Value)>>> {
    let database = SqliteFile::open(path, tempfile::tempdir)?;
    let Some(table) = database.tables().next() else { return Ok(Vec::new()) };
    let positions: Vec<usize> = (0..table.columns.len()).collect();
    let mut all = Vec::new();
    for part in 0..database.part_count(0) {
        let rows = database.read(0, part, &positions)?;
        let columns: Vec<SqlColumn> = rows.columns.iter().map(SqlColumn::new).collect();
        all.extend((0..rows.len).map(|row| columns.iter().map(|cells| owned(cells.get(row))).collect()));
    }
    Ok(all)
}

#[track_caller]
fn assert_reads_as_the_library_does(sql: &str) {
    let (folder, path, connection) = create(sql);
    let mut select = connection.prepare("SELECT * FROM t").unwrap();
    let width = select.column_count();
    let rows = select.query_map([], |row| (0..width).map(|column| row.get_ref(column).map(owned)).collect());
    let expected: Vec<Vec<_>> = rows.unwrap().map(|row| row.unwrap()).collect();
    let files =
        || Vec::from_iter(folder.path().read_dir().unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap()));
    let before = files();
    assert!(!expected.is_empty() && our_rows(&path).unwrap() == expected, "{sql}");
    assert!(files() == before, "reading changed the folder");
}

#[test]
fn every_kind_of_value_is_read_at_any_page_size() {
    for settings in ["page_size = 512", "page_size = 4096", "page_size = 65536", "auto_vacuum = FULL"] {
        assert_reads_as_the_library_does(&format!("PRAGMA {settings}; {VARIED}"));
    }
}

#[test]
fn a_long_table_comes_in_parts_and_in_order() {
    assert_reads_as_the_library_does(
        "CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 80000) SELECT i FROM n",
    );
}

#[test]
fn tables_that_are_not_stored_plainly_are_read_too() {
    for sql in [
        "CREATE TABLE t (a, b TEXT PRIMARY KEY) WITHOUT ROWID; INSERT INTO t VALUES (1, 'y'), (2, 'x')",
        "CREATE TABLE t (a); INSERT INTO t VALUES (1); ALTER TABLE t ADD COLUMN b DEFAULT 7",
        "CREATE TABLE t (a, b AS (a * 2), c); INSERT INTO t VALUES (1, 3)",
        "CREATE TABLE t (a INT PRIMARY KEY, b); INSERT INTO t VALUES (9, 1), (4, 2)",
        "PRAGMA encoding = 'UTF-16le'; CREATE TABLE t (a); INSERT INTO t VALUES ('反向')",
        "PRAGMA journal_mode = WAL; CREATE TABLE t (a); INSERT INTO t VALUES ('only in the log')",
        "CREATE VIEW v AS SELECT * FROM gone; CREATE VIRTUAL TABLE r USING rtree(id, low, high);
         CREATE TABLE t (a); INSERT INTO t VALUES (1)",
    ] {
        assert_reads_as_the_library_does(sql);
    }
}

#[test]
fn a_copy_that_cannot_be_written_names_the_temporary_folder() {
    for sql in [
        "CREATE TABLE t (a DEFAULT 7); INSERT INTO t VALUES (1)",
        "PRAGMA journal_mode = WAL; CREATE TABLE t (a); INSERT INTO t VALUES ('only in the log')",
    ] {
        let (folder, path, _connection) = create(sql);
        let error = SqliteFile::open(&path, || Ok(folder.path().join("missing"))).unwrap_err();
        assert!(error.to_string().contains("set TMPDIR"), "{sql}: {error}");
    }
}

#[test]
fn damage_anywhere_gives_rows_or_an_error_and_never_a_panic() {
    let (_folder, path, _) =
        create(&format!("PRAGMA page_size = 512; {VARIED}; DELETE FROM t WHERE id < 1300000000; VACUUM"));
    let intact = fs::read(&path).unwrap();
    let mut refused = 0;
    for round in 0..600 {
        let mut bytes = intact.clone();
        // Half of the rounds aim at the headers and cell pointers of pages.
        let at = round * 7919 % (bytes.len() / 512) * 512 + round * 31 % if round % 2 == 0 { 16 } else { 510 };
        bytes[at..at + 2].copy_from_slice(&[[0xff, 0xff], [0, 0], [0, 2], [0x85, 0x0d], [5, 1]][round % 5]);
        fs::write(&path, bytes).unwrap();
        refused += usize::from(our_rows(&path).is_err());
    }
    assert!(refused > 50, "{refused}");
}
