//! nsys's command lines, and the name of the report.

use gpuscope_model::tables::process;
use gpuscope_testing::{Sandbox, run};

#[test]
fn command_lines_that_people_paste_run() {
    for (flags, warnings) in [
        ("-o X.nsys-rep --trace-fork-before-exec=true --cuda-graph-trace=node --delay 0 --duration 60", 0),
        ("-o X -f true -t cuda,nvtx,python-gil -c cudaProfilerApi --capture-range-end repeat -e A=1,B=1", 1),
        (
            "-s none -t nvtx,cuda -o X --force-overwrite=true --capture-range=cudaProfilerApi --capture-range-end=stop",
            0,
        ),
        ("-o X -w true -t cuda,nvtx,osrt,cudnn,cublas --cpuctxsw=none --cuda-memory-usage=true -x true", 2),
        ("-o X --gpu-metrics-device=all --python-backtrace=cuda --", 1),
        ("-o X -t cuda-sw,nvtx,cuDNN --cuda-graph-trace=node:nvtx-precapture --cuda-trace-scope=process-tree", 2),
        ("-o X -c cudaProfilerApi --capture-range-end=repeat:2:async --cuda-trace-scope=system-wide", 1),
    ] {
        let sandbox = Sandbox::new();
        let outcome =
            run(&mut sandbox.gpuscope(&format!("profile {flags} program profiler-start launch k 1 profiler-stop")));
        assert_eq!(outcome.exits_with(0).stderr.matches("warning").count(), warnings, "{flags}: {outcome:#?}");
        assert_eq!(sandbox.open("X.gsrep").kernels(), ["k"]);
    }
}

#[test]
fn stats_and_export_follow_the_run() {
    let sandbox = Sandbox::new();
    let outcome = run(&mut sandbox.profile("--export=sqlite --stats=true", "launch my_kernel 2 exit 3"));
    assert!(outcome.exits_with(3).stdout.contains("my_kernel"), "{outcome:#?}");
    assert_eq!(sandbox.open("report.sqlite").kernels(), ["my_kernel"; 2]);
}

#[test]
fn commands_run_when_recording_begins_and_after_the_exports() {
    let sandbox = Sandbox::new();
    let session = format!("callbacks-{}", std::process::id());
    let mut command = sandbox.gpuscope(&format!("profile -o report --export sqlite --session-new {session}"));
    command.arg("--after-collection-start=echo $NSYS_CALLBACK_NAME $NSYS_SESSION_NAME > new; mv new started");
    command.arg("--after-report-ready=ls $NSYS_REPORT_PATH report.sqlite; exit 4");
    // The program waits for the first command, and fails if that runs before the capture range.
    let script = "test ! -e started && program profiler-start launch k 1 && until cat started; do sleep .05; done";
    let outcome = run(command.args(["-t", "cuda,osrt", "-c", "cudaProfilerApi", "sh", "-c", script]));
    let listed = format!("{}\nreport.sqlite\n", sandbox.path("report.gsrep").display());
    outcome.exits_with(0).says(&listed).says("--after-report-ready failed (exit status: 4)");
    assert_eq!(outcome.stdout, format!("after-collection-start {session}\n"));
    assert_eq!(outcome.stderr.matches("warning").count(), 1, "{outcome:#?}");
}

#[test]
fn an_unknown_flag_is_an_error_with_a_suggestion() {
    let outcome = run(&mut Sandbox::new().profile("--capture-rang=nvtx", "say ran"));
    assert_eq!(outcome.exits_with(2).says("--capture-range").stdout, "");
}

#[test]
fn the_programs_own_flags_are_left_alone() {
    let outcome = run(&mut Sandbox::new().gpuscope("profile -f printf %s| -f true --help -o"));
    assert_eq!(outcome.exits_with(0).stdout, "-f|true|--help|-o|");
}

#[test]
fn a_report_is_replaced_only_with_force() {
    let sandbox = Sandbox::new();
    run(&mut sandbox.profile("", "launch first 1")).exits_with(0);
    for flags in ["", "-f false"] {
        let refused = run(&mut sandbox.profile(flags, "say ran"));
        assert_eq!(refused.exits_with(1).says("report.gsrep exists already").stdout, "");
    }
    run(&mut sandbox.gpuscope("profile -f -o report no-such-program"))
        .exits_with(127)
        .says("cannot run no-such-program");
    assert_eq!(sandbox.report().kernels(), ["first"]);
    run(&mut sandbox.profile("-f", "launch second 1")).exits_with(0);
    assert_eq!(sandbox.report().kernels(), ["second"]);
}

#[test]
fn reports_without_a_name_are_numbered() {
    let sandbox = Sandbox::new();
    for (kernel, file) in [("a", "report1.gsrep"), ("b", "report2.gsrep")] {
        run(&mut sandbox.gpuscope(&format!("profile program launch {kernel} 1"))).exits_with(0);
        assert_eq!(sandbox.open(file).kernels(), [kernel]);
    }
}

#[test]
fn the_name_can_hold_the_programs_pid_and_variables() {
    let sandbox = Sandbox::new();
    let outcome =
        run(sandbox.gpuscope("profile -o out/p_%p_%q{RANK} sh -c").arg("echo $$; exec program init").env("RANK", "5"));
    let pid = outcome.exits_with(0).stdout.trim();
    assert_eq!(sandbox.open(&format!("out/p_{pid}_5.gsrep")).only::<process::Row>().process.pid().to_string(), pid);
}

#[test]
fn an_unwritable_output_is_refused_before_the_program_runs() {
    let outcome = run(&mut Sandbox::new().gpuscope("profile -o /proc/report program say ran"));
    assert_eq!(outcome.exits_with(1).says("cannot write /proc/report.gsrep").stdout, "");
}
