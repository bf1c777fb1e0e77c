//! Recording with only the functions of older drivers and CUPTI releases, and with those of newer ones.

use gpuscope_model::tables::synchronization;
use gpuscope_testing::{Release, Sandbox, run};

const FOR_CUDA_12: &str = "pip install 'nvidia-cuda-cupti-cu12>=12.6'";

#[test]
#[ignore = "needs GPUSCOPE_CUDA_WHEELS"]
fn drivers_for_cuda_12_record_a_whole_timeline() {
    for release in
        [Release::DRIVER_535.with_cupti("12.1"), Release::DRIVER_535, Release::DRIVER_550, Release::DRIVER_570]
    {
        let sandbox = Sandbox::new().of_release(release);
        let script = "launch unseen 1 profiler-start push step launch k 2 query copy 8 graph 2 sync pop profiler-stop";
        let outcome = run(&mut sandbox.profile("-c cudaProfilerApi", script));
        assert!(!outcome.exits_with(0).has_no_loss().stderr.contains("warning"), "{release:?}: {outcome:#?}");
        let report = sandbox.report();
        assert_eq!(report.kernels(), ["k", "k", "node", "node"], "{release:?}");
        let calls = Vec::from_iter(report.api_calls().into_iter().map(|name| name.split('_').next().unwrap()));
        let launch = "cudaLaunchKernel";
        let expected = [launch, launch, "cudaMemcpy", "cudaGraphLaunch", "cudaStreamSynchronize"];
        assert_eq!(Vec::from_iter(calls.into_iter().filter(|name| name.starts_with("cuda"))), expected, "{release:?}");
        assert_eq!((report.rows::<synchronization::Row>().len(), report.nvtx("step").len()), (1, 1), "{release:?}");
    }
}

#[test]
#[ignore = "needs GPUSCOPE_CUDA_WHEELS"]
fn a_driver_for_cuda_12_is_never_told_to_get_cupti_13() {
    let sandbox = Sandbox::counting().of_release(Release::DRIVER_550.with_cupti("13.0"));
    for words in [
        "profile -f program launch k 1",
        "profile -f -t nvtx --gpu-metrics-devices all program launch k 1",
        "kernels program launch k 1",
        "explain -f program launch k 1",
        "doctor",
    ] {
        let outcome = run(&mut sandbox.gpuscope(words));
        let printed = [outcome.stderr, outcome.stdout].concat();
        assert!(printed.contains(FOR_CUDA_12), "{words}: {printed}");
        assert_eq!(printed.matches("pip install").count(), printed.matches(FOR_CUDA_12).count(), "{words}: {printed}");
    }
}

#[test]
#[ignore = "needs GPUSCOPE_CUDA_WHEELS"]
fn doctor_says_what_limits_counters() {
    let doctor = |release| {
        let printed = run(&mut Sandbox::new().of_release(release).gpuscope("doctor")).exits_with(0).stdout.clone();
        assert!(printed.contains("a trial program was recorded"), "{printed}");
        printed
    };
    let oldest = doctor(Release::DRIVER_535.with_cupti("12.1"));
    assert!(oldest.contains(FOR_CUDA_12) && oldest.contains("kernels are not replayed"), "{oldest}");
    let mismatched = doctor(Release::DRIVER_580.with_cupti("12.9"));
    assert!(mismatched.contains("'nvidia-cuda-cupti==13.0.*'") && !mismatched.contains("replayed"), "{mismatched}");
}

#[test]
fn the_hardware_trace_is_used_where_it_is_asked_for_and_exists() {
    for (sources, has_it, is_used, warns) in
        [("cuda-hw", true, true, false), ("cuda-hw", false, false, true), ("cuda", true, false, false)]
    {
        let sandbox = Sandbox::new();
        let mut command = sandbox.profile(&format!("-t {sources}"), "launch k 2");
        let printed = run(command.envs(has_it.then_some(("STAND_IN_BLACKWELL", "1")))).exits_with(0).stderr.clone();
        assert_eq!(printed.contains("stand-in: hardware trace"), is_used, "{printed}");
        assert_eq!(printed.contains("kernels are traced in software"), warns, "{printed}");
        assert_eq!(sandbox.report().kernels(), ["k"; 2]);
    }
}
