//! Tests that credentials stay out of recordings, and out of all that is shown or exported from any file.

use std::fs::{self, File};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use gpuscope_fixtures::{LAUNCHES, TestFolder, decompress, plain_text, run, sqlite_rows};
use gpuscope_model::tables::{environment, notice, process, property};
use gpuscope_model::{ProcessId, Row, Trace};

const SECRET: &str = "hunter2";
const COMMAND: &str = "app --api-key=hunter2 --hf-token hunter2 postgres://u:hunter2@db.invalid --max-tokens 512";
const MASKED: &str = "app --api-key=*** --hf-token *** postgres://u:***@db.invalid --max-tokens 512";

/// SQL that adds what nsys 2026 stores about a run.
const RECORDED_BY_NSYS: &str = r#"
    CREATE TABLE META_DATA_CAPTURE (name TEXT, value TEXT);
    INSERT INTO META_DATA_CAPTURE VALUES ('PROCESS_0:COMMAND', 'sh'), ('PROCESS_0:ARGUMENT_0', '-c'),
        ('PROCESS_0:ARGUMENT_1', 'TOKEN=hunter2 app --tokenizer gpt2'), ('PROCESS_0:ARGUMENT_2', '--password'),
        ('PROCESS_0:ARGUMENT_3', 'my hunter2'), ('PROCESS_0:ENVIRONMENT_VARIABLE', 'NCCL_APIKEY="hunter2"'),
        ('PROCESS_0:ENVIRONMENT_VARIABLE', 'NCCL_ALGO="Ring"'), ('RATE_HZ', '1000');
    CREATE TABLE TARGET_INFO_SYSTEM_ENV (name TEXT, value TEXT);
    INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES ('DeviceEnvironment', 'NCCL_STORE=redis://u:hunter2@h;RANK=1');
    INSERT INTO StringIds VALUES (90, 'NCCL_NEW=hunter2' || char(0) || 'RANK=1'), (91, 'HF_TOKEN=hunter2'),
        (92, 'logged in with swordfish'), (93, 'wrong password swordfish'), (94, 'stdout.log'), (95, 'key=5');
    CREATE TABLE ProcessStreams (globalPid INTEGER, filenameId INTEGER, contentId INTEGER);
    INSERT INTO ProcessStreams VALUES (1, 94, 92);
    CREATE TABLE ANALYSIS_FILE (id INTEGER PRIMARY KEY, filename TEXT, contentId INTEGER, globalPid INTEGER);
    INSERT INTO ANALYSIS_FILE VALUES (1, 'stderr.log', 93, 1)"#;

fn file_contains(folder: &TestFolder, file: &str, text: &str) -> bool {
    String::from_utf8_lossy(&fs::read(folder.path(file)).unwrap()).contains(text)
}

/// Returns the rows as they are stored, with nothing removed by the reader.
fn stored_rows<R: Row>(folder: &TestFolder, file: &str) -> Vec<R> {
    (&gpuscope_format::Reader::open(&folder.path(file)).unwrap() as &dyn Trace).rows().unwrap()
}

fn stored_command(folder: &TestFolder, file: &str) -> String {
    stored_rows::<property::Row>(folder, file).into_iter().find(|row| row.name == "command").unwrap().value
}

#[test]
fn a_recording_holds_no_credentials() {
    let folder = TestFolder::with_trace("");
    let mut profile = folder.command(&format!("profile -o r sh -c true {COMMAND}"));
    profile.envs([("NCCL_APIKEY", SECRET), ("NCCL_STORE", "redis://u:hunter2@h.invalid"), ("NCCL_ALGO", "Ring")]);
    let output = run(profile.env("XDG_CACHE_HOME", folder.path("cache")));
    assert!(output.succeeded && !output.stderr.contains(SECRET), "{}", output.stderr);
    assert_eq!(stored_command(&folder, "r.gsrep"), format!("sh -c true {MASKED}"));
    let variables = format!("{:?}", stored_rows::<environment::Row>(&folder, "r.gsrep"));
    assert!(variables.contains("Ring") && !variables.contains(SECRET), "{variables}");
}

#[test]
fn an_older_recording_is_masked_wherever_it_is_shown_or_exported() {
    let folder = TestFolder::with_trace("");
    let mut writer = gpuscope_format::Writer::new(File::create(folder.path("old.gsrep")).unwrap()).unwrap();
    let variable = |(name, value): (&str, &str)| environment::Row { name: name.into(), value: value.into() };
    writer.write_rows(&[("NCCL_APIKEY", SECRET), ("NCCL_ALGO", "Ring")].map(variable)).unwrap();
    writer.write_rows(&[property::Row { name: "command".into(), value: COMMAND.into(), process: None }]).unwrap();
    writer.write_rows(&[process::Row { process: ProcessId::local(1), name: Some(COMMAND.into()) }]).unwrap();
    writer.write_rows(&[notice::Row { severity: 2, text: format!("{COMMAND} failed"), ..Default::default() }]).unwrap();
    writer.close().unwrap();

    for (kind, shows_command) in [("sqlite", true), ("html", true), ("perfetto", false)] {
        folder.succeed(&format!("export -t {kind} -o {kind} old.gsrep"));
        assert!(
            !file_contains(&folder, kind, SECRET) && (!shows_command || file_contains(&folder, kind, MASKED)),
            "{kind}"
        );
    }
    folder.succeed("export -t gsrep -o new.gsrep old.gsrep");
    assert_eq!(stored_command(&folder, "new.gsrep"), MASKED);
    assert_eq!(stored_rows::<environment::Row>(&folder, "new.gsrep"), [variable(("NCCL_ALGO", "Ring"))]);
    let query = |sql| folder.try_query(sql, "old.gsrep").stdout;
    assert!(query("SELECT value FROM GPUSCOPE_PROPERTY").contains(MASKED));
    assert_eq!(query("SELECT count(*) FROM GPUSCOPE_ENVIRONMENT").split_whitespace().last(), Some("1"));
}

