//! Tests that no command destroys an input or an unrelated file, and that outputs are written atomically.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use gpuscope_fixtures::{LAUNCHES, TestFolder, dump_tables, executable, ncu_folder, plain_text, run, sqlite_rows};

/// Returns a command in which a shell runs `setup` and then gpuscope.
fn after_shell(folder: &TestFolder, setup: &str, args: &str) -> Command {
    // Under nohup, the shell would inherit an ignored SIGHUP.
    let mut command = Command::new("env");
    command.args(["--default-signal", "sh", "-c", &format!("{setup}; exec \"$0\" {args}"), executable()]);
    command.current_dir(folder.path(""));
    command
}

fn read(folder: &TestFolder, name: &str) -> Vec<u8> {
    fs::read(folder.path(name)).unwrap()
}

#[test]
fn no_path_to_an_input_is_accepted_as_an_output() {
    let folder = ncu_folder();
    fs::rename(folder.path("launches"), folder.path("r.ncu-rep")).unwrap();
    fs::create_dir(folder.path("sub")).unwrap();
    symlink("r.ncu-rep", folder.path("soft")).unwrap();
    fs::hard_link(folder.path("r.ncu-rep"), folder.path("hard")).unwrap();
    for name in ["r.ncu-rep", "sub/../r.ncu-rep", "soft", "hard"] {
        for line in ["kernels -i r.ncu-rep --log-file", "kernels -i r --log-file", "export -t html r.ncu-rep -f -o"] {
            assert!(folder.fail(&format!("{line} {name}")).contains("would replace the input"), "{line} {name}");
        }
    }
    assert_eq!(read(&folder, "r.ncu-rep"), LAUNCHES);

    fs::hard_link(folder.path("trace.sqlite"), folder.path("x_nvtx_sum.csv")).unwrap();
    for name in ["train.py", "families.toml", "sub/own.toml", "trace.sqlite-wal"] {
        fs::write(folder.path(name), "").unwrap();
    }
    for line in [
        "stats -r nvtx_sum -o x --force-overwrite=true trace.sqlite",
        "kernels --log-file train.py python train.py",
        "kernels -i r.ncu-rep --section-folder sub --log-file sub/own.toml",
        "export -t html --families families.toml -f -o families.toml trace.sqlite",
        "export -t gsrep -f -o trace.sqlite-wal trace.sqlite",
        "export -t parquet -f -o planted trace.sqlite planted",
    ] {
        assert!(folder.fail(line).contains("would replace the input"), "{line}");
    }
}

#[test]
fn a_log_replaces_only_a_log_and_only_when_it_is_whole() {
    let folder = ncu_folder();
    assert!(folder.fail("kernels -i launches --log-file planted").contains("is no log"));
    assert!(folder.fail("kernels -o r --log-file r.gsrep true").contains("the name of a report"));
    fs::write(folder.path("log"), "old").unwrap();
    folder.fail("kernels -i missing --log-file log");
    assert_eq!(read(&folder, "log"), b"old");
    let page = folder.succeed("kernels -i launches --page session").stdout;
    assert_eq!(folder.succeed("kernels -i launches --page session --log-file log").stdout, "");
    assert_eq!(read(&folder, "log"), page.as_bytes());
    assert_eq!(folder.succeed("kernels -i launches --page session --log-file /dev/stdout").stdout, page);
    folder.succeed("kernels -i launches --page session --log-file /dev/null");
}

#[test]
fn a_data_set_that_gpuscope_did_not_write_is_kept() {
    let folder = TestFolder::with_trace("");
    fs::create_dir_all(folder.path("data/train")).unwrap();
    let rows = arrow_array::RecordBatch::try_from_iter([(
        "x",
        std::sync::Arc::new(arrow_array::Int64Array::from(vec![1])) as _,
    )])
    .unwrap();
    let file = fs::File::create(folder.path("data/train/part.parquet")).unwrap();
    let mut writer = parquet::arrow::ArrowWriter::try_new(file, rows.schema(), None).unwrap();
    writer.write(&rows).and_then(|()| writer.close()).unwrap();
    let theirs = read(&folder, "data/train/part.parquet");
    for arguments in ["data trace.sqlite", "data/train trace.sqlite", "data .", ". trace.sqlite"] {
        assert!(folder.fail(&format!("export -t parquet -f -o {arguments}")).contains("not from an export"));
    }
    assert_eq!(read(&folder, "data/train/part.parquet"), theirs);

    for input in [".", ".", "trace.sqlite"] {
        folder.succeed(&format!("export -t parquet -f -o own {input}"));
    }
    assert!(folder.path("own/StringIds.parquet").exists() && !folder.path("own/StringIds").exists());
}

