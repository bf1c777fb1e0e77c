//! Tests of format detection, and of reading unusual or damaged inputs.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use gpuscope_fixtures::{CommandOutput, TestFolder, column, executable, run};

const COUNT: &str = "SELECT count(*) FROM CUPTI_ACTIVITY_KIND_KERNEL";

#[test]
fn the_format_is_detected_from_content_and_reading_changes_no_file() {
    let folder = TestFolder::with_trace("");
    folder.succeed("export -t gsrep -o converted.sqlite trace.sqlite");
    fs::rename(folder.path("trace.sqlite"), folder.path("trace.json")).unwrap();
    let before = fs::read(folder.path("trace.json")).unwrap();
    let writer = rusqlite::Connection::open(folder.path("trace.json")).unwrap();
    writer.execute_batch("BEGIN EXCLUSIVE").unwrap();
    for file in ["converted.sqlite", "trace.json"] {
        assert_eq!(folder.query(file, COUNT), ["11"]);
    }
    drop(writer);
    assert_eq!(fs::read(folder.path("trace.json")).unwrap(), before);
    assert_eq!(folder.file_names(), ["converted.sqlite", "trace.json"]);
}

#[test]
fn an_unreadable_input_gets_a_one_line_error_and_leaves_no_output() {
    let folder = TestFolder::with_trace("");
    let export = fs::read(folder.path("trace.sqlite")).unwrap();
    rusqlite::Connection::open(folder.path("bad")).unwrap().execute("CREATE TABLE shop (item)", []).unwrap();
    let foreign = fs::read(folder.path("bad")).unwrap();
    let scrambled = [&export[..export.len() - 4096], &[0xab; 4096]].concat();
    let deep = "[".repeat(100_000);
    let long = format!("[\"{}\"]", "x".repeat(17 << 20));
    let cases: [(&[u8], &str); 13] = [
        (b"", "is empty"),
        (b"hello", "not a trace"),
        (b"NVR\0\x02\0\0\0", "ncu report is damaged"),
        (b"\xfd7zXZ\0\0", "compressed with xz"),
        (&export[..50], "ends within its header"),
        (&export[..export.len() / 2], "cut short"),
        (&scrambled, "is damaged"),
        (&foreign, "not an nsys export"),
        (br#"{"name": "package"}"#, "no traceEvents"),
        (br#"{"traceEvents": [{"ph": "X"}"#, "cut short, after 28 bytes"),
        (br#"{"traceEvents": [{"ph" "X"}]}"#, "malformed at byte 23"),
        (deep.as_bytes(), "128 levels"),
        (long.as_bytes(), "16 MiB"),
    ];
    for (bytes, cause) in cases {
        fs::write(folder.path("bad"), bytes).unwrap();
        let message = folder.fail("export -t gsrep bad");
        assert!(message.contains(" bad: ") && message.contains(cause), "{message}");
        assert_eq!(folder.file_names(), ["bad", "trace.sqlite"]);
    }
    assert!(folder.fail("stats missing").contains("missing: No such file"));
    assert!(folder.fail("query 1 .").contains("not a regular file"));
}

#[test]
fn values_of_the_wrong_type_are_converted_or_counted() {
    let folder = TestFolder::with_trace(
        "UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET gridX = 'many', gridY = 1 << 40, gridZ = 2.6, streamId = -1 WHERE rowid = 1;
         UPDATE StringIds SET value = CAST(x'61ff62' AS TEXT) WHERE id = 10",
    );
    let sql = "SELECT gridX, gridY, gridZ, streamId, value FROM CUPTI_ACTIVITY_KIND_KERNEL, StringIds
               WHERE id = demangledName AND start = 1350";
    folder.succeed("export -t gsrep trace.sqlite");
    for file in ["trace.sqlite", "trace.gsrep"] {
        assert_eq!(folder.query(file, sql), [",,3,4294967295,a\u{fffd}b"]);
        let warning = folder.succeed(&format!("stats -r cuda_gpu_trace,cuda_gpu_trace {file}")).stderr;
        assert!(warning.contains("2 values do not fit"), "{warning}");
    }
}

#[test]
fn a_time_that_is_no_number_makes_its_event_invalid() {
    let folder = TestFolder::with_trace("UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET end = 'later' WHERE demangledName = 18");
    assert!(folder.succeed("stats -r cuda_gpu_kern_sum trace.sqlite").stderr.contains("1 event has invalid times"));
    let kernels: u32 =
        column(&folder.report("cuda_gpu_kern_sum"), "Instances").iter().flat_map(|n| n.parse::<u32>()).sum();
    assert_eq!(kernels, 10);
}

/// Runs `stats` on a `.nsys-rep`, with `bin` as the whole `PATH`.
fn stats_on_nsys_rep(folder: &TestFolder) -> CommandOutput {
    fs::write(folder.path("it's.nsys-rep"), "NVIDIA Tegra Profiler Report 1.\n").unwrap();
    let mut command = folder.command("stats -r cuda_gpu_kern_sum -f csv it's.nsys-rep");
    let output = run(command.env("PATH", folder.path("bin")).env("TMPDIR", folder.path("tmp")));
    assert_eq!(fs::read_dir(folder.path("tmp")).unwrap().count(), 0);
    output
}

fn folder_with_nsys(script: Option<&str>) -> TestFolder {
    let folder = TestFolder::with_trace("");
    for name in ["bin", "tmp"] {
        fs::create_dir(folder.path(name)).unwrap();
    }
    if let Some(script) = script {
        fs::write(folder.path("bin/nsys"), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(folder.path("bin/nsys"), PermissionsExt::from_mode(0o755)).unwrap();
    }
    folder
}

#[test]
fn an_nsys_rep_is_converted_by_the_users_nsys_in_a_private_folder() {
    let convert = |flags: &str| {
        format!(
            r#"[ "$*" = "export --type sqlite --output $5 {flags}${{5%.*}}.nsys-rep" ] && /bin/cp trace.sqlite "$5""#
        )
    };
    let with_payloads = format!(r#"[ -s "$8" ] && {}"#, convert("--include-json true "));
    let without_the_flag = format!(r#"{} || ! echo "unrecognised option '$6'" >&2"#, convert(""));
    for nsys in [with_payloads, without_the_flag] {
        let folder = folder_with_nsys(Some(&nsys));
        let expected = folder.succeed("stats -r cuda_gpu_kern_sum -f csv trace.sqlite").stdout;
        assert_eq!(stats_on_nsys_rep(&folder).stdout, expected);
        assert_eq!(folder.file_names(), ["bin", "it's.nsys-rep", "tmp", "trace.sqlite"]);
    }
}

#[test]
fn the_error_message_of_nsys_is_passed_on() {
    let output = stats_on_nsys_rep(&folder_with_nsys(Some("echo progress; echo 'Report is too new' >&2; exit 1")));
    assert!(!output.succeeded && output.stderr.ends_with("nsys could not convert it: Report is too new\n"));
}

#[test]
fn without_nsys_or_with_gpuscope_in_its_place_the_command_is_named() {
    let gpuscope = executable();
    let linked = folder_with_nsys(None);
    symlink(gpuscope, linked.path("bin/nsys")).unwrap();
    let wrapped = folder_with_nsys(Some(&format!(r#"exec '{gpuscope}' "$@""#)));
    for folder in [folder_with_nsys(None), linked, wrapped] {
        let CommandOutput { succeeded, stderr, .. } = stats_on_nsys_rep(&folder);
        assert!(!succeeded && stderr.lines().count() == 1, "{stderr}");
        assert!(stderr.contains(r"`nsys export --type sqlite --include-json true 'it'\''s.nsys-rep'`"), "{stderr}");
    }
}
