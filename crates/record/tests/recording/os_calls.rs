//! Calls of the C library and of the kernel, from `testing/programs/blocking.c`.

use gpuscope_model::tables::{os_call, process};
use gpuscope_testing::{Running, Sandbox, run, skip};

const ALL_CALLS: &str = "profile -o report -t osrt --osrt-threshold 0";

fn blocking(compiler: &str) -> Option<Sandbox> {
    Some(Sandbox::new()).filter(|sandbox| sandbox.compile("blocking", compiler))
}

/// Returns false where the kernel forbids ptrace. The run must then have said so, and survived.
fn traces_system_calls(stderr: &str) -> bool {
    let is_forbidden = stderr.contains("there are no system calls");
    if is_forbidden {
        skip(stderr);
    }
    !is_forbidden
}

#[test]
fn every_thread_and_child_has_its_sleeps_locks_and_reads() {
    let sandbox = blocking("cc").unwrap();
    run(&mut sandbox.gpuscope(&format!("{ALL_CALLS} ./blocking"))).exits_with(7).says("2 processes").has_no_loss();
    let counts = sandbox.counts("osrt_sum");
    assert_eq!(["nanosleep", "pthread_mutex_lock", "readv", "pthread_join"].map(|name| counts[name]), [20, 28, 44, 1]);
    let report = sandbox.report();
    for call in report.rows::<os_call::Row>() {
        assert!(report.text(call.name) != "nanosleep" || call.duration >= 2_000_000);
        assert!(report.text(call.name) != "readv" || call.return_value == 1);
    }
    assert_eq!(report.rows::<process::Row>()[0].name.as_deref(), Some("blocking"));
}

#[test]
fn calls_below_the_threshold_and_free_locks_are_left_out() {
    let sandbox = blocking("cc").unwrap();
    run(&mut sandbox.gpuscope("profile -o report -t osrt --osrt-threshold 1999999 ./blocking")).exits_with(7);
    assert_eq!(
        (sandbox.counts("osrt_sum")["nanosleep"], sandbox.counts("osrt_sum").get("pthread_mutex_lock")),
        (20, None)
    );
    assert!(sandbox.report().rows::<os_call::Row>().iter().all(|call| call.duration >= 1_999_999));
}

#[test]
fn system_calls_are_counted_in_a_static_program_that_no_preload_reaches() {
    let Some(sandbox) = blocking("cc -static") else { return };
    let outcome = run(&mut sandbox.gpuscope("profile -o report -t osrt --syscall=process-tree ./blocking"));
    if traces_system_calls(&outcome.exits_with(7).stderr) {
        let counts = sandbox.counts("syscall_sum");
        assert_eq!(["clock_nanosleep", "readv", "execve"].map(|name| counts[name]), [20, 44, 1]);
    }
    assert_eq!(sandbox.report().rows::<os_call::Row>(), []);
}

#[test]
fn errno_cancellation_signals_and_job_control_are_as_without_us() {
    // With exceptions, a cancelled thread cleans up by unwinding through our wrapper.
    for compiler in ["cc", "cc -fexceptions", "cc -fsanitize=address"] {
        let Some(sandbox) = blocking(compiler) else { continue };
        assert_eq!(run(sandbox.command("./blocking").arg("rely")).stdout, "all held\n");
        // The leak checker needs ptrace for itself.
        for sources in ["osrt", "osrt --osrt-threshold 0", "syscall -e LSAN_OPTIONS=detect_leaks=0"] {
            let outcome = run(&mut sandbox.gpuscope(&format!("profile -f -o report -t {sources} ./blocking rely")));
            assert_eq!(outcome.exits_with(0).has_no_loss().stdout, "all held\n", "{compiler}, {sources}");
        }
    }
}

#[test]
fn the_users_own_preload_still_comes_first() {
    let sandbox = blocking("cc").unwrap();
    assert!(sandbox.compile("interposer", "cc -shared -fPIC -ldl"));
    let outcome = run(&mut sandbox.gpuscope(&format!("{ALL_CALLS} -e LD_PRELOAD=./interposer ./blocking")));
    assert_eq!((outcome.exits_with(7).stdout.len(), sandbox.counts("osrt_sum")["nanosleep"]), (20, 20));
}

#[test]
fn a_traced_program_outlives_a_killed_recorder_and_a_missing_one_is_an_error() {
    let sandbox = Sandbox::new();
    let mut running =
        Running::start(&mut sandbox.profile("-t osrt,syscall", "say ready await-input sleep 10 say alive"));
    assert_eq!(running.line(), "ready");
    running.signal("KILL");
    assert_eq!(running.finish().stdout, "alive\n");
    run(&mut sandbox.gpuscope("profile -t syscall no-such-program")).exits_with(127);
}
