//! Tests of verdicts on traces that mislead, each with a known truth.

use gpuscope_fixtures::{TestFolder, TraceBuilder, read_fixture};
use serde_json::{Value, json};

fn folder(case: &str) -> TestFolder {
    let folder = TestFolder::with_trace("");
    std::fs::write(folder.path("run.json"), read_fixture("diagnosis", &format!("{case}.json"))).unwrap();
    folder
}

fn analyze(case: &str) -> Value {
    folder(case).json("analyze run.json")
}

fn finding<'p>(phase: &'p Value, rule: &str) -> Option<&'p Value> {
    phase["findings"].as_array().unwrap().iter().find(|finding| finding["rule"] == rule)
}

fn busy_percent(document: &Value) -> i64 {
    let gpu = &document["gpus"][0];
    (100.0 * gpu["busy_ns"].as_f64().unwrap() / gpu["span_ns"].as_f64().unwrap()).round() as i64
}

#[test]
fn graph_launches_without_kernels_are_counted_and_blame_no_other_process() {
    let output = folder("graph-kernels-missing").succeed("analyze run.json").stdout;
    assert!(output.contains("10 graph launches have no kernels") && !output.contains("another process"), "{output}");
    assert_eq!(analyze("graph-kernels-missing")["run"]["bound"], "gpu");
}

#[test]
fn kernels_without_node_ids_are_not_told_to_use_graphs() {
    let mut trace = TraceBuilder::default();
    for start in (0..10).map(|launch| 700 * launch) {
        trace.call("cudaGraphLaunch_v10000", start, 10);
        (0..100).for_each(|node| _ = trace.kernel("tiny", start + 15 + 6 * node, 2));
    }
    let document = trace.save().json("analyze run.gsrep");
    assert!(document["repairs"][0].as_str().unwrap().contains("10 graph launches"));
    assert_eq!([&document["run"], &document["steady"]].map(|phase| finding(phase, "cuda-graphs")), [None, None]);
}

#[test]
fn the_run_includes_the_hosts_work_before_the_first_kernel() {
    let document = analyze("host-work-before-first-kernel");
    assert_eq!((busy_percent(&document), &document["run"]["bound"]), (29, &json!("host")));
    assert!(finding(&document["run"], "host-work").unwrap()["message"].as_str().unwrap().contains("aten::resize"));

    let document = analyze("gap-inside-dataloader");
    assert_eq!((document["run"]["wall_ns"].as_f64().unwrap() / 1e6).round(), 40.0);
    assert!(document["steady"]["findings"][0]["message"].as_str().unwrap().contains("DataLoader"));
}

#[test]
fn waiting_behind_work_from_before_the_recording_is_left_out() {
    let document = analyze("queued-behind-untraced-work");
    assert_eq!(busy_percent(&document), 100);
    for phase in [&document["run"], &document["phases"][0]] {
        assert_eq!((&phase["bound"], phase["wall_ns"].as_i64().unwrap() / 100_000), (&json!("gpu"), 50));
    }
}

#[test]
fn on_a_time_sliced_gpu_the_host_bounds_the_run_only_if_it_never_waits() {
    let run = |host_waits: bool| {
        let mut trace = TraceBuilder::default();
        for slice in (0..4).map(|slice| 6_100 * slice) {
            for at in 0..60 {
                let called = slice + if host_waits { 5 } else { 100 } * at;
                trace.call("cudaLaunchKernel", called, 4).kernel("k", slice + 5_850 + 4 * at, 3);
            }
            if host_waits {
                trace.call("cudaDeviceSynchronize", slice + 310, 5_785);
            }
        }
        trace.save().json("analyze run.gsrep")["run"].take()
    };
    for (host_waits, bound) in [(false, "launch"), (true, "gpu")] {
        let run = run(host_waits);
        assert_eq!(run["bound"], bound);
        assert!(run["verdict"].as_str().unwrap().contains("shared"), "{run}");
    }
}

#[test]
fn a_small_grid_beside_a_full_one_is_no_finding() {
    let document = analyze("small-grid-beside-full-grid");
    let kernels = document["kernels"].as_array().unwrap();
    assert!([&document["run"], &document["steady"]].into_iter().chain(kernels).all(|own| own["findings"] == json!([])));
}

#[test]
fn cuda_and_hip_get_the_same_findings_for_copies_that_block() {
    let [cuda, hip] = ["item-loop-cuda", "item-loop-hip"].map(analyze);
    assert_eq!(finding(&cuda["run"], "blocking-copies").unwrap()["evidence"]["copies"], 20.0);
    for phase in ["run", "steady"] {
        assert_eq!(cuda[phase]["findings"], hip[phase]["findings"]);
    }
    // Without the wait, a step of 700 µs takes the host's 390.
    let speedup = finding(&cuda["steady"], "blocking-copies").unwrap()["speedup"].as_f64().unwrap();
    assert!((1.7..1.9).contains(&speedup), "{speedup}");
}

#[test]
fn kernels_at_different_peaks_are_mixed_and_the_power_limit_is_no_finding() {
    let mut trace = TraceBuilder::default();
    for start in (0..12).map(|step| 10_000 * step) {
        trace.launch("gemm", start, 6_000);
        trace.gpu_metrics(start, start + 6_000, [15, 85, 10, 5, 1_500]);
        trace.launch("add", start + 6_000, 4_000);
        trace.gpu_metrics(start + 6_000, start + 10_000, [10, 0, 50, 35, 1_500]);
    }
    let steady = &trace.save().json("analyze run.gsrep")["steady"];
    assert_eq!((&steady["bound"], &steady["findings"]), (&json!("mixed"), &json!([])));
    let verdict = steady["verdict"].as_str().unwrap();
    assert!(verdict.contains("60% is compute bound, 40% memory bound") && verdict.contains("power limit"), "{verdict}");
}

#[test]
fn short_kernels_at_different_peaks_are_not_latency_bound() {
    let mut trace = TraceBuilder::default();
    (0..1_000).for_each(|at| _ = trace.launch(["gemm", "add"][at as usize % 2], 20 * at, 20));
    trace.gpu_metrics(0, 20_000, [15, 42, 25, 20, 2_000]);
    assert_eq!(trace.save().json("analyze run.gsrep")["run"]["bound"], "mixed");
}
