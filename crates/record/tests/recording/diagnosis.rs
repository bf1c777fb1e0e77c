//! No trace is empty without its cause and the fix.

use gpuscope_model::tables::notice;
use gpuscope_testing::{Running, STAND_IN, Sandbox, run};

fn has_notice(report: &gpuscope_testing::Report, text: &str) -> bool {
    report.rows::<notice::Row>().iter().any(|notice| notice.text.contains(text))
}

/// A library path whose `libcuda.so.1` cannot be loaded, also on a machine that has a real one.
fn broken_driver(sandbox: &Sandbox) -> std::path::PathBuf {
    std::fs::write(sandbox.path("libcuda.so.1"), "").unwrap();
    sandbox.path("")
}

#[test]
fn a_missing_driver_is_named() {
    let sandbox = Sandbox::new();
    let outcome = run(sandbox.gpuscope("profile /bin/true").env("LD_LIBRARY_PATH", broken_driver(&sandbox)));
    outcome.exits_with(0).says("the NVIDIA driver cannot be loaded").says("--gpus all");
}

#[test]
fn a_program_without_cuda_is_named() {
    run(&mut Sandbox::new().profile("", "say hello")).exits_with(0).says("never started CUDA");
}

#[test]
fn an_unusable_cupti_is_named_with_the_command_that_installs_one() {
    let sandbox = Sandbox::new();
    let outcome = run(&mut sandbox.profile("--cupti missing/libcupti.so", "launch k 1 say done"));
    assert_eq!(
        outcome.exits_with(0).says("missing/libcupti.so").says("pip install 'nvidia-cuda-cupti==13.0.*'").stdout,
        "done\n"
    );
    assert_eq!(sandbox.report().loss().untraced_processes, 1);
}

#[test]
fn a_process_that_lost_our_environment_is_named() {
    let sandbox = Sandbox::new();
    let words = "profile -o report env -u CUDA_INJECTION64_PATH program launch k 1 await-input";
    let running = Running::start(&mut sandbox.gpuscope(words));
    sandbox.await_report(|report| has_notice(report, "without our CUDA_INJECTION64_PATH"));
    running.finish().exits_with(0).says("the report lacks any CUDA work of process");
}

#[test]
fn an_earlier_subscriber_is_named() {
    run(&mut Sandbox::new().profile_with_cupti("", "subscribe launch k 1"))
        .exits_with(0)
        .says("already subscribed to CUPTI");
}

#[test]
fn a_profiler_that_takes_over_is_named_and_earlier_events_are_kept() {
    let sandbox = Sandbox::new();
    let running = Running::start(
        &mut sandbox.profile_with_cupti("", "launch ours 1 await-input take-over launch theirs 1 marks 1"),
    );
    sandbox.await_report(|report| report.kernels() == ["ours"]);
    running.finish().exits_with(0).says("has taken over CUPTI");
    assert_eq!((sandbox.report().kernels(), sandbox.report().nvtx("mark").len()), (vec!["ours"], 1));
}

#[test]
fn a_trigger_that_never_came_is_named() {
    run(&mut Sandbox::new().profile("-c cudaProfilerApi", "launch k 1")).says("never called cudaProfilerStart");
}

#[test]
fn the_collector_goes_elsewhere_if_the_cache_is_unusable() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("cache"), "a file, not a folder").unwrap();
    run(sandbox.profile("", "launch k 1").env("TMPDIR", sandbox.path("tmp"))).exits_with(0).says("1 kernel");
}

#[test]
fn doctor_records_a_trial() {
    let outcome = run(&mut Sandbox::new().gpuscope("doctor"));
    let cupti = STAND_IN.join("libcupti.so.13").display().to_string();
    for finding in ["Stand-in GPU", "CUPTI 13.0", &cupti, "a trial program was recorded", "Counters"] {
        assert!(outcome.exits_with(0).stdout.contains(finding), "{outcome:#?}");
    }
}

#[test]
fn doctor_fails_with_the_fix() {
    let sandbox = Sandbox::new();
    let no_cupti = run(&mut sandbox.gpuscope("doctor --cupti missing"));
    assert!(no_cupti.exits_with(1).stdout.contains("pip install 'nvidia-cuda-cupti==13.0.*'"), "{no_cupti:#?}");
    let no_driver = run(sandbox.gpuscope("doctor").env("LD_LIBRARY_PATH", broken_driver(&sandbox)));
    assert!(no_driver.exits_with(1).stdout.contains("Install the NVIDIA driver"), "{no_driver:#?}");
}
