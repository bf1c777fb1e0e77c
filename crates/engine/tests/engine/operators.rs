//! Tests of operators and modules in `analyze` and `diff`.

use gpuscope_fixtures::TestFolder;
use serde_json::{Value, json};

/// Writes a PyTorch trace of an H100 with steps of 1 ms. Each runs a custom operator for 100 µs, and then a product of
/// 4096 by 1024 by `columns` in the module `Head`.
fn write_run(folder: &TestFolder, file: &str, steps: i64, columns: i64, (gemm, gemm_time): (&str, i64)) {
    let mut events = Vec::new();
    let mut add = |category: &str, name: &str, start: i64, length: i64, args: Value| {
        events.push(json!({"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1, "ts": start, "dur": length, "args": args}));
    };
    for step in 1..=steps {
        add("user_annotation", &format!("ProfilerStep#{step}"), 1000 * step, 1000, json!({}));
        for (offset, module, operator, kernel, time) in
            [(10, "Body", "mylib::scan", "scan", 100), (200, "Head", "aten::mm", gemm, gemm_time)]
        {
            let start = 1000 * step + offset;
            let inputs = json!({"Input Dims": [[4096, 1024], [1024, columns]], "Input type": vec!["c10::BFloat16"; 2]});
            add("python_function", &format!("nn.Module: {module}_0"), start, 50, json!({}));
            add("python_function", &format!("net.py({offset}): forward"), start + 1, 40, json!({}));
            add("cpu_op", operator, start + 2, 30, inputs);
            add("cuda_runtime", "cudaLaunchKernel", start + 5, 10, json!({"correlation": start}));
            add("kernel", kernel, start + 20, time, json!({"correlation": start, "device": 0, "stream": 7}));
        }
    }
    let gpu = json!({"id": 0, "name": "NVIDIA H100 80GB HBM3", "numSms": 132});
    std::fs::write(folder.path(file), json!({"deviceProperties": [gpu], "traceEvents": events}).to_string()).unwrap();
}

#[test]
fn analyze_gives_the_top_of_a_step_and_its_utilization() {
    let folder = TestFolder::with_trace("");
    write_run(&folder, "run.json", 20, 16384, ("gemm", 300));
    let model = &folder.json("analyze run.json")["model"];
    // 2 * 4096 * 1024 * 16384 FLOPs take 139 µs at 989.4 TFLOP/s.
    let is_near = |value: &Value, expected: f64| (value.as_f64().unwrap() / expected - 1.0).abs() < 0.03;
    assert!(is_near(&model["mfu"], 0.139) && model["mfu_is_lower_bound"] == true, "{model}");
    assert_eq!(model["operators"][0]["shapes"], "bf16 4096x1024, 1024x16384");
    assert_eq!((&model["modules"][0]["path"], &model["modules"][0]["time_ns"]), (&json!("Head"), &json!(300_000.0)));
    assert_eq!(model["lines"][1]["source"]["line"], 10);
    assert!(folder.succeed("analyze run.json").stdout.contains("Model FLOPs utilization: at least 1"));

    std::fs::write(folder.path("mine.toml"), "['mylib::scan']\nflops = 49.47e9\nbytes = 0\ntensor_cores = true")
        .unwrap();
    let model = &folder.json("analyze --formulas mine.toml run.json")["model"];
    assert!(is_near(&model["mfu"], 0.189) && model["mfu_is_lower_bound"] == false, "{model}");
}

#[test]
fn diff_matches_an_operator_whose_kernel_and_shapes_changed() {
    let folder = TestFolder::with_trace("");
    write_run(&folder, "before.json", 10, 16383, ("gemm_align1", 600));
    write_run(&folder, "after.json", 30, 16384, ("nvjet", 300));
    let changes = folder.json("diff before.json after.json")["model_changes"].take();
    let brief = |change: &Value| ["operator", "module", "status", "change_percent"].map(|key| change[key].clone());
    let expected = json!([
        ["aten::mm", "Head", "faster", -50.0],
        ["mylib::scan", "Body", "same", 0.0],
        [null, "Head", "faster", -50.0],
        [null, "Body", "same", 0.0],
    ]);
    assert_eq!(json!(Vec::from_iter(changes.as_array().unwrap().iter().map(brief))), expected);
    let text = folder.succeed("diff before.json after.json").stdout;
    assert!(text.contains("aten::mm") && !text.contains("mylib::scan"), "{text}");
    assert!(
        folder
            .succeed("diff -f csv before.json after.json")
            .stdout
            .contains("operator,faster,aten::mm (forward) in Head")
    );
}