#[test]
fn a_database_is_replaced_with_its_side_files() {
    let folder = TestFolder::with_trace("");
    folder.succeed("export -t sqlite -o clean trace.sqlite");
    let open = rusqlite::Connection::open(folder.path("live")).unwrap();
    open.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE theirs (x); INSERT INTO theirs VALUES (1)").unwrap();
    for ending in ["", "-wal", "-shm"] {
        fs::copy(folder.path(&format!("live{ending}")), folder.path(&format!("out{ending}"))).unwrap();
    }
    fs::write(folder.path("out-journal"), "stale").unwrap();
    fs::copy(folder.path("live-wal"), folder.path("gone-wal")).unwrap();
    drop(open);
    assert!(folder.fail("export -t sqlite -o gone trace.sqlite").contains("gone-wal is left from another database"));
    folder.succeed("export -t sqlite -f -o out trace.sqlite");
    assert_eq!(folder.file_names(), ["clean", "gone-wal", "live", "out", "trace.sqlite"]);
    assert_eq!(sqlite_rows(&folder.path("out"), "PRAGMA integrity_check", plain_text), ["ok"]);
    assert_eq!(dump_tables(&folder.path("out")), dump_tables(&folder.path("clean")));
}

#[test]
fn a_replaced_file_keeps_its_permissions_and_the_links_to_it() {
    let folder = TestFolder::with_trace("");
    symlink("real", folder.path("link")).unwrap();
    folder.succeed("export -t html -o link trace.sqlite");
    fs::set_permissions(folder.path("real"), PermissionsExt::from_mode(0o600)).unwrap();
    folder.succeed("export -t gsrep -f -o link trace.sqlite");
    assert!(folder.path("link").is_symlink() && read(&folder, "real").starts_with(&gpuscope_format::MAGIC));
    assert_eq!(folder.path("real").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn several_writers_of_one_name_leave_one_whole_output() {
    let folder = TestFolder::with_trace("");
    for (kind, file) in [("sqlite", ""), ("parquet", "/StringIds.parquet")] {
        folder.succeed(&format!("export -t {kind} -o {kind}-alone trace.sqlite"));
        for (flag, winners) in [("", 1), ("-f", 4)] {
            let start = |_| {
                folder.command(&format!("export -t {kind} {flag} -o {kind} trace.sqlite")).stderr(Stdio::null()).spawn()
            };
            let statuses = [(); 4].map(start).map(|writer| writer.unwrap().wait().unwrap());
            assert_eq!(statuses.iter().filter(|status| status.success()).count(), winners, "{kind} {flag}");
            assert!(read(&folder, &format!("{kind}{file}")) == read(&folder, &format!("{kind}-alone{file}")));
        }
    }
    assert_eq!(folder.file_names().len(), 5);
}

#[test]
fn a_dash_is_standard_output_and_missing_folders_are_made() {
    let folder = TestFolder::with_trace("");
    for kind in ["gsrep", "sqlite", "perfetto", "html"] {
        folder.succeed(&format!("export -t {kind} -o new/folder/{kind} trace.sqlite"));
        let printed = folder.command(&format!("export -t {kind} -o - trace.sqlite")).output().unwrap();
        assert!(printed.status.success() && printed.stdout == read(&folder, &format!("new/folder/{kind}")), "{kind}");
    }
    folder.succeed("export -t parquet -o new/other/tables/ trace.sqlite");
    folder.succeed("stats -r nvtx_sum -o new/reports/ trace.sqlite");
    assert!(folder.path("new/reports/trace_nvtx_sum.csv").exists());
    assert!(folder.fail("export -t parquet -o - trace.sqlite").contains("cannot go to standard output"));
    assert!(folder.fail("export -t gsrep -o out/ trace.sqlite").contains("name the file"));
    assert!(folder.fail("export -t folded -o failed/x trace.sqlite").contains("no CPU samples"));
    assert_eq!(folder.file_names(), ["new", "trace.sqlite"]);
}

#[test]
fn a_write_that_fails_names_the_output_and_keeps_the_old_one() {
    let folder = ncu_folder();
    folder.succeed("export -t gsrep trace.sqlite");
    folder.succeed("export -t parquet -o tables trace.gsrep");
    ["out", "x_nvtx_sum.csv"].iter().for_each(|name| fs::write(folder.path(name), "old").unwrap());
    let names = folder.file_names();
    let strings = read(&folder, "tables/StringIds.parquet");
    let exports = ["gsrep", "sqlite", "perfetto", "html"].map(|kind| format!("export -t {kind} -f -o out trace.gsrep"));
    for (line, output) in exports.iter().map(|line| (line.as_str(), "out")).chain([
        ("export -t parquet -f -o tables trace.gsrep", "tables"),
        ("stats -r nvtx_sum -o x --force-overwrite=true trace.gsrep", "x_nvtx_sum.csv"),
        ("kernels --list-sections --log-file out", "out"),
    ]) {
        // A limit on the size of files fails a write as a full disk does.
        let failed = run(&mut after_shell(&folder, "ulimit -f 0", line));
        assert!(!failed.succeeded && failed.stderr.contains(&format!(" {output}: ")), "{line}: {}", failed.stderr);
        assert_eq!(folder.file_names(), names);
    }
    assert_eq!([read(&folder, "out"), read(&folder, "x_nvtx_sum.csv")], [b"old"; 2]);
    assert_eq!(read(&folder, "tables/StringIds.parquet"), strings);
    for line in
        ["export -t html -o - trace.gsrep", "stats trace.gsrep", "kernels -i launches", "diff launches launches"]
    {
        let failed = run(&mut after_shell(&folder, "exec >/dev/full", line));
        assert!(!failed.succeeded && failed.stderr.contains("No space left"), "{line}: {}", failed.stderr);
    }
}

#[test]
fn a_signal_leaves_nothing_behind_unless_it_is_ignored() {
    let folder = TestFolder::with_trace("");
    // This script stands in for nsys, and blocks the export until the test lets it continue.
    let nsys = "#!/bin/sh\n: >started; while [ -e started ]; do sleep 0.05; done; cp trace.sqlite \"$5\"\n";
    fs::write(folder.path("script"), nsys).unwrap();
    assert!(Command::new("install").args(["script", "nsys"]).current_dir(folder.path("")).status().unwrap().success());
    fs::write(folder.path("r.nsys-rep"), "NVIDIA Tegra Profiler Report").unwrap();
    let names = folder.file_names();
    let signalled = |setup: &str, signal: i32| {
        let setup = format!("{setup}; export PATH=$PWD:$PATH TMPDIR=$PWD");
        let mut export = after_shell(&folder, &setup, "export -q -t parquet -o new/out r.nsys-rep").spawn().unwrap();
        while !folder.path("started").exists() {
            assert!(export.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(folder.file_names().len(), names.len() + 3);
        assert!(
            Command::new("sh").args(["-c", &format!("kill -{signal} {}", export.id())]).status().unwrap().success()
        );
        export
    };
    for signal in [signal_hook::consts::SIGHUP, signal_hook::consts::SIGTERM, signal_hook::consts::SIGUSR1] {
        let ending = signalled("true", signal).wait().unwrap();
        fs::remove_file(folder.path("started")).unwrap();
        assert_eq!((ending.signal(), folder.file_names()), (Some(signal), names.clone()));
    }
    let mut export = signalled("trap '' HUP", signal_hook::consts::SIGHUP);
    fs::remove_file(folder.path("started")).unwrap();
    assert!(export.wait().unwrap().success() && folder.path("new/out/StringIds.parquet").exists());
}

#[test]
fn a_spreadsheet_formula_after_white_space_is_escaped() {
    let folder = TestFolder::with_trace("");
    let sql = "SELECT ' =1' AS a, char(9) || '@x' AS b, char(160) || '+1' AS c, ' x=1' AS d";
    let printed = run(folder.command("query -f csv:nohdr").args([sql, "trace.sqlite"])).stdout;
    assert_eq!(printed, "' =1,'\t@x,'\u{a0}+1, x=1\n");
}
