//! Tests of `op_sum`, `module_sum`, `line_sum` and the table of attributed work, on a trace in PyTorch's format.

use gpuscope_fixtures::{CsvRow, TestFolder, column, records};
use serde_json::{Value, json};

/// A folder with `run.json`: on an H100, three blocks that each run a product of 100 µs and a custom operator of 50 µs,
/// and then a kernel of 50 µs without an operator.
fn folder() -> TestFolder {
    let mut events = Vec::new();
    let mut add = |category: &str, name: &str, start: i64, length: i64, args: Value| {
        let (pid, tid) = if category == "kernel" { (0, 7) } else { (1, 1) };
        events.push(json!({"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "ts": start, "dur": length, "args": args}));
    };
    add("python_function", "nn.Module: Net_0", 1000, 3500, json!({}));
    for block in 0..3 {
        let start = 1100 + 1000 * block;
        add("python_function", &format!("nn.Module: Block_{block}"), start, 900, json!({}));
        add("python_function", "net.py(12): forward", start + 1, 800, json!({}));
        for (offset, name) in [(100, "aten::mm"), (400, "mylib::scan")] {
            let args =
                json!({"Input Dims": [[4096, 1024], [1024, 4096]], "Input type": ["c10::BFloat16", "c10::BFloat16"]});
            add("cpu_op", name, start + offset, 50, args);
        }
    }
    for (start, length) in [(1210, 100), (1510, 50), (2210, 100), (2510, 50), (3210, 100), (3510, 50), (5000, 50)] {
        add("cuda_runtime", "cudaLaunchKernel", start, 10, json!({"correlation": start}));
        add("kernel", "k", start + 20, length, json!({"correlation": start, "device": 0, "stream": 7}));
    }
    let trace =
        json!({"deviceProperties": [{"id": 0, "name": "NVIDIA H100 80GB HBM3", "numSms": 132}], "traceEvents": events});
    let folder = TestFolder::with_trace("");
    std::fs::write(folder.path("run.json"), trace.to_string()).unwrap();
    folder
}

fn report(folder: &TestFolder, args: &str) -> Vec<CsvRow> {
    records(&folder.succeed(&format!("stats -q -f csv -r {args} run.json")).stdout)
}

#[test]
fn op_sum_has_a_roofline_or_says_why_not() {
    let rows = report(&folder(), "op_sum");
    assert_eq!(column(&rows, "Name"), ["aten::mm", "mylib::scan", "(no operator)"]);
    assert_eq!(column(&rows, "GPU Time (ns)"), ["300000", "150000", "50000"]);
    // 2 * 4096 * 4096 * 1024 FLOPs take 34.7 µs at 989.4 TFLOP/s.
    let mm = ["Instances", "Shapes", "FLOPs", "Bytes", "Roof", "Of Roof (%)"].map(|heading| &*rows[0][heading]);
    assert_eq!(mm, ["3", "[[4096, 1024], [1024, 4096]]", "34359738368", "50331648", "compute", "34.7"]);
    assert_eq!(rows[1]["Model"], "no model: no formula");
}

#[test]
fn a_users_formula_gives_an_operator_a_roofline() {
    let folder = folder();
    std::fs::write(folder.path("mine.toml"), "\u{feff}['mylib::scan']\r\nbytes = '10 * nbytes(0)'\r\n").unwrap();
    let scan = &report(&folder, "op_sum --formulas mine.toml")[1];
    // 83.9 MB take 25 µs at 3,352 GB/s.
    assert_eq!(["Bytes", "Roof", "Of Roof (%)"].map(|heading| &*scan[heading]), ["83886080", "memory", "50.1"]);
    std::fs::write(folder.path("mine.toml"), "['mylib::scan']\nbytes = 'nbyte(0)'\n").unwrap();
    assert!(folder.fail("stats -r op_sum --formulas mine.toml run.json").contains("mine.toml:2: nbyte"));
}

#[test]
fn module_sum_folds_layers_and_line_sum_names_the_line() {
    let folder = folder();
    let rows = report(&folder, "module_sum");
    assert_eq!(column(&rows, "Module"), ["Net", "Net.Block_{0-2}", ""]);
    assert_eq!(column(&rows, "Self (ns)"), ["0", "450000", ""]);
    assert_eq!(column(&rows, "Time (%)"), ["90.0", "90.0", "10.0"]);
    assert_eq!(column(&report(&folder, "line_sum"), "Line"), ["net.py:12", "(no operator)"]);
}

#[test]
fn sql_and_exports_give_each_kernel_its_operator() {
    let folder = folder();
    folder.succeed("export -t sqlite -o run.sqlite run.json");
    let sql = "SELECT operator || ' ' || module || ' ' || file || ' ' || line || ' ' || pass AS text \
               FROM GPUSCOPE_ATTRIBUTED_WORK WHERE duration = 100000 ORDER BY start";
    let expected = [0, 1, 2].map(|block| format!("aten::mm Net.Block_{block} net.py 12 forward"));
    for file in ["run.json", "run.sqlite"] {
        let output = gpuscope_fixtures::run(folder.command("query -f csv").args([sql, file]));
        assert_eq!(column(&records(&output.stdout), "text"), expected, "{}", output.stderr);
    }
    let export = rusqlite::Connection::open(folder.path("run.sqlite")).unwrap();
    assert_eq!(export.query_row(sql, [], |row| row.get::<_, String>(0)).unwrap(), expected[0]);
}

#[test]
fn an_optimizer_without_shapes_has_a_cost_if_its_grid_fits_the_gradients() {
    let event = |category: &str, name: &str, start: i64, length: i64, args: Value| json!({"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1, "ts": start, "dur": length, "args": args});
    // A tensor of 100,000 elements takes two blocks, and one of 100 takes one.
    for (blocks, bytes) in [(3, "2802800"), (2, "2800000"), (4, "")] {
        let gradient = |start, shape: &[i64]| {
            event(
                "cpu_op",
                "torch::autograd::AccumulateGrad",
                start,
                5,
                json!({"Input Dims": [shape], "Input type": ["float"]}),
            )
        };
        let lists = json!({"Input Dims": vec![json!([]); 6], "Input type": vec!["TensorList"; 6]});
        let launch = json!({"correlation": 1, "device": 0, "stream": 7, "grid": [blocks, 1, 1]});
        let events = [
            gradient(100, &[1000, 100]),
            gradient(110, &[100]),
            event("user_annotation", "Optimizer.step#AdamW.step", 200, 100, json!({})),
            event("cpu_op", "aten::_fused_adamw_", 210, 50, lists),
            event("cuda_runtime", "cudaLaunchKernel", 220, 10, json!({"correlation": 1})),
            event("kernel", "multi_tensor_apply_kernel<float>", 240, 10, launch),
        ];
        let folder = TestFolder::with_trace("");
        std::fs::write(folder.path("run.json"), json!({"traceEvents": events}).to_string()).unwrap();
        assert_eq!(report(&folder, "op_sum")[0]["Bytes"], bytes);
    }
}
