//! GPU metrics, from a stand-in whose metrics have the values in `testing/stand_in/counting/pm_sampling.h`.

use std::collections::BTreeMap;
use std::process::Command;

use gpuscope_model::tables::{gpu_metric, gpu_metric_name};
use gpuscope_testing::{Report, Sandbox, run};

fn profile(sandbox: &Sandbox, flags: &str, script: &str) -> Command {
    sandbox.profile(&format!("--gpu-metrics-devices {flags}"), script)
}

/// The times and the one value of each metric.
fn series(report: &Report) -> BTreeMap<String, (Vec<i64>, i64)> {
    let samples = report.rows::<gpu_metric::Row>();
    let of_name = |name: gpu_metric_name::Row| {
        let own = Vec::from_iter(samples.iter().filter(|row| (row.source, row.metric) == (name.source, name.metric)));
        assert!(own.iter().all(|row| row.value == own[0].value && row.source as u8 == 0));
        (name.name, (own.iter().map(|row| row.start).collect(), own[0].value))
    };
    report.rows().into_iter().map(of_name).collect()
}

fn values(report: &Report) -> Vec<String> {
    series(report).into_iter().map(|(name, (_, value))| format!("{name} {value}")).collect()
}

#[test]
fn samples_cover_the_program_on_its_clock_and_give_a_verdict() {
    let sandbox = Sandbox::counting();
    let outcome = run(&mut profile(&sandbox, "all", "push step launch k:20000 10 pop"));
    outcome
        .exits_with(0)
        .says("unavailable on GH100: DRAM Write Bandwidth, Tensor Active")
        .says("GR Active")
        .says("NVLink RX");
    let report = sandbox.report();
    let expected = [
        "DRAM Read Bandwidth [Throughput %] 81",
        "GPC Clock Frequency [MHz] 1980000000",
        "PCIe RX Throughput [Throughput %] 3",
        "Power Throttling [%] 100",
        "Power [W] 412",
        "SM Issue [Throughput %] 12",
        "SMs Active [Throughput %] 98",
        "Thermal Throttling [%] 0",
    ];
    assert_eq!(values(&report), expected);

    let times = &series(&report)["SM Issue [Throughput %]"].0;
    let step = &report.nvtx("step")[0];
    assert!(times[0] < step.start && step.start + step.duration.unwrap() < times[times.len() - 1] + 200_000);
    assert!(times.windows(2).filter(|pair| pair[1] - pair[0] == 100_000).count() > times.len() * 9 / 10);
    assert_eq!(sandbox.stats("gpu_metrics_kern_sum", "report.gsrep")[0]["DRAM Read (%)"], "81.0");
    assert!(run(&mut sandbox.gpuscope("analyze report.gsrep")).stdout.contains("Memory bound: DRAM is at"));

    run(&mut sandbox.gpuscope("export -t sqlite report.gsrep")).exits_with(0);
    assert_eq!(values(&sandbox.open("report.sqlite")), expected);
}

#[test]
fn only_capture_windows_are_sampled() {
    let sandbox = Sandbox::counting();
    let flags = "0 --gpu-metrics-frequency 1000 -c nvtx -p step --capture-range-end stop";
    run(&mut profile(&sandbox, flags, "sleep 300 push step sleep 500 pop sleep 1000")).exits_with(0);
    let report = sandbox.report();
    let times = &series(&report)["SM Issue [Throughput %]"].0;
    let step = &report.nvtx("step")[0];
    assert!(
        times[0] > step.start - 100_000_000
            && times[times.len() - 1] < step.start + step.duration.unwrap() + 500_000_000
    );
    assert!(times.windows(2).any(|pair| pair[1] - pair[0] == 1_000_000));
}

#[test]
fn a_window_that_opens_at_once_is_sampled_too() {
    let sandbox = Sandbox::counting();
    run(&mut profile(&sandbox, "0 -c nvtx -p step", "push step sleep 200 pop")).exits_with(0);
    let report = sandbox.report();
    let times = &series(&report)["SM Issue [Throughput %]"].0;
    let step = &report.nvtx("step")[0];
    assert!(times[0] < step.start + step.duration.unwrap());
}

#[test]
fn nvml_serves_when_counters_are_forbidden() {
    let sandbox = Sandbox::counting();
    let outcome = run(profile(&sandbox, "all", "launch k:20000 20").env("STAND_IN_FORBIDS_COUNTERS", "1"));
    outcome.exits_with(0).says("only those of NVML").says("ERR_NVGPUCTRPERM");
    assert_eq!(values(&sandbox.report())[0], "GPC Clock Frequency [MHz] 1200000000");
    assert!(run(&mut sandbox.gpuscope("analyze report.gsrep")).stdout.contains("cannot tell"));
}

#[test]
fn an_overflow_is_a_loss_and_sampling_goes_on() {
    let sandbox = Sandbox::counting();
    run(profile(&sandbox, "all", "sleep 800 push late pop").env("STAND_IN_OVERFLOWS", "1"))
        .exits_with(0)
        .says("have gaps");
    let report = sandbox.report();
    assert_eq!(report.loss().dropped_records, 1);
    assert!(series(&report)["SM Issue [Throughput %]"].0.last().unwrap() + 200_000 > report.nvtx("late")[0].start);
}

#[test]
fn a_gpu_that_is_not_there_is_named_and_the_rest_is_recorded() {
    let sandbox = Sandbox::counting();
    run(&mut profile(&sandbox, "3", "launch k 1")).exits_with(0).says("there is no GPU 3; the visible GPUs are 0");
    assert_eq!(sandbox.report().kernels(), ["k"]);
}

#[test]
fn a_mig_instance_has_its_own_memory_and_the_power_of_its_gpu() {
    let sandbox = Sandbox::counting();
    run(profile(&sandbox, "all", "launch k:20000 10").env("STAND_IN_GPU", "0.1")).exits_with(0);
    let values = values(&sandbox.report());
    assert!(
        ["Memory Used [MiB] 5", "Power [W] 412"].iter().all(|value| values.contains(&value.to_string())),
        "{values:?}"
    );
}