#[test]
fn the_arguments_and_environment_of_an_nsys_export_are_masked() {
    let folder = TestFolder::with_trace(RECORDED_BY_NSYS);
    // Older versions carried the arguments into their own files as they were.
    folder.succeed("export -t gsrep -o masked.gsrep trace.sqlite");
    let masked = gpuscope_format::Reader::open(&folder.path("masked.gsrep")).unwrap();
    let mut writer = gpuscope_format::Writer::new(File::create(folder.path("old.gsrep")).unwrap()).unwrap();
    for table in masked.tables() {
        let fields = masked.columns(&table).unwrap();
        let mut rows =
            masked.read_part(&table, 0, &Vec::from_iter(fields.iter().map(|field| field.name().as_str()))).unwrap();
        if table == "nsys:META_DATA_CAPTURE" {
            let column = |name| {
                let texts = sqlite_rows(
                    &folder.path("trace.sqlite"),
                    &format!("SELECT {name} FROM META_DATA_CAPTURE"),
                    plain_text,
                );
                (name, Arc::new(StringArray::from(texts)) as ArrayRef)
            };
            rows = RecordBatch::try_from_iter(["name", "value"].map(column)).unwrap();
        }
        for frame in gpuscope_format::EncodedFrame::encode(&table, &rows).unwrap() {
            writer.append(frame).unwrap();
        }
    }
    writer.close().unwrap();

    for input in ["trace.sqlite", "old.gsrep"] {
        folder.succeed(&format!("export -t sqlite -f -o out {input}"));
        assert!(!file_contains(&folder, "out", SECRET), "{input}");
        let values = |table| sqlite_rows(&folder.path("out"), &format!("SELECT value FROM {table}"), plain_text);
        let expected =
            ["sh", "-c", "TOKEN=*** app --tokenizer gpt2", "--password", "***", "NCCL_ALGO=\"Ring\"", "1000"];
        assert_eq!(values("META_DATA_CAPTURE"), expected);
        assert_eq!(values("StringIds WHERE id IN (90, 91, 95)"), ["RANK=1", "HF_TOKEN=***", "key=5"]);
        let shown = folder.try_query("SELECT value FROM META_DATA_CAPTURE", input).stdout;
        assert!(shown.contains("gpt2") && !shown.contains(SECRET), "{shown}");
    }
}

#[test]
fn captured_output_is_exported_only_on_request() {
    let folder = TestFolder::with_trace(RECORDED_BY_NSYS);
    folder.succeed("export -t gsrep -o without.gsrep trace.sqlite");
    folder.succeed("export -t gsrep --include-output -o with.gsrep trace.sqlite");
    for (arguments, lines) in [
        ("trace.sqlite", 0),
        ("with.gsrep", 0),
        ("--include-output without.gsrep", 0),
        ("--include-output with.gsrep", 2),
    ] {
        folder.succeed(&format!("export -t sqlite -f -o out {arguments}"));
        assert_eq!(
            sqlite_rows(&folder.path("out"), "SELECT 1 FROM StringIds WHERE value LIKE '%swordfish'", plain_text).len(),
            lines
        );
    }
    folder.succeed("export -t parquet -o one trace.sqlite");
    folder.succeed("export -t parquet -o job trace.sqlite trace.sqlite.missing");
    for file in ["one/StringIds.parquet", "job/StringIds/rank=0/part.parquet"] {
        let reader =
            parquet::arrow::arrow_reader::ParquetRecordBatchReader::try_new(File::open(folder.path(file)).unwrap(), 1);
        let strings = format!("{:?}", Vec::from_iter(reader.unwrap()));
        assert!(
            strings.contains("stdout.log") && !strings.contains("swordfish") && !strings.contains(SECRET),
            "{file}"
        );
    }
}

#[test]
fn the_command_of_an_ncu_report_is_masked() {
    let folder = TestFolder::with_trace("");
    let mut report = decompress(LAUNCHES);
    fs::write(folder.path("r.ncu-rep"), &report).unwrap();
    folder.succeed("export -t gsrep r.ncu-rep");
    // The edit keeps the length, which the report states.
    let command = stored_command(&folder, "r.gsrep");
    let edited = format!("{:1$}", "--token hunter2", command.len());
    let at = report.windows(command.len()).position(|bytes| bytes == command.as_bytes()).unwrap();
    report[at..][..command.len()].copy_from_slice(edited.as_bytes());
    fs::write(folder.path("r.ncu-rep"), &report).unwrap();
    let page = folder.succeed("kernels -i r.ncu-rep --page session").stdout;
    assert!(page.contains("--token ***") && !page.contains(SECRET), "{page}");
}
