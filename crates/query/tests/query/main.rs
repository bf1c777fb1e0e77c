//! Tests of SQL on traces, through `gpuscope query`.

use std::fs;

use gpuscope_fixtures::{TestFolder, plain_text, sqlite_rows};

const SHORT_NAMES: &str = "WITH k AS (SELECT rowid AS n, * FROM CUPTI_ACTIVITY_KIND_KERNEL),
    r AS NOT MATERIALIZED (SELECT * FROM CUPTI_ACTIVITY_KIND_RUNTIME), v AS NOT MATERIALIZED (SELECT * FROM NVTX_EVENTS),
    m AS NOT MATERIALIZED (SELECT * FROM MIXED)";

#[test]
fn queries_give_what_sqlite_gives_on_the_export() {
    let folder = TestFolder::with_trace(
        "CREATE TABLE MIXED (whole INTEGER, text TEXT, real REAL, any);
         INSERT INTO MIXED VALUES (7, '7', 7, '7'), (8, '8.0', 7.5, 8.0), (NULL, 'STEP', -0.5, NULL), ('x', 'x', 1e30, 7)",
    );
    folder.succeed("export -t gsrep trace.sqlite");
    for select in [
        "* FROM k",
        "* FROM r WHERE correlationId IN (7, 10) OR returnValue > 0",
        "k.n, r.start FROM k JOIN r ON r.correlationId = k.correlationId AND r.globalTid >> 24 = k.globalPid >> 24",
        "a.n, b.start FROM k AS a JOIN NVTX_EVENTS AS b ON b.rowid IN (a.n + 1, a.n - 3)",
        "a.n, b.rowid FROM k AS a CROSS JOIN NVTX_EVENTS AS b ON b.rowid > a.n AND b.start < a.end",
        "r.start, k.n FROM r LEFT JOIN k USING (correlationId)",
        "r.start, k.n FROM r FULL JOIN k ON k.start = r.start + 150",
        "v.start, r.start FROM v JOIN r ON r.globalTid = v.globalTid AND r.start >= v.start AND r.end <= v.end",
        "v.start, k.n FROM v JOIN k ON k.start BETWEEN v.start AND v.end - 0.5",
        "start, (SELECT count(*) FROM r AS later WHERE later.start > r.end) FROM r",
        "a.start, b.start FROM v AS a JOIN v AS b ON a.text = b.text",
        "a.start, b.start FROM v AS a JOIN v AS b ON a.end IS b.end",
        "v.start, m.text FROM m CROSS JOIN v ON v.text = m.text COLLATE NOCASE",
        "m.text, r.start FROM m CROSS JOIN r ON r.correlationId = m.text",
        "m.text, r.start FROM r CROSS JOIN m ON r.correlationId = m.text",
        "a.text, b.text FROM m AS a CROSS JOIN m AS b ON b.any = a.whole",
        "a.text, b.text FROM m AS a CROSS JOIN m AS b ON b.real < a.any",
        "a.text, b.text FROM m AS a CROSS JOIN m AS b ON b.whole >= a.text",
    ] {
        let sql = format!("{SHORT_NAMES} SELECT {select} ORDER BY 1, 2");
        let expected = sqlite_rows(&folder.path("trace.sqlite"), &sql, plain_text);
        assert!(!expected.is_empty(), "{select}");
        for file in ["trace.sqlite", "trace.gsrep"] {
            assert_eq!(folder.query(file, &sql), expected, "{select}");
        }
    }
}

