//! Clock control, against a stand-in for NVML.

use gpuscope_testing::{Running, Sandbox, eventually, run};

use super::{Measured, in_three_passes, kernels};

fn log(sandbox: &Sandbox) -> String {
    std::fs::read_to_string(sandbox.path("clocks.log")).unwrap_or_default()
}

#[test]
fn clocks_are_locked_only_when_asked() {
    for (flags, expected, locked) in
        [("", "", 0), ("--clock-control base", "locked reset ", 1), ("--clock-control boost", "locked reset ", 1)]
    {
        let sandbox = Sandbox::counting();
        let measured = Measured::of(&sandbox, &mut in_three_passes(&sandbox, flags, "launch a 2"));
        assert_eq!((&*log(&sandbox), measured.launches[1].row.clocks_locked), (expected, Some(locked)));
    }
}

#[test]
fn clocks_are_unlocked_after_any_signal() {
    for signal in ["INT", "TERM", "HUP", "KILL"] {
        let sandbox = Sandbox::counting();
        let running = Running::start(&mut in_three_passes(&sandbox, "--clock-control base", "launch a 1 await-input"));
        eventually(|| log(&sandbox) == "locked ");
        running.signal_group(signal);
        eventually(|| log(&sandbox) == "locked reset ");
        running.finish();
    }
}

#[test]
fn a_reset_launches_nothing() {
    let sandbox = Sandbox::counting();
    assert_eq!(run(&mut kernels(&sandbox, "--clock-control reset program init show")).exits_with(0).stdout, "");
    assert_eq!(log(&sandbox), "reset ");
}

#[test]
fn clocks_that_cannot_be_locked_are_a_warning_and_the_report_says_so() {
    let sandbox = Sandbox::counting();
    let mut command = in_three_passes(&sandbox, "--clock-control base", "launch a 1");
    let measured = Measured::of(&sandbox, command.env("STAND_IN_FORBIDS_CLOCKS", "1"));
    measured.outcome.exits_with(0).says("the clocks of Stand-in GPU are not locked");
    assert_eq!(measured.launches[0].row.clocks_locked, Some(0));
}
