//! Tests of `gpuscope export` to SQLite, Parquet and `.gsrep`.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use gpuscope_fixtures::{TestFolder, dump_tables, plain_text, sqlite_rows};
use gpuscope_model::tables::{context, gpu, kernel, nvtx, resource_name, session, string, thread};
use gpuscope_model::{ProcessId, StringId};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

const UNKNOWN_TO_THE_MODEL: &str = "
    ALTER TABLE CUPTI_ACTIVITY_KIND_RUNTIME ADD COLUMN name TEXT;
    UPDATE CUPTI_ACTIVITY_KIND_RUNTIME SET name = 'added by a user' WHERE correlationId = 7;
    ALTER TABLE TARGET_INFO_GPU RENAME COLUMN id TO deviceId;
    CREATE TABLE kernel (id INTEGER PRIMARY KEY, mixed, share INTEGER, bytes TEXT);
    INSERT INTO kernel VALUES (5, 1, 1, x'00ff'), (9, 'one', 0.5, CAST(x'fe' AS TEXT)), (12, 1.5, NULL, NULL);
    CREATE TABLE [../EMPTY] (a REAL);
    CREATE TABLE TARGET_INFO_CUDA_NULL_STREAM (streamId INTEGER, hwId INTEGER, vmId INTEGER, processId INTEGER);
    INSERT INTO TARGET_INFO_CUDA_NULL_STREAM VALUES (7, 255, 2, 100);
    UPDATE CUPTI_ACTIVITY_KIND_MEMSET SET start = -9e18, end = 9e18";

#[test]
fn a_round_trip_gives_back_every_table_column_and_value() {
    let folder = TestFolder::with_trace(UNKNOWN_TO_THE_MODEL);
    folder.succeed("export -t gsrep trace.sqlite");
    folder.succeed("export -t sqlite -o back.sqlite trace.gsrep");
    let original = dump_tables(&folder.path("trace.sqlite"));
    let mut back = dump_tables(&folder.path("back.sqlite"));
    back.retain(|table, _| original.contains_key(table) || !table.starts_with("ENUM_"));
    assert_eq!(back, original);
}

