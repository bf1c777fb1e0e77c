//! Tests of `gpuscope analyze` on synthetic timelines with known answers. Times are in microseconds.

use gpuscope_fixtures::{CsvRow, TraceBuilder, records, timestamp};
use gpuscope_model::codes::memory_kind;
use gpuscope_model::tables::graph_node;
use serde_json::{Value, json};

fn analyze(trace: TraceBuilder) -> Value {
    trace.save().json("analyze run.gsrep")
}

fn field_of_each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

/// Returns the microseconds that a phase spends on compute, communication, copies, launch, sync and host work.
fn time_breakdown(phase: &Value) -> [i64; 6] {
    let parts = ["compute", "communication", "copies", "launch", "sync", "host"];
    let parts = parts.map(|part| phase["time"][format!("{part}_ns")].as_i64().unwrap());
    assert_eq!(phase["wall_ns"], parts.iter().sum::<i64>());
    parts.map(|nanoseconds| nanoseconds / 1000)
}

/// Returns the microseconds that the finding of a rule estimates can be saved in a phase.
#[track_caller]
fn estimated_saving(phase: &Value, rule: &str) -> Option<i64> {
    let finding = phase["findings"].as_array().unwrap().iter().find(|finding| finding["rule"] == rule)?;
    Some(finding["at_stake_ns"].as_f64().unwrap() as i64 / 1000)
}

/// Builds six phases of 10 ms, each named for its bottleneck.
fn six_phases(has_metrics: bool) -> TraceBuilder {
    let mut trace = TraceBuilder::default();
    for (index, name) in ["memory", "compute", "latency", "launch", "transfer", "host"].into_iter().enumerate() {
        let start = 10_000 * index as i64;
        trace.range(name, start, start + 10_000);
        match name {
            "launch" => (0..500).for_each(|at| _ = trace.launch("tiny", start + 10 + 20 * at, 2)),
            "transfer" => _ = trace.call("cudaMemcpyAsync_v3020", start, 5).copy(start + 10, 9_900),
            "host" => _ = trace.launch(name, start + 9_000, 900),
            _ => _ = trace.launch(name, start + 10, 9_900),
        }
        let loads = [[10, 0, 45, 40, 2000], [15, 90, 20, 5, 2000], [10, 0, 10, 5, 2000]];
        if has_metrics {
            trace.gpu_metrics(start, start + 10_000, loads.get(index).copied().unwrap_or([0, 0, 0, 0, 2000]));
        }
    }
    trace
}

#[test]
fn each_phase_gets_its_verdict_and_without_metrics_none_is_guessed() {
    let phases = &analyze(six_phases(true))["phases"];
    assert_eq!(field_of_each(phases, "bound"), field_of_each(phases, "name"));
    assert_eq!(field_of_each(phases, "wall_ns"), json!([10_000_000_i64; 6].to_vec()));
    assert_eq!(phases[1]["metrics"]["tensor_active"], 90.0);

    let phases = &analyze(six_phases(false))["phases"];
    assert_eq!(field_of_each(phases, "bound"), json!(["gpu", "gpu", "gpu", "launch", "transfer", "host"]));
    assert!(phases[0]["verdict"].as_str().unwrap().contains("cannot tell"));
}

#[test]
fn the_reports_give_the_means_and_say_which_kernels_are_too_short() {
    let folder = six_phases(true).save();
    let rows = |report| records(&folder.succeed(&format!("stats -f csv -r {report} run.gsrep")).stdout);
    let facts = |row: &CsvRow| ["Too Short", "DRAM Read (%)", "PCIe RX (%)"].map(|key| row[key].clone());
    let kernels = rows("gpu_metrics_kern_sum");
    let kernel = |name| facts(kernels.iter().find(|row| row["Name"] == name).unwrap());
    assert_eq!([kernel("memory"), kernel("tiny")], [["no", "45.0", ""], ["yes", "0.0", ""]]);
    assert_eq!(
        facts(rows("gpu_metrics_nvtx_sum").iter().find(|row| row["Range"] == ":compute").unwrap()),
        ["no", "20.0", ""]
    );
}

#[test]
fn wall_time_is_split_by_cause_and_overlap_counts_once() {
    let mut trace = TraceBuilder::default();
    trace.launch("a", 0, 100);
    trace.launch("b", 80, 70);
    trace.launch("ncclDevKernel_AllReduce", 100, 250);
    trace.call("cudaMemcpyAsync_v3020", 110, 5).copy(300, 350);
    trace.call("cudaDeviceSynchronize_v3020", 120, 560);
    trace.launch("c", 700, 100);
    trace.launch("d", 2_805, 100);
    let document = analyze(trace);
    assert_eq!(time_breakdown(&document["phases"][0]), [350, 200, 300, 25, 30, 2_000]);
    assert_eq!(
        document["gpus"],
        json!([{"device": 0, "name": null, "busy_ns": 850_000, "span_ns": 2_905_000, "work_span_ns": 2_905_000}])
    );
}

