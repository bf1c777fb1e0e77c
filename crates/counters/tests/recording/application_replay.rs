//! Running the program once for each pass.

use gpuscope_testing::{Sandbox, run};

use super::{METRICS, attempt, kernels, measure};

const APPLICATION: &str = "--replay-mode application";

#[test]
fn each_run_adds_a_pass_for_all_launches() {
    let measured = measure(&format!("{APPLICATION} -k add"), "launch add 3 launch other 1 launch add 1 show");
    assert_eq!(measured.counts(), "add=1 add=2 add=3 add=5");
    assert_eq!(measured.outcome.says("for pass 3 of 3").stdout, "5 0 0\n".repeat(3));
    assert!(measured.passes < 12, "{}", measured.passes);
}

#[test]
fn processes_are_matched_across_runs() {
    assert_eq!(measure(APPLICATION, "fork [ launch a 2 ] wait launch b 1").counts(), "a=1 a=2 b=1");
}

#[test]
fn a_run_that_launches_something_else_is_an_error() {
    for (script, message) in [
        (
            "first-run [ launch a 1 ] later-run [ launch b 1 ]",
            "run 2 launched b with grid [1, 1, 1] and block [256, 1, 1] where",
        ),
        ("first-run [ launch a 1 ] later-run [ launch-wide a ]", "run 2 launched a with grid [528, 1, 1]"),
        ("init first-run [ launch a 1 ]", "run 2 launched nothing where the first run launched a"),
        ("launch a 1 later-run [ launch a 1 ]", "where the first run launched nothing"),
    ] {
        let measured = attempt(APPLICATION, script);
        measured.outcome.exits_with(1).says(message);
        assert_eq!(measured.counts(), "");
    }
}

#[test]
fn a_program_that_fails_is_not_run_again_unless_asked() {
    let stopped = attempt(APPLICATION, "launch a 1 show exit 3");
    assert_eq!(stopped.outcome.exits_with(3).says("passes that were left").stdout, "1 0 0\n");
    assert_eq!(measure(&format!("{APPLICATION} --check-exit-code no"), "launch a 1 exit 3").counts(), "a=1");
}

#[test]
fn a_range_is_measured_as_one() {
    let nested = "push step launch a 1 push step launch b 1 pop launch c 1 pop launch d 1 push step graph [ e f ] pop";
    assert_eq!(measure("--replay-mode app-range --nvtx-include step/", nested).counts(), "range=6 range=11");
    assert_eq!(measure("--replay-mode app-range --nvtx-include step/ -s 1", nested).counts(), "range=11");
    let started = "launch a 1 start step thread [ launch b 2 ] join end launch c 1";
    assert_eq!(measure("--replay-mode app-range --nvtx-include step", started).counts(), "range=5");

    let by_calls = measure("--replay-mode range", "launch a 1 profiler-start launch b 2 profiler-stop launch c 1");
    assert_eq!(by_calls.counts(), "range=5");
    by_calls.outcome.says("CUPTI cannot capture API calls");
    attempt("--replay-mode app-range", "launch a 1").outcome.says("no GPU work between cudaProfilerStart");
}

#[test]
fn every_run_keeps_the_huge_pages_that_the_recorder_does_without() {
    let sandbox = Sandbox::counting();
    let setting = "grep -h THP_enabled /proc/self/status";
    let own = run(sandbox.command("sh").args(["-c", setting])).stdout;
    let mut command = kernels(&sandbox, &format!("-o report {APPLICATION} --metrics {} sh -c", METRICS.join(",")));
    let outcome = run(command.arg(format!("program launch a 1; {setting} /proc/$PPID/status")));
    let recorders = "THP_enabled:\t0\n";
    assert_eq!(outcome.exits_with(0).stdout, [&own, recorders, &own, &own, &own, &own].concat());
}
