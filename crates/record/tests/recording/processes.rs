//! The program behaves as it does without us, and all its processes are followed.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;

use gpuscope_model::tables::{kernel, process};
use gpuscope_testing::{Running, Sandbox, eventually, executable, record, run};

#[test]
fn output_and_exit_code_are_the_programs() {
    let outcome = run(&mut Sandbox::new().profile("", "launch k 3 say hello exit 42"));
    assert_eq!(outcome.stdout, "hello\n");
    outcome.exits_with(42).says("1 process, 3 kernels").says("next: gpuscope stats report.gsrep");
}

#[test]
fn workers_by_fork_spawn_and_shell_each_appear_once() {
    let sandbox = Sandbox::new();
    let script = "program fork [ launch forked 1 _exit 0 ] fork [ exec launch spawned 1 ] wait; program launch shell 1";
    run(sandbox.gpuscope("profile -o report sh -c").arg(script)).exits_with(0).says("3 processes").has_no_loss();
    let report = sandbox.report();
    assert_eq!(BTreeSet::from_iter(report.kernels()), BTreeSet::from(["forked", "shell", "spawned"]));
    let launched: BTreeSet<_> = report.rows::<kernel::Row>().iter().map(|kernel| kernel.process).collect();
    assert_eq!((launched.len(), report.rows::<process::Row>().len()), (3, 3));
}

#[test]
fn a_fork_after_cuda_started_repeats_nothing_and_keeps_its_nvtx() {
    let script =
        "domain d domain-push batch launch k 5 fork [ domain-push batch domain-pop domain-pop ] wait domain-pop";
    let report = record("", script);
    assert_eq!(report.kernels().len(), 5);
    let (batches, domains) = (report.nvtx("batch"), report.nvtx("d"));
    assert_eq!(report.closed("batch"), [true, true]);
    let pids =
        |rows: &[gpuscope_model::tables::nvtx::Row]| rows.iter().map(|row| row.thread.pid()).collect::<BTreeSet<_>>();
    assert_eq!((batches.len(), pids(&batches).len()), (2, 2));
    assert_eq!(pids(&domains), pids(&batches));
}

#[test]
fn correlation_ids_stay_apart_across_exec() {
    let sandbox = Sandbox::new();
    let running = Running::start(&mut sandbox.profile("", "launch old 50 await-input exec launch new 50"));
    sandbox.await_report(|report| report.kernels().len() == 50);
    running.finish().exits_with(0).says("1 process, 100 kernels");
    let ids: BTreeSet<_> = sandbox.report().rows::<kernel::Row>().iter().map(|kernel| kernel.correlation).collect();
    assert_eq!(ids.len(), 100);
}

#[test]
fn a_process_left_running_is_waited_for_unless_told_otherwise() {
    assert_eq!(record("", "fork [ sleep 300 launch orphan 1 ]").kernels(), ["orphan"]);

    let sandbox = Sandbox::new();
    let mut running =
        Running::start(&mut sandbox.profile("--wait primary", "fork [ await-input say left ] launch k 1"));
    eventually(|| running.child.try_wait().unwrap().is_some());
    assert_eq!(running.finish().exits_with(0).stdout, "left\n");
}

#[test]
fn the_children_of_a_shell_that_became_gpuscope_are_not_waited_for() {
    let sandbox = Sandbox::new();
    let script = "exec 3<&0; program await-input say sibling <&3 & exec $0 profile program launch k 1";
    let mut running = Running::start(sandbox.command("sh").args(["-c", script, executable()]));
    eventually(|| running.child.try_wait().unwrap().is_some());
    assert_eq!(running.finish().exits_with(0).stdout, "sibling\n");
}

#[test]
fn a_signal_reaches_the_program_once_whether_sent_to_us_or_to_the_group() {
    let sandbox = Sandbox::new();
    let mut running = Running::start(&mut sandbox.profile("", "report-signals launch k 1 say ready await-input"));
    assert_eq!(running.line(), "ready");
    running.signal_group("INT");
    assert_eq!(running.line(), "INT");
    sandbox.await_report(|report| report.kernels() == ["k"]);
    running.signal("TERM");
    assert_eq!(running.line(), "TERM");
    assert_eq!(running.finish().exits_with(0).has_no_loss().stdout, "");
}

#[test]
fn ctrl_c_ends_us_as_it_ends_the_program_and_the_report_is_written() {
    let sandbox = Sandbox::new();
    let running = Running::start(&mut sandbox.profile("", "launch k 1 sleep 600000"));
    sandbox.await_report(|report| report.kernels() == ["k"]);
    running.signal_group("INT");
    assert_eq!(running.finish().says("wrote report.gsrep").status.signal(), Some(2));
    assert!(!sandbox.report().loss().unclosed);
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let script = "trap '' HUP; exec $0 profile program init raise 1 say survived";
    assert_eq!(run(Sandbox::new().command("sh").args(["-c", script, executable()])).exits_with(0).stdout, "survived\n");
}
