//! Tests of kernels whose name is empty in the input file.

use std::fs;

use gpuscope_fixtures::{TraceBuilder, column, records};

#[test]
fn a_kernel_with_an_empty_name_falls_back_to_its_other_names() {
    let mut trace = TraceBuilder::default();
    let empty = trace.launch("", 10, 1).demangled_name;
    trace.launch("triton_add", 20, 4).demangled_name = empty;
    trace.launch("main_35_gpu", 30, 3).short_name = empty;
    let only_symbol = trace.launch("symbol", 40, 2);
    only_symbol.mangled_name = Some(only_symbol.short_name);
    (only_symbol.demangled_name, only_symbol.short_name) = (empty, empty);
    let folder = trace.save();

    for option in ["", ":base", ":mangled"] {
        let rows = records(&folder.succeed(&format!("stats -f csv -r cuda_gpu_kern_sum{option} run.gsrep")).stdout);
        assert_eq!(column(&rows, "Name"), ["triton_add", "main_35_gpu", "symbol", "<unknown>"], "{option}");
    }
    assert_eq!(folder.json("analyze run.gsrep")["kernels"][0]["name"], "triton_add");

    fs::write(folder.path("torch.json"), r#"[{"ph": "X", "cat": "kernel", "name": "", "ts": 5, "dur": 1}]"#).unwrap();
    let rows = records(&folder.succeed("query -f csv SELECT(value)FROM(StringIds) torch.json").stdout);
    assert_eq!(column(&rows, "value"), ["<unknown>"]);
}
