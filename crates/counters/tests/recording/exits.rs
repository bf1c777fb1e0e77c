//! However a run ends, what was measured is kept.

use std::os::unix::process::ExitStatusExt;

use gpuscope_testing::{Running, Sandbox, eventually};

use super::{attempt, in_three_passes, launches_in, measure};

#[test]
fn each_launch_is_in_the_file_while_the_program_runs() {
    for (signal, number) in [("INT", 2), ("KILL", 9)] {
        let sandbox = Sandbox::counting();
        let running = Running::start(&mut in_three_passes(&sandbox, "", "launch a 2 await-input launch b 1"));
        eventually(|| launches_in(&sandbox).len() == 2);
        running.signal_group(signal);
        assert_eq!(running.finish().status.signal(), Some(number));
        assert_eq!(launches_in(&sandbox).len(), 2);
    }
}

#[test]
fn the_program_runs_on_without_its_launcher() {
    let sandbox = Sandbox::counting();
    let running = Running::start(&mut in_three_passes(&sandbox, "", "launch a 1 await-input launch b 2 show"));
    eventually(|| launches_in(&sandbox).len() == 1);
    running.signal("KILL");
    assert_eq!(running.finish().stdout, "3 0 0\n");
}

#[test]
fn the_exit_code_is_the_programs() {
    let failed = attempt("", "launch a 1 exit 5");
    failed.outcome.exits_with(5).says("the program exited with 5");
    assert_eq!(failed.counts(), "a=1");
    assert_eq!(attempt("", "launch a 1 raise 11").outcome.status.signal(), Some(11));
}

#[test]
fn the_program_can_be_ended_once_all_is_measured() {
    assert_eq!(measure("-c 2 --kill yes", "launch a 2 launch b 10000000000").counts(), "a=1 a=2");
}
