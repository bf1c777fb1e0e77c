//! Crashes, kills and running out of memory, and the program's independence of the monitor.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;

use gpuscope_testing::{STAND_IN, run};

use super::{Monitored, STEP};

#[test]
fn each_bad_end_gets_one_dump_and_keeps_its_status() {
    for (end, reason, headline, code, signal) in [
        ("raise 11", "crash", "The program died of SIGSEGV.", None, Some(11)),
        ("raise 9", "kill", "The program died of SIGKILL.", None, Some(9)),
        ("exit 3", "crash", "The program exited with 3.", Some(3), None),
    ] {
        let monitored = Monitored::new();
        let outcome = monitored.run("", &format!("push open launch first 1 launch last 1 {end}"));
        outcome.says(headline).says("its last recorded launch was last.");
        assert_eq!((outcome.status.code(), outcome.status.signal()), (code, signal));
        let report = monitored.only(reason);
        assert_eq!((report.api_calls(), report.nvtx("open").len()), (vec!["cuLaunchKernel"; 2], 1));
        assert_eq!(monitored.files("").len(), 1);
    }
}

#[test]
fn the_crash_of_one_process_is_dumped_while_the_others_go_on() {
    let monitored = Monitored::new();
    let running = monitored.start("", "fork [ exec launch lost 1 raise 9 ]");
    monitored.await_file("crash");
    running.finish().exits_with(0).says("ended without running its exit handlers.").says("launch was lost.");
}

#[test]
fn running_out_of_memory_names_the_request() {
    let monitored = Monitored::new();
    let outcome =
        run(monitored.command("", "program allocate 1000000 allocate 3221225472").env("STAND_IN_MEMORY", "2000000"));
    outcome.exits_with(2).says("could not allocate 3.00 GiB");
    monitored.only("out-of-memory");
    assert!(monitored.files("crash").is_empty());
}

#[test]
fn an_allocation_in_a_thread_without_python_gets_the_line_that_waits_for_it() {
    let monitored = Monitored::new();
    let driver = STAND_IN.join("libcuda.so.1");
    assert!(monitored.sandbox.compile("allocating_thread", &format!("cc -shared -fPIC {}", driver.display())));
    let script = "import ctypes\nctypes.CDLL('./allocating_thread').allocate_in_thread(3072)\n";
    std::fs::write(monitored.sandbox.path("train.py"), script).unwrap();
    let outcome = run(monitored.command("", "python3 train.py").env("STAND_IN_MEMORY", "2000000"));
    outcome.exits_with(0).says("could not allocate 3.00 GiB.").says("train.py:2 in <module>");
}

#[test]
fn the_program_runs_on_while_the_monitor_is_stopped_and_after_it_dies() {
    let monitored = Monitored::new();
    // This is several times what the ring holds.
    let flood = "launch many 1000000";
    let mut running = monitored
        .start("", &format!("{STEP} say done await-input {flood} say flooded await-input sleep 2500 {STEP} say last"));
    running.signal("STOP");
    running.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    assert_eq!(running.line(), "flooded");
    running.signal("KILL");
    running.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    assert_eq!(running.line(), "last");
}

#[test]
fn a_program_that_never_connects_is_named_early_and_at_its_end() {
    let monitored = Monitored::new();
    let outcome = run(&mut monitored.command("--hang-after 0.02", "sleep 2"));
    outcome.exits_with(0).says("no process has started CUDA in 240 ms").says("no CUDA work was recorded");
    let connected = monitored.run("", &format!("{STEP} await-queue"));
    assert!(!connected.exits_with(0).stderr.contains("warning"), "{}", connected.stderr);
}