#[test]
fn only_shareable_environment_variables_are_exported() {
    let folder = TestFolder::with_trace(
        r#"CREATE TABLE META_DATA_CAPTURE (name TEXT, value TEXT);
           INSERT INTO META_DATA_CAPTURE VALUES ('PROCESS_0:ENVIRONMENT_VARIABLE', 'TOKEN="hunter2;RANK=hunter2"'),
               ('PROCESS_0:ENVIRONMENT_VARIABLE', 'RANK="3"'), ('PROCESS_0:ARGUMENT_0', '--steps=5');
           CREATE TABLE TARGET_INFO_SYSTEM_ENV (name TEXT, value TEXT);
           INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES ('DeviceEnvironment', 'A=hunter2;NCCL_ALGO=Ring;B=x;hunter2');
           INSERT INTO StringIds VALUES (90, 'TOKEN=hunter2' || char(0) || 'RANK=3')"#,
    );
    folder.succeed("export -t gsrep trace.sqlite");
    folder.succeed("export -t sqlite -o back.sqlite trace.gsrep");
    let back = folder.path("back.sqlite");
    assert!(!String::from_utf8_lossy(&fs::read(&back).unwrap()).contains("hunter2"));
    let values = |table| sqlite_rows(&back, &format!("SELECT value FROM {table}"), plain_text);
    assert_eq!(values("META_DATA_CAPTURE"), [r#"RANK="3""#, "--steps=5"]);
    assert_eq!(values("TARGET_INFO_SYSTEM_ENV"), ["NCCL_ALGO=Ring"]);
    assert_eq!(values("StringIds WHERE id = 90"), ["RANK=3"]);
    assert_eq!(values("GPUSCOPE_ENVIRONMENT"), ["3"]);
}

/// Writes a `.gsrep` file as the recorder leaves it when it is killed.
fn write_recording(folder: &TestFolder) {
    let process = ProcessId::local(965);
    let thread = process.thread(996);
    let name = StringId(0);
    let mut writer = gpuscope_format::Writer::new(File::create(folder.path("own.gsrep")).unwrap()).unwrap();
    writer.write_rows(&[session::Row { utc_epoch: Some(1_798_176_809_661_575_235), duration: None }]).unwrap();
    writer.write_rows(&[string::Row { id: name, value: "scale".into() }]).unwrap();
    writer.write_rows(&[gpu::Row { name: Some("NVIDIA H200".into()), ..Default::default() }]).unwrap();
    writer.write_rows(&[context::Row { process, context: 1, null_stream: 7, ..Default::default() }]).unwrap();
    let stream = resource_name::Row { process, stream: Some(7), name: "copies".into(), ..Default::default() };
    writer.write_rows(&[stream]).unwrap();
    writer.write_rows(&[nvtx::Row { start: 5, event_type: 59, thread, ..Default::default() }]).unwrap();
    for (start, cluster_x, priority) in [(10, None, None), (30, Some(2), Some(20))] {
        writer.write_rows(&[kernel::Row { start, duration: 7, process, cluster_x, ..Default::default() }]).unwrap();
        writer.write_rows(&[thread::Row { thread, name, priority }]).unwrap();
    }
}

#[test]
fn a_recording_gets_the_tables_and_packed_ids_of_nsys() {
    let folder = TestFolder::with_trace("");
    write_recording(&folder);
    folder.succeed("export -t sqlite own.gsrep");
    let rows = |sql: &str| sqlite_rows(&folder.path("own.sqlite"), &format!("SELECT {sql}"), plain_text);
    // The packed ids are those of a real export for this PID and TID.
    let kernels = rows("start, end, globalPid, greenContextId, clusterX FROM CUPTI_ACTIVITY_KIND_KERNEL");
    assert_eq!(kernels, ["10,17,281491166724096,,", "30,37,281491166724096,,2"]);
    for (sql, expected) in [
        ("* FROM ThreadNames", "0,20,281491166725092"),
        ("* FROM ANALYSIS_DETAILS", "281474976710656,37,0,37"),
        ("utcTime FROM TARGET_INFO_SESSION_START_TIME", "2026-12-25T05:33:29"),
        ("vmId, id, name FROM TARGET_INFO_GPU", "281474976710656,0,NVIDIA H200"),
        ("nullStreamId, hwId, vmId, processId FROM TARGET_INFO_CUDA_CONTEXT_INFO", "7,0,1,965"),
        ("name, streamId FROM TARGET_INFO_NVTX_CUDA_STREAM", "copies,7"),
        ("start, end FROM NVTX_EVENTS", "5,"),
        ("label FROM ENUM_CUDA_MEMCPY_OPER WHERE name = 'CUDA_MEMCPY_KIND_HTOD'", "Host-to-Device"),
        ("value FROM META_DATA_EXPORT WHERE name = 'EXPORT_SCHEMA_VERSION_MAJOR'", "3"),
    ] {
        assert_eq!(rows(sql), [expected]);
    }
}

#[test]
fn lazy_and_tables_choose_what_is_written() {
    let folder = TestFolder::with_trace("");
    write_recording(&folder);
    let tables = |flags: &str| {
        folder.succeed(&format!("export -t sqlite -f {flags} own.gsrep"));
        Vec::from_iter(dump_tables(&folder.path("own.sqlite")).into_keys())
    };
    assert_eq!(tables("--tables=kind_kernel,kind_mem.et"), ["CUPTI_ACTIVITY_KIND_KERNEL"]);
    assert_eq!(tables("--lazy false --tables kind_memset"), ["CUPTI_ACTIVITY_KIND_MEMSET"]);
}

#[test]
fn the_loss_of_a_damaged_file_survives_every_conversion() {
    let folder = TestFolder::with_trace("");
    write_recording(&folder);
    let mut bytes = fs::read(folder.path("own.gsrep")).unwrap();
    bytes[100] ^= 0xff;
    fs::write(folder.path("own.gsrep"), bytes).unwrap();
    let warnings = |file: &str| folder.try_query("SELECT 1", file).stderr.replace(file, "");
    let expected = warnings("own.gsrep");
    assert!(expected.contains("incomplete") && expected.contains("1 damaged frame") && expected.contains("bytes"));
    for (kind, from, to) in [("gsrep", "own.gsrep", "a"), ("sqlite", "a", "b"), ("gsrep", "b", "c")] {
        assert_eq!(folder.succeed(&format!("export -q -t {kind} -o {to} {from}")).stderr.lines().count(), 3);
        assert_eq!(folder.try_query("SELECT 1", to).stderr.replace(&format!(" {to}:"), " :"), expected);
    }
}

#[test]
fn parquet_has_a_typed_file_for_each_table() {
    let folder = TestFolder::with_trace(UNKNOWN_TO_THE_MODEL);
    folder.succeed("export --type=parquetdir trace.sqlite");
    let read = |table: &str| {
        let file = File::open(folder.path(&format!("trace_pqtdir/{table}.parquet"))).unwrap();
        ParquetRecordBatchReader::try_new(file, 100).unwrap().next().map(Result::unwrap)
    };
    let copies = read("CUPTI_ACTIVITY_KIND_MEMCPY").unwrap();
    assert_eq!(copies["end"].as_primitive::<Int64Type>().values(), &[4900, 9783, 10400, 13900]);
    assert_eq!(copies["copyKind"].as_primitive::<Int64Type>().values(), &[1, 1, 2, 11]);
    let odd = read("kernel").unwrap();
    assert_eq!(Vec::from_iter(odd["mixed"].as_string::<i32>()), [Some("1"), Some("one"), Some("1.5")]);
    assert_eq!(Vec::from_iter(odd["share"].as_primitive::<Float64Type>()), [Some(1.0), Some(0.5), None]);
    assert_eq!(Vec::from_iter(odd["bytes"].as_binary::<i32>()), [Some(&b"\0\xff"[..]), Some(b"\xfe"), None]);
    assert!(read("%2E%2E%2FEMPTY").is_none());
    assert_eq!(folder.file_names(), ["trace.sqlite", "trace_pqtdir"]);
}

#[test]
fn an_output_is_replaced_only_on_request() {
    let folder = TestFolder::with_trace("");
    for request in ["-f", "-f true", "--force-overwrite=yes", "--force-overwrite 1"] {
        fs::write(folder.path("trace.gsrep"), "mine").unwrap();
        assert!(folder.fail("export -t gsrep trace.sqlite").contains("trace.gsrep: it exists already"));
        assert!(folder.fail("export -t gsrep -f false trace.sqlite").contains("it exists already"));
        assert_eq!(fs::read(folder.path("trace.gsrep")).unwrap(), b"mine");
        folder.succeed(&format!("export -t gsrep {request} trace.sqlite"));
        assert!(fs::read(folder.path("trace.gsrep")).unwrap().starts_with(&gpuscope_format::MAGIC));
    }
    assert!(folder.fail("export -t gsrep -f maybe trace.sqlite").contains("takes true or false"));
}

#[test]
fn the_input_and_unrelated_folders_are_never_replaced() {
    let folder = TestFolder::with_trace("");
    symlink("trace.sqlite", folder.path("link")).unwrap();
    assert!(folder.fail("export -t sqlite -f trace.sqlite").contains("would replace the input"));
    assert!(folder.fail("export -t gsrep -f -o link trace.sqlite").contains("would replace the input"));
    assert!(folder.fail("export -t gsrep -o link/out trace.sqlite").contains("link/out: Not a directory"));

    folder.succeed("export -t parquet -o out trace.sqlite");
    folder.succeed("export -t parquet -o out -f --tables StringIds trace.sqlite");
    assert_eq!(fs::read_dir(folder.path("out")).unwrap().count(), 1);
    fs::write(folder.path("out/notes.txt"), "mine").unwrap();
    for kind in ["parquet", "sqlite"] {
        assert!(folder.fail(&format!("export -t {kind} -o out -f trace.sqlite")).contains("choose another name"));
    }
    assert_eq!(folder.file_names(), ["link", "out", "trace.sqlite"]);
}

#[test]
fn an_unsupported_nsys_flag_gives_one_warning() {
    let warnings =
        TestFolder::with_trace("").succeed("export -t gsrep -q true --include-json=true trace.sqlite").stderr;
    assert_eq!(warnings, "gpuscope: warning: --include-json is not supported, and is ignored\n");
}
