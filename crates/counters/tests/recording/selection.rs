//! Which launches are measured.

use gpuscope_testing::{Sandbox, run};

use super::{Measured, attempt, kernels, measure};

#[test]
fn filters_see_every_launch_in_order() {
    let script = "launch _Z4gemmv 2 push step launch add 2 launch _Z4gemmv 1 pop profiler-start launch add 1 profiler-stop launch add 1";
    for (flags, counts) in [
        ("", "gemm=1 gemm=2 add=3 add=4 gemm=5 add=6"),
        ("--disable-profiler-start-stop -k add", "add=3 add=4 add=6 add=7"),
        ("-k regex:^ge -s 1 -c 2", "gemm=2 gemm=5"),
        ("-k _Z4gemmv --kernel-name-base mangled -c 1", "gemm=1"),
        ("-k add --launch-skip-before-match 3", "add=4 add=6"),
        ("--kernel-id :7:add:2", "add=4"),
        ("--nvtx --nvtx-include step/", "add=3 add=4 gemm=5"),
        ("--nvtx-exclude step/", "gemm=1 gemm=2 add=6"),
        ("--profile-from-start off", "add=6"),
    ] {
        assert_eq!(measure(flags, script).counts(), counts, "{flags}");
    }
    assert_eq!(measure("-c 1 --filter-mode per-launch-config", "launch a 2 launch-wide a").counts(), "a=1 a=3");
    attempt("--devices 1", script).outcome.exits_with(0).says("no launch passed the filters");
}

#[test]
fn a_launch_keeps_its_nvtx_ranges() {
    let measured = measure("", "start job push outer push inner launch a 1");
    let ranges = measured.launches[0].ranges.iter().map(|range| (&*range.name, range.range_id.is_some()));
    assert_eq!(Vec::from_iter(ranges), [("outer", false), ("inner", false), ("job", true)]);
}

#[test]
fn child_processes_can_be_left_out() {
    assert_eq!(
        measure("--target-processes application-only", "fork [ launch child 1 ] wait launch parent 1").counts(),
        "parent=1"
    );
}

#[test]
fn collectives_are_listed_and_use_up_no_count() {
    let measured = attempt("-c 1", "launch ncclDevKernel_AllReduce 2 graph [ a ncclDevKernel_AllReduce ] launch b 2");
    assert_eq!(measured.counts(), "b=5");
    measured.outcome.says("skipped 3 × ncclDevKernel_AllReduce: a collective").says("skipped 1 × a");
}

#[test]
fn a_misspelt_metric_stops_the_run_before_the_program_starts() {
    let sandbox = Sandbox::counting();
    let outcome = run(&mut kernels(&sandbox, "--metrics sm__inst_exectued.sum program init show"));
    assert_eq!(outcome.exits_with(1).says("did you mean `sm__inst_executed.sum`?").stdout, "");
}

#[test]
fn pasted_ncu_commands_run() {
    for (line, warnings, launches) in [
        ("--set full --nvtx --nvtx-include custom_kernel/ --import-source 1 -c 10 -o report --", 1, 10),
        (
            "--target-processes all --replay-mode kernel --kernel-name-base function --print-units base --kernel-name \
             regex:gemm --force-overwrite --export report",
            0,
            12,
        ),
        (
            "--export report --force-overwrite --target-processes application-only --replay-mode kernel \
             --kernel-regex-base function --launch-skip-before-match 0 --section LaunchStats --sampling-interval auto \
             --sampling-max-passes 1 --sampling-buffer-size 33554432 --profile-from-start 1 --cache-control all \
             --clock-control none --apply-rules no --import-source no --launch-skip 1500 --check-exit-code yes",
            3,
            2,
        ),
    ] {
        let sandbox = Sandbox::counting();
        let script = "launch add 1490 push custom_kernel launch gemm 12";
        let measured = Measured::of(&sandbox, &mut kernels(&sandbox, &format!("{line} program {script}")));
        let found = (measured.outcome.exits_with(0).stderr.matches("warning").count(), measured.launches.len());
        assert_eq!(found, (warnings, launches), "{line}: {:#?}", measured.outcome);
    }
}

#[test]
fn the_metrics_of_this_machines_gpu_can_be_listed() {
    let outcome = run(&mut kernels(&Sandbox::counting(), "--query-metrics --csv --metrics regex:^dram"));
    assert!(outcome.exits_with(0).stdout.contains(r#""gh100","dram__bytes_read","Counter""#), "{outcome:#?}");
}

#[test]
fn a_report_is_found_by_the_name_it_was_given_and_says_what_was_skipped() {
    let sandbox = Sandbox::counting();
    run(&mut kernels(&sandbox, "-o run%i.ncu-rep program launch ncclDevKernel_AllReduce 1 launch add 1")).exits_with(0);
    let outcome = run(&mut kernels(&sandbox, "-i run1.ncu-rep"));
    assert!(outcome.exits_with(0).says("run1.gsrep: skipped 1 × ncclDevKernel_AllReduce").stdout.contains("[0] add"));
}