#[test]
fn a_phase_follows_its_work_when_the_host_runs_ahead() {
    let mut trace = TraceBuilder::default();
    trace.range("first", 0, 10);
    trace.call("cudaLaunchKernel", 0, 5).kernel("a", 5, 1_000);
    trace.range("second", 10, 20);
    trace.range("inner", 10, 15);
    trace.call("cudaMemcpyAsync", 10, 5).copy(1_005, 3_000);
    let phases = &analyze(trace)["phases"];
    assert_eq!(field_of_each(phases, "name"), json!(["first", "second"]));
    assert_eq!(
        [time_breakdown(&phases[0]), time_breakdown(&phases[1])],
        [[1_000, 0, 0, 5, 0, 0], [0, 0, 3_000, 0, 0, 0]]
    );
}

#[test]
fn a_sync_is_charged_with_the_gap_that_the_host_could_have_filled() {
    let run = |has_syncs: bool| {
        let mut trace = TraceBuilder::default();
        for start in (0..10).map(|step| 500 * step) {
            trace.launch("k", start, 300);
            if has_syncs {
                trace.call("cudaStreamSynchronize_v3020", start + 150, 155);
            }
        }
        estimated_saving(&analyze(trace)["run"], "needless-syncs")
    };
    // Without its wait of 155 µs, the host takes 345 µs for a step, which is still longer than the kernel.
    assert_eq!((run(true), run(false)), (Some(9 * 155), None));
}

#[test]
fn copies_get_findings_for_pageable_memory_blocking_and_no_overlap() {
    let savings = |memory: u32| {
        let mut trace = TraceBuilder::default();
        for start in (0..10).map(|step| 3_200 * step) {
            trace.call("cudaMemcpy_v3020", start - 5, 2_010).copy(start, 2_000).source_kind = Some(memory);
            trace.launch("k", start + 2_200, 900);
        }
        let document = analyze(trace);
        assert_eq!(document["run"]["bound"], "transfer");
        let saving = |rule| estimated_saving(&document["steady"], rule).map(|saved| (saved + 50) / 100 * 100);
        ["pageable-copies", "blocking-copies", "copy-overlap"].map(saving)
    };
    // A step of 3.2 ms has a copy of 2 ms, a kernel of 0.9 ms, and 1.2 ms on the host. With no wait, the GPU takes 2.9 ms,
    // or 1.9 ms with a copy that is twice as fast. Beside the kernel, the copy leaves 2 ms, or the host's 1.2 ms.
    assert_eq!(savings(memory_kind::PAGEABLE), [Some(1_300), None, Some(700)]);
    assert_eq!(savings(memory_kind::PINNED), [None, Some(300), Some(1_200)]);
}

#[test]
fn kernels_are_judged_by_name_grid_and_clock() {
    let mut trace = TraceBuilder::default();
    trace.launch("ampere_sgemm_128x64_nn", 0, 3_000);
    trace.launch("mine", 3_000, 5_000).grid_x = 10;
    trace.launch("nvjet_hsh_128x128", 8_000, 2_000);
    trace.gpu_metrics(0, 10_000, [80, 0, 0, 0, 1_500]);
    let folder = trace.save();
    let run = &folder.json("analyze run.gsrep")["run"];
    assert_eq!(field_of_each(&run["findings"], "rule"), json!(["small-grid", "throttled-clocks", "no-tensor-cores"]));
    assert_eq!(field_of_each(&run["findings"], "at_stake_ns"), json!([4.5e6, 2.5e6, 2e6]));
    assert_eq!(field_of_each(&run["families"], "name"), json!(["GEMM", "other"]));

    std::fs::write(folder.path("mine.toml"), "[[family]]\nname = 'ours'\nwords = ['MINE', 'nvjet']").unwrap();
    let families = &folder.json("analyze run.gsrep --families mine.toml")["run"]["families"];
    assert_eq!(families[0], json!({"name": "ours", "count": 2.0, "time_ns": 7e6}));
    std::fs::write(folder.path("mine.toml"), "[[family]]\nnam = 'ours'").unwrap();
    assert!(folder.fail("analyze run.gsrep --families mine.toml").contains("mine.toml:2: unknown field `nam`"));
}

#[test]
fn graphs_and_fusion_are_advised_for_short_kernels_outside_a_graph() {
    let run = |is_in_graph: bool| {
        let mut trace = TraceBuilder::default();
        for at in 0..101 {
            trace.launch("vectorized_elementwise_kernel", 20 * at, 2).graph_node = is_in_graph.then_some(1);
        }
        analyze(trace)["run"].clone()
    };
    // There are 100 gaps of 18 µs, of which a graph leaves 0.3 µs each.
    assert_eq!(estimated_saving(&run(false), "cuda-graphs"), Some(1_770));
    assert!(estimated_saving(&run(false), "fusion").is_some_and(|saved| saved > 1_770));
    assert_eq!(estimated_saving(&run(true), "cuda-graphs"), None);
}

