//! A profiler inside the program gets what it would without us, and so does our report.

use gpuscope_model::Loss;
use gpuscope_model::tables::synchronization;
use gpuscope_testing::{NEWEST_CUDA, Release, STAND_IN, Sandbox, cuda_wheels, run};

/// Records a script that runs another tool inside the program, and returns what that tool has printed.
#[track_caller]
fn share(sandbox: &Sandbox, flags: &str, script: &str) -> String {
    let outcome = run(&mut sandbox.profile_with_cupti(flags, script));
    outcome.exits_with(0).says("(in program-with-cupti) uses CUPTI too");
    assert!(!outcome.stderr.contains("warning"), "{outcome:#?}");
    assert_eq!(sandbox.report().loss(), Loss::default());
    outcome.stdout
}

#[test]
fn each_tool_gets_the_records_that_it_asked_for() {
    let sandbox = Sandbox::new();
    let script = "launch before 1 tool-start launch during 1 query malloc 8 copy 8 sync tool-stop launch after 1 sync";
    let printed = share(&sandbox, "", script);
    assert_eq!(printed, "kernel during of 0 ms\ncall 211\ncall 17\ncall 31\nkind 38\ncall 131\nstopped\n");

    let report = sandbox.report();
    assert_eq!(report.kernels(), ["before", "during", "after"]);
    let (launch, wait) = ("cudaLaunchKernel_v7000", "cudaStreamSynchronize_v3020");
    assert_eq!(report.api_calls(), [launch, launch, "cudaMalloc_v3020", "cudaMemcpy_v3020", wait, launch, wait]);
    assert_eq!(report.rows::<synchronization::Row>().len(), 2);
}

#[test]
fn a_running_kernel_keeps_its_times_on_the_clock_of_each() {
    let printed = share(&Sandbox::new(), "", "init tool-start long-kernel 100 tool-stop");
    assert_eq!(printed, "kernel long of 100 ms\ncall 211\nstopped\n");
}

#[test]
fn another_tool_that_starts_again_gets_all_of_many_buffers() {
    let sandbox = Sandbox::new();
    let script = "init tool-start launch a 5000 tool-stop launch b 7 tool-start thread [ launch c 3 ] tool-stop";
    let printed = share(&sandbox, "", script);
    let kernels = |text: &str| ["a", "b", "c"].map(|name| text.matches(&format!("kernel {name} ")).count());
    assert_eq!(printed.split_terminator("stopped\n").map(kernels).collect::<Vec<_>>(), [[5000, 0, 0], [0, 0, 3]]);
    assert_eq!(sandbox.report().kernels().len(), 5010);
}

#[test]
fn our_capture_range_and_the_other_tools_are_independent() {
    let sandbox = Sandbox::new();
    let script = "init tool-start launch a 1 profiler-start launch b 1 profiler-stop launch c 1 profiler-start \
                  tool-stop launch d 1 profiler-stop";
    let printed = share(&sandbox, "-c cudaProfilerApi --capture-range-end repeat", script);
    let theirs: Vec<_> = printed.lines().filter_map(|line| line.strip_prefix("kernel ")?.split(' ').next()).collect();
    assert_eq!((theirs, sandbox.report().kernels()), (vec!["a", "b", "c"], vec!["b", "d"]));
}

#[test]
fn another_tool_gets_its_callbacks_and_takes_none_of_ours_when_it_leaves() {
    let sandbox = Sandbox::new();
    let script = "init subscribe subscribe sync watch-waits sync finalize sync subscribe launch k 1";
    assert_eq!(share(&sandbox, "", script), "refused\ncallback 1 126\n");
    assert_eq!((sandbox.report().rows::<synchronization::Row>().len(), sandbox.report().kernels()), (3, vec!["k"]));
}

#[test]
fn at_exit_the_other_tool_is_called_only_if_it_asks() {
    // These fit in one of our buffers, and overflow the other tool's.
    let with = |handler| {
        let sandbox = Sandbox::new();
        let printed = share(&sandbox, "", &format!("init {handler} tool-start launch k 25"));
        (printed.matches("kernel k").count(), sandbox.report().kernels().len())
    };
    assert_eq!(with("destroy-tool-at-exit").1, 25);
    assert_eq!(with("stop-tool-at-exit"), (25, 25));
}

#[test]
fn a_kind_that_cannot_be_shared_is_named() {
    let outcome = run(&mut Sandbox::new().profile_with_cupti("", "init tool-start tool-kind 12 launch k 1 tool-stop"));
    outcome.exits_with(0).says("was refused CUPTI's records of kind 12").says("1 kernel");
    assert!(outcome.stdout.starts_with("error 27\nkernel k"), "{outcome:#?}");
}

#[test]
fn another_tool_with_another_cupti_is_refused_and_named() {
    let sandbox = Sandbox::new();
    std::fs::copy(STAND_IN.join("libcupti.so.13"), sandbox.path("libcupti-2.so")).unwrap();
    let outcome = run(&mut sandbox.profile_with_cupti("--cupti ./libcupti-2.so", "launch k 1 subscribe launch k 1"));
    outcome.exits_with(0).says("(in program-with-cupti) asked for CUPTI").says("2 kernels").has_no_loss();
}

#[test]
#[ignore = "needs GPUSCOPE_CUDA_WHEELS"]
fn a_tool_can_use_the_v2_functions_where_cupti_has_them() {
    let record = |release| {
        let sandbox = Sandbox::new().of_release(release);
        let headers = cuda_wheels(NEWEST_CUDA).join("cu13/include");
        let libraries = format!("-L{} -Wl,--no-as-needed -l:libcuda.so.1 -l:libcupti.so.13", STAND_IN.display());
        assert!(sandbox.compile("profiler_v2", &format!("cc -isystem {} {libraries}", headers.display())));
        (run(&mut sandbox.gpuscope("profile -o report ./profiler_v2")), sandbox)
    };
    let (outcome, sandbox) = record(Release::NEWEST);
    outcome.exits_with(0).says("(in profiler_v2) uses CUPTI too").says("was refused CUPTI's user-defined records");
    assert_eq!(outcome.stdout, "user-defined records: error 27\nkernel during\ncall 211\ncall 17\nid 42, 0 dropped\n");
    assert_eq!(sandbox.report().kernels(), ["before", "during", "after"]);
    assert_eq!(record(Release::DRIVER_580).0.exits_with(0).stdout, "no v2\n");
}
