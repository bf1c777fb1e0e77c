//! Counters with only the functions of drivers for CUDA 12.

use gpuscope_testing::{Release, Sandbox};

use super::{METRICS, Measured, in_three_passes};

fn measure_in(sandbox: &Sandbox, flags: &str, script: &str) -> Measured {
    let measured = Measured::of(sandbox, &mut in_three_passes(sandbox, &format!("-f {flags}"), script));
    measured.outcome.exits_with(0);
    measured
}

#[test]
#[ignore = "needs GPUSCOPE_CUDA_WHEELS"]
fn drivers_550_and_570_replay_kernels_and_the_nodes_of_graphs() {
    for release in [Release::DRIVER_550, Release::DRIVER_570] {
        let measured = measure_in(&Sandbox::counting().of_release(release), "", "launch a 2 graph [ b zero c ] show");
        assert!(!measured.outcome.stderr.contains("warning"), "{:#?}", measured.outcome);
        assert_eq!((&*measured.counts(), &*measured.outcome.stdout), ("a=1 a=2 b=3 c=1", "1 0 0\n"), "{release:?}");
    }
}

#[test]
#[ignore = "needs GPUSCOPE_CUDA_WHEELS"]
fn driver_535_runs_each_kernel_once_and_gets_all_passes_in_other_ways() {
    let sandbox = Sandbox::counting().of_release(Release::DRIVER_535);
    let once = measure_in(&sandbox, "", "launch a 2 show");
    assert_eq!(once.outcome.says("arguments that the driver cannot list").stdout, "2 0 0\n");
    assert_eq!(once.numbers(METRICS[0]), [1.0, 2.0]);
    assert_eq!(measure_in(&sandbox, "--replay-mode application", "launch a 2").counts(), "a=1 a=2");
    assert_eq!(measure_in(&sandbox, "--replay-mode rotate", "repeat 100 [ launch a:7 1 ]").counts(), "a=7");

    let whole = measure_in(&sandbox, "--replay-mode application --graph-profiling graph", "graph [ a b ]");
    assert_eq!(whole.counts(), "graph=3");
    let nodes = measure_in(&sandbox, "", "launch a 1 graph [ a b ] show");
    assert_eq!(nodes.outcome.says("the driver is from before CUDA 12.3").stdout, "3 0 0\n");
    let rotated = measure_in(&sandbox, "--replay-mode rotate", "graphs 50 [ a:7 b:7 ] show");
    assert_eq!(rotated.outcome.says("this version of the NVIDIA driver has no cuFuncGetName").stdout, "100 0 0\n");
}

#[test]
#[ignore = "needs GPUSCOPE_CUDA_WHEELS"]
fn without_an_event_of_the_context_a_waiting_kernel_does_not_hang_the_program() {
    let sandbox = Sandbox::counting().of_release(Release::DRIVER_550);
    let measured = measure_in(&sandbox, "", "memory pinned launch spins 1 set-flag 1 launch after 1 show");
    assert_eq!(measured.outcome.says("spins was not measured").stdout, "1 0 1\n");
    assert_eq!(measured.counts(), "after=1");
}
