//! What is left after crashes and faults, and that the loss is counted.

use std::os::unix::process::ExitStatusExt;

use gpuscope_model::Loss;
use gpuscope_model::tables::nvtx;
use gpuscope_testing::{Running, Sandbox, executable, record, run};

#[test]
fn sigkill_of_the_program_loses_no_finished_kernel() {
    let sandbox = Sandbox::new();
    let running = Running::start(&mut sandbox.profile("", "launch empty 100000 await-input raise 9"));
    sandbox.await_report(|report| report.kernels().len() == 100_000);
    assert_eq!(running.finish().says("100,000 kernels").status.signal(), Some(9));
    assert_eq!(sandbox.report().loss(), Loss { unfinished_processes: 1, ..Loss::default() });
}

#[test]
fn sigkill_of_the_whole_group_leaves_a_readable_file_with_its_open_ranges() {
    let sandbox = Sandbox::new();
    let running = Running::start(&mut sandbox.profile("", "push train launch k 1000 sleep 600000"));
    sandbox.await_report(|report| report.kernels().len() == 1000 && report.nvtx("train").len() == 1);
    running.signal_group("KILL");
    running.finish();
    assert_eq!(sandbox.report().nvtx("train")[0].duration, None);
    run(&mut sandbox.gpuscope("stats -r cuda_gpu_kern_sum report.gsrep")).exits_with(0).says("incomplete");
}

#[test]
fn a_range_that_was_shown_open_is_stored_once() {
    let sandbox = Sandbox::new();
    let running = Running::start(&mut sandbox.profile("", "init push closes push stays push closes await-input pop"));
    sandbox.await_report(|report| report.rows::<nvtx::Row>().len() == 3);
    running.finish().exits_with(0);
    let report = sandbox.report();
    assert_eq!((report.closed("closes"), report.closed("stays")), (vec![true, false], vec![false]));
}

#[test]
fn the_program_outlives_a_killed_recorder() {
    let script = "launch k 1 say ready await-input launch k 300000 marks 1000000 say done";
    let sandbox = Sandbox::new();
    let mut running = Running::start(&mut sandbox.profile("", script));
    assert_eq!(running.line(), "ready");
    running.signal("KILL");
    assert_eq!(running.finish().stdout, "done\n");
}

#[test]
fn what_a_stalled_recorder_misses_is_counted() {
    let sandbox = Sandbox::new();
    let mut running =
        Running::start(&mut sandbox.profile("-t nvtx", "marks 1 say ready await-input marks 499999 say done"));
    assert_eq!(running.line(), "ready");
    running.signal("STOP");
    drop(running.child.stdin.take());
    assert_eq!(running.line(), "done");
    running.signal("CONT");
    running.finish().exits_with(0).says("dropped");
    let report = sandbox.report();
    assert_eq!(report.rows::<nvtx::Row>().len() as u64 + report.loss().dropped_records, 500_000);
}

#[test]
fn a_full_disk_leaves_the_program_running_and_says_so() {
    let sandbox = Sandbox::new();
    run(&mut sandbox.profile("", "init")).exits_with(0);
    // The collector is unpacked by now, so the limit meets only the report.
    let script = "ulimit -f 40; exec $0 profile -f -o report program launch k 50000 sleep 1500 launch k 50000 say done";
    let outcome = run(sandbox.command("sh").args(["-c", script, executable()]));
    assert_eq!(outcome.exits_with(0).says("cannot write the report").stdout, "done\n");
    assert!(sandbox.report().loss().unclosed);
}

#[test]
fn a_disk_that_hangs_neither_stalls_the_program_nor_loses_a_kernel() {
    let sandbox = Sandbox::new();
    assert!(sandbox.compile("slow_disk", "cc -shared -fPIC"));
    // In bursts, so that only the disk can hold the recorder up, and not a busy machine.
    let mut command = sandbox.profile("", &format!("{} say done", "launch k 25000 sleep 400 ".repeat(8)));
    let mut running = Running::start(command.env("LD_PRELOAD", sandbox.path("slow_disk")));
    assert_eq!(running.line(), "done");
    assert_eq!(sandbox.report().kernels().len(), 0);
    std::fs::write(sandbox.path("disk-is-back"), "").unwrap();
    running.finish().exits_with(0).has_no_loss();
    assert_eq!(sandbox.report().kernels().len(), 200_000);
}

/// `GPUSCOPE_KILLS` sets the number of kills.
#[test]
fn a_recorder_that_is_killed_at_any_moment_leaves_a_file_that_opens_and_a_program_that_ends() {
    let kills: u64 = std::env::var("GPUSCOPE_KILLS").map_or(6, |kills| kills.parse().unwrap());
    let script = format!("init say ready {} say done", "push step launch k 2000 pop sleep 40 ".repeat(30));
    let sandbox = Sandbox::new();
    for kill in 0..kills {
        let mut running = Running::start(&mut sandbox.profile("-f", &script));
        assert_eq!(running.line(), "ready");
        // The golden ratio spreads any number of moments evenly.
        std::thread::sleep(std::time::Duration::from_micros(kill * 741_641 % 1_200_000));
        running.child.kill().unwrap();
        assert_eq!(running.finish().stdout, "done\n");
        let report = sandbox.report();
        assert!(report.loss().unclosed && report.kernels().iter().all(|name| *name == "k"), "kill {kill}");
    }
}

#[test]
fn a_running_kernel_keeps_its_end_across_flushes() {
    let report = record("", "long-kernel 700 sleep 800");
    assert_eq!(report.only::<gpuscope_model::tables::kernel::Row>().duration, 700_000_000);
}

#[test]
fn a_kernel_that_outlasts_the_program_is_counted_as_invalid() {
    let sandbox = Sandbox::new();
    run(&mut sandbox.profile("", "launch short 2 long-kernel 600000")).exits_with(0).says("1 event has invalid times");
    assert_eq!(sandbox.report().kernels(), ["long", "short", "short"]);
}

#[test]
fn records_that_cupti_dropped_are_counted() {
    let sandbox = Sandbox::new();
    run(&mut sandbox.profile_with_cupti("", "launch k 1 drop 17")).says("17 records were dropped");
    assert_eq!(sandbox.report().loss().dropped_records, 17);
}

#[test]
fn records_behind_one_that_cupti_cannot_parse_are_counted_as_dropped() {
    let sandbox = Sandbox::new();
    // Of ten tries, one may come at the very end of a buffer.
    run(&mut sandbox.profile("", &"launch incomplete 1 launch k 20 ".repeat(10))).exits_with(0).says("were dropped");
    let report = sandbox.report();
    let records = 2 * 210 - report.kernels().len() - report.api_calls().len();
    assert!((1..=records as u64).contains(&report.loss().dropped_records));
}
