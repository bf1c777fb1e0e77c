//! A recording survives what others do to its file, and harms no other file.

use std::fs;
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};

use gpuscope_model::tables::{api_call, kernel, nvtx};
use gpuscope_testing::{Outcome, Running, Sandbox, eventually, executable, run, skip};

/// The file that the run says it wrote.
fn written(outcome: &Outcome) -> &str {
    let line = outcome.stderr.lines().find_map(|line| line.strip_prefix("gpuscope: wrote "));
    line.and_then(|line| line.split_once(" (")).unwrap_or_else(|| panic!("{outcome:#?}")).0
}

fn has_kernel(sandbox: &Sandbox, file: &str) -> bool {
    gpuscope_engine::open(&sandbox.path(file)).is_ok() && !sandbox.open(file).kernels().is_empty()
}

/// Records to `out/r.gsrep`, and runs `script` once that has a kernel. The program then waits for its input to close.
fn disturbed(sandbox: &Sandbox, script: &str) -> Running {
    fs::create_dir(sandbox.path("tmp")).unwrap();
    let mut command = sandbox.gpuscope("profile -o out/r program launch before 1 await-input launch after 1");
    let running = Running::start(command.env("TMPDIR", sandbox.path("tmp")));
    eventually(|| has_kernel(sandbox, "out/r.gsrep"));
    run(sandbox.command("sh").args(["-ec", script])).exits_with(0);
    running
}

#[test]
fn the_report_is_whole_and_where_the_run_says_whatever_happened_to_its_file() {
    for (script, place, theirs) in [
        ("rm -r out; mkdir out", "out/r.gsrep", None),
        ("rm -r out", "out/r.gsrep", None),
        ("rm out/r.gsrep", "out/r.gsrep", None),
        (": > out/r.gsrep", "out/r.gsrep", None),
        ("rm -r out; echo theirs > out", "r.gsrep", Some("out")),
        ("mv out/r.gsrep moved", "moved", None),
        ("mv out moved", "moved/r.gsrep", None),
        ("echo theirs > new; mv new out/r.gsrep", "out/r.1.gsrep", Some("out/r.gsrep")),
        ("echo theirs > out/r.gsrep", "out/r.1.gsrep", Some("out/r.gsrep")),
        ("echo theirs > new; ln -sf ../new out/r.gsrep", "out/r.1.gsrep", Some("new")),
        ("printf damage | dd of=out/r.gsrep bs=1 seek=100 conv=notrunc", "out/r.1.gsrep", None),
    ] {
        let sandbox = Sandbox::new();
        let outcome = disturbed(&sandbox, script).finish();
        outcome.exits_with(0).says("during the run").has_no_loss();
        assert_eq!(sandbox.path(written(&outcome)), sandbox.path(place), "{script}");
        let report = sandbox.open(place);
        assert_eq!((report.kernels(), report.loss().is_complete()), (vec!["before", "after"], true), "{script}");
        assert!(theirs.is_none_or(|file| fs::read(sandbox.path(file)).unwrap() == b"theirs\n"), "{script}");
        assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0, "{script}");
    }
}

#[test]
fn a_run_that_is_killed_after_that_still_leaves_its_file() {
    for (script, place) in [("rm -r out; mkdir out", "out/r.gsrep"), ("rm -r out", "tmp/r.gsrep")] {
        let sandbox = Sandbox::new();
        let running = disturbed(&sandbox, script);
        eventually(|| has_kernel(&sandbox, place));
        running.signal_group("KILL");
        running.finish();
        assert_eq!(sandbox.open(place).kernels(), ["before"]);
    }
}

#[test]
fn a_folder_comes_back_only_when_the_program_has_ended() {
    let sandbox = Sandbox::new();
    let running = disturbed(&sandbox, "rm -r out");
    eventually(|| has_kernel(&sandbox, "tmp/r.gsrep"));
    assert!(!sandbox.path("out").exists());
    running.finish().says("wrote out/r.gsrep");
    assert_eq!(sandbox.open("out/r.gsrep").kernels(), ["before", "after"]);
    assert!(!sandbox.path("tmp/r.gsrep").exists());
}

#[test]
fn writers_of_one_name_all_keep_their_data() {
    let sandbox = Sandbox::new();
    run(&mut sandbox.profile("", "launch old 1")).exits_with(0);
    let start = |name| Running::start(&mut sandbox.profile("-f", &format!("launch {name} 1 say ready await-input")));
    let names = ["a", "b", "c", "d"];
    let mut runs = names.map(start);
    runs.iter_mut().for_each(|running| assert_eq!(running.line(), "ready"));
    for (name, running) in names.into_iter().zip(runs) {
        assert_eq!(sandbox.open(written(running.finish().exits_with(0).has_no_loss())).kernels(), [name]);
    }
    assert_ne!(sandbox.report().kernels(), ["old"]);
}

