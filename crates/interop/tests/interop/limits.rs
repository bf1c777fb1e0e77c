//! Tests of small files that expand to more data than the process may hold in memory.

use std::fs::{self, File};
use std::io::Write;

use flate2::write::GzEncoder;
use gpuscope_fixtures::{TestFolder, run_capped, succeed_capped};
use gpuscope_format::Writer;
use gpuscope_model::tables::{kernel, nvtx};

const OVER_THE_CAP: &str = "needs more memory than is left under the limit of 768 MiB (ulimit -v)";

#[track_caller]
fn assert_refused(folder: &TestFolder, command: &str, file: &str, limit: &str) {
    let output = run_capped(folder, &format!("{command} {file}"));
    assert!(!output.succeeded && output.stderr.lines().count() == 1, "{}", output.stderr);
    assert!(output.stderr.contains(file) && output.stderr.contains(limit), "{}", output.stderr);
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// Creates a folder with `trace.json.gz`, which has `count` copies of one event.
fn with_events(category: &str, name: &str, count: usize) -> TestFolder {
    let event =
        format!(r#"{{"ph": "X", "cat": "{category}", "name": "{name}", "pid": 1, "tid": 1, "ts": 5, "dur": 1}},"#);
    let folder = TestFolder::with_trace("");
    let members = [gzip("["), gzip(&event).repeat(count), gzip("]")];
    fs::write(folder.path("trace.json.gz"), members.concat()).unwrap();
    folder
}

#[test]
fn gzip_that_expands_too_far_is_refused() {
    let folder = with_events("python_function", &"x".repeat(1 << 20), 10_000);
    assert_refused(&folder, "stats", "trace.json.gz", "the gzip data expands more than 200 times");
}

#[test]
fn a_trace_whose_tables_outgrow_the_memory_cap_is_refused() {
    // Digits that do not repeat keep the file under the limit on the compression ratio.
    let name = String::from_iter((1..5000_u64).map(|at| (at.pow(3) % 99_991).to_string())) + &*"x".repeat(1 << 20);
    assert_refused(&with_events("cpu_op", &name, 1000), "stats", "trace.json.gz", OVER_THE_CAP);
    succeed_capped(&with_events("cpu_op", &name, 20), "stats -r cuda_api_sum trace.json.gz");
}

#[test]
fn an_ncu_report_that_expands_too_far_is_refused() {
    let folder = TestFolder::with_trace("");
    let zeros = zstd::encode_all(&vec![0; 1 << 24][..], 1).unwrap().repeat(64);
    // The first report has a block of 2^30 bytes that the importer skips, and the second a header of that size.
    for (start, limit) in [
        (&b"\x06\0\0\0\x28\x80\x80\x80\x80\x04"[..], "zstd data expands more than 1000 times"),
        (b"\0\0\0\x40", OVER_THE_CAP),
    ] {
        let head = zstd::encode_all(&[b"NVR\0\x02\0\0\0\x08\x07", start].concat()[..], 1).unwrap();
        fs::write(folder.path("report.ncu-repz"), [head, zeros.clone()].concat()).unwrap();
        assert_refused(&folder, "kernels -i", "report.ncu-repz", limit);
    }
}

#[test]
fn a_gsrep_file_of_more_rows_than_fit_in_memory_is_refused() {
    let folder = TestFolder::with_trace("");
    let mut writer = Writer::new(Vec::new()).unwrap();
    let frame_start = writer.bytes_written() as usize;
    writer.write_rows(&vec![kernel::Row { start: 5, duration: 1, ..Default::default() }; 1 << 16]).unwrap();
    let frame_end = writer.bytes_written() as usize;
    let bytes = writer.close().unwrap();
    let frames = bytes[frame_start..frame_end].repeat(600);
    fs::write(folder.path("many.gsrep"), [&bytes[..frame_start], &frames, &bytes[frame_end..]].concat()).unwrap();
    assert_refused(&folder, "stats", "many.gsrep", &format!("with 39321600 rows, {OVER_THE_CAP}"));
}

#[test]
fn a_frame_that_repeats_a_long_text_past_the_memory_cap_is_refused() {
    let folder = TestFolder::with_trace("");
    let text = Some("x".repeat(1 << 16));
    let range = nvtx::Row { start: 5, duration: Some(1), event_type: 59, text, ..Default::default() };
    let mut writer = Writer::new(File::create(folder.path("long.gsrep")).unwrap()).unwrap();
    writer.write_rows(&vec![range; 3500]).unwrap();
    writer.close().unwrap();
    assert_refused(&folder, "stats -r nvtx_sum", "long.gsrep", OVER_THE_CAP);
}

#[test]
fn sqlite_columns_that_store_nothing_cannot_fill_the_memory_or_the_disk() {
    let table = "CREATE TABLE wide (first);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 40000) INSERT INTO wide SELECT 1 FROM n;";
    let folder = TestFolder::with_trace(&format!("{table} ALTER TABLE wide ADD COLUMN more AS (zeroblob(100000))"));
    assert_refused(&folder, "stats", "trace.sqlite", "over the limit of 16 times the file's size");

    let columns = String::from_iter((0..1900).map(|at| format!(", c{at}")));
    let widen = format!("UPDATE sqlite_schema SET sql = 'CREATE TABLE wide (first{columns})' WHERE name = 'wide'");
    let strings = "CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);";
    folder.edit("wide.sqlite", &format!("{strings} {table} PRAGMA writable_schema = ON; {widen}"));
    assert_refused(&folder, "export -t gsrep", "wide.sqlite", OVER_THE_CAP);
}
