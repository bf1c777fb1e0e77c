//! The program inherits the same signals, descriptors and limits with gpuscope as without it.

use std::os::unix::process::ExitStatusExt;

use gpuscope_testing::{Running, Sandbox, eventually, executable, run};

const CHANGES: [&str; 6] = ["nothing", "ignore", "block", "open", "close", "limit"];

/// Returns the state that the program sees in each of its runs, after `change` was made and `launcher` has started it.
fn seen(sandbox: &Sandbox, change: &str, launcher: &str, script: &str) -> String {
    let words = format!("{change} {launcher} ./inherited show seen {script}");
    run(sandbox.command("./inherited").args(words.split_whitespace())).exits_with(0);
    let seen = std::fs::read_to_string(sandbox.path("seen")).unwrap();
    std::fs::remove_file(sandbox.path("seen")).unwrap();
    seen
}

fn prepared(sandbox: Sandbox) -> Sandbox {
    assert!(sandbox.compile("inherited", "cc"));
    for name in ["gpuscope", "nsys", "ncu"] {
        std::os::unix::fs::symlink(executable(), sandbox.path(name)).unwrap();
    }
    sandbox
}

#[test]
fn a_timeline_leaves_the_programs_state_as_it_is() {
    let sandbox = prepared(Sandbox::new());
    let unchanged = seen(&sandbox, "nothing", "", "");
    for change in CHANGES {
        let alone = seen(&sandbox, change, "", "");
        assert_eq!(alone == unchanged, change == "nothing", "{change}");
        for launcher in ["./gpuscope profile", "./gpuscope launch", "./nsys profile -t osrt -s process-tree"] {
            assert_eq!(seen(&sandbox, change, launcher, ""), alone, "{change}, {launcher}");
        }
    }
}

#[test]
fn each_run_that_collects_counters_leaves_the_programs_state_as_it_is() {
    let sandbox = prepared(Sandbox::counting());
    for change in ["nothing", "ignore-block-open-limit", "close"] {
        let alone = seen(&sandbox, change, "", "");
        for launcher in ["./gpuscope kernels", "./ncu", "./gpuscope explain --gpu-metrics-devices none"] {
            assert_eq!(seen(&sandbox, change, launcher, "program launch add 1"), alone, "{change}, {launcher}");
        }
        let launcher =
            "./gpuscope kernels --replay-mode application --metrics sm__inst_executed.sum,dram__bytes_read.sum";
        let replayed = seen(&sandbox, change, launcher, "program launch add 1");
        let runs = replayed.matches("Umask").count();
        assert!(runs > 1);
        assert_eq!(replayed, alone.repeat(runs), "{change}");
    }
}

#[test]
fn sigpipe_ends_the_program_only_if_it_would_anyway() {
    let sandbox = Sandbox::new();
    assert!(sandbox.compile("epipe", "cc"));
    run(sandbox.command("sh").args(["-c", "(trap '' PIPE; $0 profile ./epipe)", executable()]))
        .exits_with(0)
        .says("handled: Broken pipe");
    assert_eq!(run(&mut sandbox.gpuscope("profile ./epipe")).status.signal(), Some(13));
}

#[test]
fn closed_descriptors_and_ignored_signals_harm_neither_the_report_nor_the_exit_code() {
    let sandbox = prepared(Sandbox::new());
    let words = "ignore-block-close ./gpuscope profile -o report --stats=true program launch k 3 exit 7";
    run(sandbox.command("./inherited").args(words.split(' '))).exits_with(7);
    assert_eq!((sandbox.report().kernels().len(), sandbox.report().loss().is_complete()), (3, true));
}

#[test]
fn a_signal_that_was_ignored_at_the_start_reaches_a_later_handler() {
    let script = "trap '' TERM; exec $0 profile program report-signals say ready await-input";
    let sandbox = Sandbox::new();
    let mut running = Running::start(sandbox.command("sh").args(["-c", script, executable()]));
    assert_eq!(running.line(), "ready");
    running.signal("TERM");
    assert_eq!(running.line(), "TERM");
    running.finish().exits_with(0);
}

#[test]
fn a_hangup_under_nohup_ends_nothing_of_ours() {
    let script =
        "trap '' HUP; exec $0 profile -o report --export=sqlite program fork [ sleep 500 launch late 1 ] say ready";
    let sandbox = Sandbox::new();
    let mut running = Running::start(sandbox.command("sh").args(["-c", script, executable()]));
    assert_eq!(running.line(), "ready");
    eventually(|| {
        running.signal("HUP");
        running.child.try_wait().unwrap().is_some()
    });
    running.finish().exits_with(0);
    assert_eq!(sandbox.open("report.sqlite").kernels(), ["late"]);
}

#[test]
fn a_pipe_ends_when_the_program_closes_it() {
    // Each program waits for a file that the other end of its pipe makes only once the pipe has ended.
    let waits = "for i in $(seq 600); do test -e ended && touch seen && exit; sleep .05; done";
    for pipeline in [
        "$0 profile sh -c \"exec >&-; $1\" | { cat; touch ended; }",
        "$0 launch sh -c \"exec 5>&-; $1\" 5>&1 >/dev/null | { cat; touch ended; }",
        "{ yes; touch ended; } | $0 profile sh -c \"exec <&-; $1\"",
    ] {
        let sandbox = Sandbox::new();
        run(sandbox.command("sh").args(["-c", pipeline, executable(), waits])).exits_with(0);
        assert!(sandbox.path("seen").exists(), "{pipeline}");
    }
}
