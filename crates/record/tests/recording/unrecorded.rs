//! A process that could not be recorded is counted, and one that had nothing to record is not.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use gpuscope_model::Loss;
use gpuscope_testing::{Outcome, Running, Sandbox, eventually, executable, run, skip};

/// The stand-in's program, with nothing in its environment but the path of the stand-in's libraries.
const BARE: &str = "env -i LD_LIBRARY_PATH=$LD_LIBRARY_PATH $LD_LIBRARY_PATH/program";

/// Runs `script` after a process that is recorded, and checks the count in the summary and in the file.
#[track_caller]
fn lacks(count: u64, sandbox: &Sandbox, launcher: &str, flags: &str, script: &str) -> Outcome {
    let words = format!("{launcher} $0 profile -f -o report {flags} sh -ec \"$1\"");
    let script = format!("program launch k 1 marks 1; {script}");
    let outcome = run(sandbox.command("sh").args(["-c", &words, executable(), &script]));
    outcome.exits_with(0);
    let loss = sandbox.report().loss();
    // A short-lived process may end before it is inspected.
    assert_eq!(loss.untraced_processes + loss.uninspected_processes, count, "{script}: {outcome:#?}");
    assert_states(&outcome, &loss);
    assert!(count == 0 || !outcome.stderr.contains("nothing lost"), "{script}: {outcome:#?}");
    outcome
}

/// Checks that a command has stated each of the two counts of missing processes, and neither one that is zero.
#[track_caller]
fn assert_states(outcome: &Outcome, loss: &Loss) {
    for (count, text) in [
        (loss.untraced_processes, "could not be traced"),
        (loss.uninspected_processes, "ended before gpuscope could tell"),
    ] {
        assert_eq!(outcome.stderr.contains(text), count > 0, "{outcome:#?}");
        if count > 0 {
            outcome.says(&format!("{count} {} {text}", if count == 1 { "process" } else { "processes" }));
        }
    }
}

/// Without perf events, only processes that live for a while are found.
fn has_process_events() -> bool {
    let outcome = run(&mut Sandbox::new().profile("--cpuctxsw process-tree", "init"));
    let has = !outcome.stderr.contains("no CPU samples");
    if !has {
        skip("perf events are forbidden");
    }
    has
}

#[test]
fn a_child_without_our_variables_is_counted_however_short_it_is() {
    if !has_process_events() {
        return;
    }
    let sandbox = Sandbox::new();
    for script in [
        format!("{BARE} launch k 1"),
        format!("{BARE} marks 1"),
        format!("exec {BARE} launch k 1"),
        format!("({BARE} launch k 1 &)"),
        "env -u CUDA_INJECTION64_PATH program marks 1 launch k 1 sleep 300".to_owned(),
        "env -u NVTX_INJECTION64_PATH program marks 1 launch k 1 sleep 300".to_owned(),
        "env -u GPUSCOPE_SESSION program launch k 1".to_owned(),
        "env GPUSCOPE_SESSION=overwritten program launch k 1".to_owned(),
    ] {
        lacks(1, &sandbox, "", "", &script).says("the report lacks any");
    }
    for command in ["stats", "analyze"] {
        assert_states(&run(&mut sandbox.gpuscope(&format!("{command} report.gsrep"))), &sandbox.report().loss());
    }
    let many = lacks(40, &sandbox, "", "", &format!("for i in $(seq 40); do {BARE} launch k 1; done"));
    assert_eq!(many.stderr.matches("the report lacks").count(), 5);
}

#[test]
fn a_child_that_had_nothing_to_record_is_not_counted() {
    if !has_process_events() {
        return;
    }
    let sandbox = Sandbox::new();
    assert!(sandbox.compile("no_perf", "cc -static"));
    for (flags, script) in [
        ("", "for i in $(seq 40); do env -i /bin/true; done; env -i /bin/sleep .3"),
        ("", "./no_perf true; program sleep 300"),
        ("-t cuda", "env -u NVTX_INJECTION64_PATH program launch k 1 sleep 300"),
        ("-t cuda,mpi", "env -u LD_PRELOAD program launch k 1 sleep 300"),
        ("-t osrt", "for i in $(seq 40); do /bin/true; (:); done"),
    ] {
        lacks(0, &sandbox, "", flags, script).says("nothing lost");
    }
}

#[test]
fn children_that_preloading_misses_are_counted() {
    if !has_process_events() {
        return;
    }
    let sandbox = Sandbox::new();
    assert!(sandbox.compile("no_perf", "cc -static"));
    for script in ["env -i /bin/true", "LD_PRELOAD= /bin/true", "GPUSCOPE_QUEUE= sleep .3", "./no_perf || :"] {
        lacks(1, &sandbox, "", "-t osrt", script).says("any OS runtime calls");
    }
    if sandbox.compile("ring", "mpicc.mpich -Wno-stringop-overflow") {
        lacks(1, &sandbox, "", "-t mpi", "env -u LD_PRELOAD mpirun.mpich -n 1 ./ring || :").says("any MPI calls");
    }
}

#[test]
fn a_child_in_another_namespace_is_counted() {
    let sandbox = Sandbox::new();
    if !run(sandbox.command("unshare").args(["-rn", "true"])).status.success() {
        return skip("no network namespace can be made");
    }
    lacks(1, &sandbox, "", "", "unshare -rn program launch k 1 sleep 500").says("same network namespace");
    lacks(0, &sandbox, "", "", "unshare -rn sleep .3");
    lacks(1, &sandbox, "", "-t osrt", "unshare -r sleep .5").says("from its namespace");
}

#[test]
fn a_setuid_child_is_counted() {
    let sandbox = Sandbox::new();
    if sandbox.path("").metadata().unwrap().uid() != 0 {
        // Only root can give a file away, so this is no fault of the machine.
        return;
    }
    std::fs::copy("/bin/sleep", sandbox.path("setuid")).unwrap();
    std::os::unix::fs::chown(sandbox.path("setuid"), Some(65534), None).unwrap();
    std::fs::set_permissions(sandbox.path("setuid"), std::fs::Permissions::from_mode(0o4755)).unwrap();
    lacks(1, &sandbox, "", "-t osrt", "./setuid .5").says("(setuid)");
}

#[test]
fn without_perf_events_children_are_found_in_proc_and_no_more_is_claimed_than_is_known() {
    let sandbox = Sandbox::new();
    assert!(sandbox.compile("no_perf", "cc"));
    lacks(1, &sandbox, "./no_perf", "", &format!("{BARE} launch k 1 sleep 800"));
    lacks(1, &sandbox, "./no_perf", "-t nvtx", &format!("({BARE} marks 1 sleep 800 &)"));
    lacks(1, &sandbox, "./no_perf", "-t osrt", "env -i /bin/sleep .8");
    let unseen = lacks(0, &sandbox, "./no_perf", "", "env -i /bin/sleep .3; for i in $(seq 40); do /bin/true; done");
    assert!(!unseen.says("may have gone unseen").stderr.contains("nothing lost"));
}

#[test]
fn a_child_that_outlives_the_recording_is_counted() {
    let sandbox = Sandbox::new();
    let mut running =
        Running::start(&mut sandbox.profile("--wait primary", "fork [ await-input launch late 1 ] launch k 1"));
    eventually(|| running.child.try_wait().unwrap().is_some());
    assert!(!running.finish().says("still running when the recording ended").stderr.contains("nothing lost"));
    assert_eq!(sandbox.report().loss().untraced_processes, 1);
}