#[test]
fn the_straggler_rank_is_named() {
    let mut trace = TraceBuilder::default();
    for (rank, start) in (0..3).flat_map(|rank| (0..5).map(move |step| (rank, 1_000 * step))) {
        trace.rank = rank;
        let work = if rank == 1 { 900 } else { 300 };
        trace.launch("k", start, work);
        trace.launch("ncclDevKernel_AllReduce", start + work, 1_000 - work);
    }
    let run = &analyze(trace)["run"];
    assert_eq!(estimated_saving(run, "late-rank"), Some(3_000));
    assert_eq!(run["findings"][0]["evidence"], json!({"pid": 101.0, "device": 1.0, "waited_ns": 3e6}));
}

#[test]
fn steps_have_a_median_a_tail_and_outliers_also_inside_one_range() {
    let mut trace = TraceBuilder::default();
    trace.range("train", 0, 40_000);
    for step in 0..40 {
        trace.range(&format!("step {step}"), 1_000 * step, 1_000 * step + if step == 7 { 990 } else { 500 + step });
    }
    trace.launch("k", 45_000, 10);
    let steps = &analyze(trace)["phases"][0]["steps"];
    let facts = ["name", "count", "median_ns", "p95_ns", "max_ns"].map(|key| steps[key].clone());
    assert_eq!(json!(facts), json!(["step #", 40, 520_500.0, 538_000, 990_000]));
    assert_eq!(
        steps["outliers"],
        json!([{"pid": 100, "index": 7, "start_ns": timestamp(7_000), "duration_ns": 990_000}])
    );
}

#[test]
fn one_shape_with_two_workloads_is_two_kernels() {
    let mut trace = TraceBuilder::default();
    (0..100).for_each(|at| _ = trace.launch("splitK", 100 * at, if at % 5 == 4 { 24 } else { 11 }));
    (0..100).for_each(|at| _ = trace.launch("noisy", 100 * at + 50, if at == 3 { 40 } else { 3 + at % 2 }));
    let kernels = &analyze(trace)["kernels"];
    assert_eq!(
        (field_of_each(kernels, "count"), field_of_each(kernels, "duration_ns")),
        (json!([80, 20, 100]), json!([11_000, 24_000, 4_000]))
    );
}

#[test]
fn a_graphs_kernels_keep_the_ranges_of_their_capture() {
    let mut trace = TraceBuilder::default();
    trace.range("capture", 0, 100);
    trace.range("attention", 10, 20);
    for (at, node, original_node) in
        [(15, 1, None), (50, 2, None), (200, 11, None), (201, 11, Some(1)), (202, 12, Some(2))]
    {
        let thread = trace.thread();
        trace.nodes.push(graph_node::Row { start: timestamp(at), thread, node, original_node, ..Default::default() });
    }
    trace.range("replay", 300, 400);
    trace.call("cudaGraphLaunch_v10000", 300, 5).kernel("a", 305, 30).graph_node = Some(11);
    trace.kernel("b", 335, 10).graph_node = Some(12);
    let document = analyze(trace);
    assert_eq!(
        field_of_each(&document["phases"][1]["captured_ranges"], "name"),
        json!(["capture/attention", "capture"])
    );
    assert_eq!(document["kernels"][0]["captured_in"], json!(["capture/attention"]));
}

#[test]
fn impossible_times_are_counted_and_extreme_ones_do_not_overflow() {
    let mut trace = six_phases(true);
    (trace.kernels[0].start, trace.kernels[0].duration) = (0, 0);
    (trace.kernels[1].start, trace.kernels[2].duration) = (i64::MIN + 1, i64::MAX / 2);
    trace.range("\x1b[2J", 70_000, 80_000);
    let folder = trace.save();
    let document = folder.json("analyze run.gsrep");
    assert_eq!((&document["complete"], &document["loss"]["invalid_times"]), (&false.into(), &1.into()));
    assert!(!folder.succeed("analyze run.gsrep --phase \x1b[2J").stdout.contains('\x1b'));
    assert!(folder.fail("analyze run.gsrep --phase lanch").contains("launch"));
}

#[test]
fn host_work_is_named_by_the_samples_of_its_process_while_the_gpu_is_idle() {
    let mut trace = TraceBuilder::default();
    trace.launch("a", 0, 10_000);
    trace.launch("b", 15_000, 1_000);
    (0..10).for_each(|at| trace.cpu_sample("spin", 1_000 * at));
    (0..4).for_each(|at| trace.cpu_sample(if at == 0 { "other" } else { "decode_jpeg" }, 10_500 + 1_000 * at));
    trace.rank = 1;
    (0..9).for_each(|at| trace.cpu_sample("stranger", 10_500 + at));
    let message = &analyze(trace)["run"]["findings"][0]["message"];
    assert!(message.as_str().unwrap().ends_with("3 of 4 CPU samples are in decode_jpeg."), "{message}");
}