#[test]
fn replacing_a_report_disturbs_neither_its_reader_nor_its_other_names() {
    let sandbox = Sandbox::new();
    run(&mut sandbox.profile("", "launch old 1")).exits_with(0);
    let path = sandbox.path("report.gsrep");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    fs::hard_link(&path, sandbox.path("kept")).unwrap();
    let old = fs::read(&path).unwrap();
    let mut reader = fs::File::open(&path).unwrap();
    let mut read = Vec::new();
    run(&mut sandbox.profile("-f", "launch new 1")).exits_with(0);
    reader.read_to_end(&mut read).unwrap();
    assert!(read == old && fs::read(sandbox.path("kept")).unwrap() == old);
    assert_eq!(sandbox.report().kernels(), ["new"]);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn force_destroys_no_foreign_file_and_no_input() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("notes.gsrep"), "theirs").unwrap();
    run(&mut sandbox.gpuscope("profile -f -o notes true")).exits_with(1).says("is not a gpuscope report");
    symlink("notes.gsrep", sandbox.path("report.gsrep")).unwrap();
    run(&mut sandbox.profile("-f", "launch k 1")).exits_with(0);
    assert_eq!(fs::read(sandbox.path("notes.gsrep")).unwrap(), b"theirs");
    for program in ["cat ./report.gsrep", "dd if=report.gsrep", "cat < report.gsrep", "./report.gsrep"] {
        let script = format!("$0 profile -f -o report {program}");
        run(sandbox.command("sh").args(["-c", &script, executable()])).exits_with(1).says("is given to the program");
    }
    assert_eq!(sandbox.report().kernels(), ["k"]);
}

#[test]
fn the_exports_of_a_replaced_report_go_with_it_and_other_files_stay() {
    let sandbox = Sandbox::new();
    let exports = ["report.sqlite", "report.pftrace", "report_pqtdir"];
    run(&mut sandbox.profile("--export=sqlite,perfetto,parquet", "launch old 1")).exits_with(0);
    run(&mut sandbox.gpuscope("profile -f -o report no-such-program")).exits_with(127);
    assert!(exports.iter().all(|name| sandbox.path(name).exists()));
    run(sandbox.gpuscope("profile -f -o report true").args(exports)).exits_with(0);
    assert!(exports.iter().all(|name| sandbox.path(name).exists()));
    run(&mut sandbox.profile("-f", "launch new 1")).exits_with(0);
    assert!(exports.iter().all(|name| !sandbox.path(name).exists()));

    let theirs = ["report.sqlite", "report.pftrace", "report_pqtdir/data.parquet"];
    fs::create_dir(sandbox.path("report_pqtdir")).unwrap();
    theirs.iter().for_each(|name| fs::write(sandbox.path(name), "theirs").unwrap());
    run(&mut sandbox.profile("-f --export=sqlite,perfetto,parquet", "launch k 1")).says("gpuscope did not write");
    assert!(theirs.iter().all(|name| fs::read(sandbox.path(name)).unwrap() == b"theirs"));
}

#[test]
fn after_a_full_disk_the_summary_counts_what_the_file_holds() {
    if !run(Sandbox::new().command("unshare").args(["-rm", "true"])).status.success() {
        return skip("no mount namespace can be made");
    }
    let script = "mkdir disk; mount -t tmpfs -o size=$1 none disk; $0 profile -o disk/report program $2; cp disk/* .";
    let work = "launch k 300 marks 200 sleep 1200 launch k 100000 marks 50000 sleep 700 launch k 100000 say done";
    for size in ["24k", "200k"] {
        let sandbox = Sandbox::new();
        let outcome = run(sandbox.command("unshare").args(["-rm", "sh", "-ec", script, executable(), size, work]));
        assert_eq!(outcome.exits_with(0).says("No space left").says("incomplete").stdout, "done\n");
        assert!(!outcome.stderr.contains("nothing lost"));
        let said = |what: &str| {
            let summary = outcome.stderr.lines().find(|line| line.contains("recorded ")).unwrap();
            let number = summary.split_once(what).and_then(|(before, _)| before.split_whitespace().last());
            number.map_or(0, |number| number.replace(',', "").parse().unwrap())
        };
        let report = sandbox.report();
        let held = [
            report.rows::<kernel::Row>().len(),
            report.rows::<api_call::Row>().len(),
            report.rows::<nvtx::Row>().len(),
        ];
        assert_eq!([said("kernel"), said("API call"), said("NVTX event")], held, "{outcome:#?}");
        assert!(held[0] < 200_300 && report.loss().unclosed && report.loss().unreadable_bytes == 0);
    }
}