/// A join that scanned one table for each row of the other would take 5 billion steps.
#[test]
fn a_join_of_long_tables_uses_lookups_and_returns_every_row() {
    let folder = TestFolder::with_trace(
        "CREATE TABLE LONG (i INTEGER, end INTEGER);
         INSERT INTO LONG WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 70000)
         SELECT i, i + i % 2 FROM n",
    );
    let rows = folder.query("trace.sqlite", "SELECT b.rowid FROM LONG AS a JOIN LONG AS b ON b.rowid = a.i + 1");
    assert!(rows.into_iter().eq((2..=70_000).map(|row| row.to_string())));
    let in_range = "SELECT count(*) FROM LONG AS a JOIN LONG AS b ON b.i > a.i AND b.i <= a.i + 2";
    assert_eq!(folder.query("trace.sqlite", in_range), ["139997"]);
    for tables in ["LONG AS a CROSS JOIN LONG AS b", "LONG AS b CROSS JOIN LONG AS a"] {
        let nested = format!("SELECT count(*) FROM {tables} ON b.i >= a.i AND b.end <= a.end");
        assert_eq!(folder.query("trace.sqlite", &nested), ["105000"]);
    }
}

#[test]
fn ids_unpack_and_statistics_are_exact() {
    let folder = TestFolder::with_trace("");
    let ids = "SELECT DISTINCT pid(globalTid), tid(globalTid), pid(NULL) FROM CUPTI_ACTIVITY_KIND_RUNTIME ORDER BY 2";
    assert_eq!(folder.query("trace.sqlite", ids), ["100,100,", "100,101,", "200,200,"]);
    let statistics = "SELECT median(column1), stdev(column1), sqrt(9), floor(2.5), floor(3), pow(2, 3)
                      FROM (VALUES (1), (1), (NULL), (1), (9))";
    assert_eq!(folder.query("trace.sqlite", statistics), ["1.0,4.0,3.0,2.0,3,8.0"]);
}

#[test]
fn a_table_that_the_trace_lacks_is_empty_and_views_may_come_first() {
    let folder = TestFolder::with_trace("DROP TABLE NVTX_EVENTS");
    let sql = "-- ranges\nCREATE VIEW ranges AS SELECT text FROM NVTX_EVENTS; SELECT * FROM ranges;";
    assert_eq!(folder.try_query(sql, "trace.sqlite -f csv").stdout, "text\n");
}

#[test]
fn text_stays_text() {
    let folder = TestFolder::with_trace("");
    let sql = r#"SELECT '=1,"' AS a, x'00ff' AS b, char(27) AS c"#;
    assert!(folder.try_query(sql, "trace.sqlite -f csv").stdout.starts_with("a,b,c\n\"'=1,\"\"\",00FF,"));
    let json: serde_json::Value = serde_json::from_str(&folder.try_query(sql, "trace.sqlite -f json").stdout).unwrap();
    assert_eq!(json, serde_json::json!([{"a": "=1,\"", "b": "00FF", "c": "\u{1b}"}]));
    assert!(!folder.try_query(sql, "trace.sqlite").stdout.contains('\u{1b}'));
}

#[test]
fn mistakes_and_writes_are_refused_in_one_line() {
    let folder = TestFolder::with_trace("");
    let before = fs::read(folder.path("trace.sqlite")).unwrap();
    for (sql, complaint) in [
        ("SELEC 1", "near \"SELEC\": syntax error"),
        ("SELECT * FROM kernel", "did you mean CUPTI_ACTIVITY_KIND_KERNEL?"),
        ("SELECT k.strt FROM NVTX_EVENTS AS k", "did you mean start?"),
        ("SELECT pid('main')", "pid() takes an integer id"),
        ("", "no SELECT"),
        ("SELECT 1; SELECT 2", "only one statement"),
        ("DELETE FROM StringIds", "cannot change"),
        ("SELECT 1; DROP TABLE StringIds", "cannot change"),
        ("ATTACH 'new.db' AS new", "cannot change"),
        ("VACUUM INTO 'new.db'", "cannot change"),
    ] {
        let output = folder.try_query(sql, "trace.sqlite");
        assert!(!output.succeeded && output.stdout.is_empty() && output.stderr.lines().count() == 1, "{sql}");
        assert!(output.stderr.contains(complaint), "{}", output.stderr);
    }
    assert_eq!(folder.file_names(), ["trace.sqlite"]);
    assert_eq!(fs::read(folder.path("trace.sqlite")).unwrap(), before);
}
