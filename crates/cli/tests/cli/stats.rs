//! The flags of `gpuscope stats`.

use std::fs;
use std::process::Stdio;

use gpuscope_fixtures::{TestFolder, column, records, run};
use unicode_width::UnicodeWidthStr;

#[test]
fn by_default_it_prints_the_summaries_that_have_data() {
    let output = TestFolder::with_trace("").succeed("stats trace.sqlite");
    let titles: Vec<&str> =
        output.stdout.lines().filter_map(|line| line.strip_suffix("_sum)")?.split('(').next_back()).collect();
    assert_eq!(titles[..5], ["nvtx", "cuda_api", "cuda_gpu_kern", "cuda_gpu_mem_time", "cuda_gpu_mem_size"]);
    assert!(!output.stdout.contains("osrt_sum") && output.stderr.contains("osrt_sum"), "{}", output.stderr);
}

#[test]
fn a_table_has_readable_units_and_gives_up_details_to_fit() {
    let folder = TestFolder::with_trace("");
    let stdout = run(folder.command("stats -q -r cuda_gpu_kern_sum trace.sqlite").env("COLUMNS", "60")).stdout;
    let expected = "\
Time (%)  Total Time  Instances      Avg  Name
────────  ──────────  ─────────  ───────  ──────────────────
    80.2     6.06 µs          6  1.01 µs  ops::scale<(int)2>
     6.6      500 ns          1   500 ns  gemm
     6.6      500 ns          1   500 ns  ops::scale<(int)4>
     6.6      500 ns          3   167 ns  add(float *)
No room for Med, Min, Max, StdDev; -f csv has all columns.
";
    assert_eq!(stdout, expected);
}

#[test]
fn every_line_fits_the_width() {
    let folder = TestFolder::with_trace("");
    let reports = "cuda_gpu_trace,cuda_kern_exec_sum,nvtx_kern_sum,nvtx_pushpop_trace";
    for (width, format) in [(30, "column"), (40, "table"), (80, "column"), (80, "table"), (132, "table")] {
        let mut command = folder.command(&format!("stats -f {format} -r {reports} trace.sqlite"));
        let stdout = run(command.env("COLUMNS", width.to_string())).stdout;
        assert!(stdout.lines().count() > 50 && stdout.lines().all(|line| line.width() <= width), "{stdout}");
    }
}

#[test]
fn a_pasted_nsys_line_writes_a_file_for_each_report() {
    let folder = TestFolder::with_trace("");
    fs::write(folder.path("trace_nvtx_sum.csv"), "old").unwrap();
    let line = "stats --report nvtx_sum,cuda_gpu_trace --format csv --output . --force-export=true";
    assert!(folder.fail(&format!("{line} trace.sqlite")).contains("trace_nvtx_sum.csv: it exists"));
    assert_eq!(folder.file_names(), ["trace.sqlite", "trace_nvtx_sum.csv"]);

    folder.succeed(&format!("{line} --force-overwrite true trace.sqlite"));
    assert_eq!(folder.file_names(), ["trace.sqlite", "trace_cuda_gpu_trace.csv", "trace_nvtx_sum.csv"]);
    assert_eq!(records(&fs::read_to_string(folder.path("trace_nvtx_sum.csv")).unwrap()), folder.report("nvtx_sum"));
}

#[test]
fn lists_pair_up_and_their_last_entries_repeat() {
    let folder = TestFolder::with_trace("");
    let output = folder.succeed("stats -r nvtx_sum,cuda_gpu_sum:base,, -f tsv,json,.,table -o -,out trace.sqlite");
    assert!(output.stdout.starts_with("Time (%)\t"));
    let written = ["csv", "json", "txt"].map(|extension| format!("out_cuda_gpu_sum_base.{extension}"));
    assert_eq!(folder.file_names()[..3], written);
}

#[test]
fn several_files_are_reported_apart_in_one_json_document() {
    let (folder, other) =
        (TestFolder::with_trace(""), TestFolder::with_trace("DELETE FROM CUPTI_ACTIVITY_KIND_RUNTIME"));
    fs::copy(other.path("trace.sqlite"), folder.path("other.sqlite")).unwrap();
    let stdout = folder.succeed("stats -f json -r cuda_kern_exec_trace trace.sqlite other.sqlite").stdout;
    let tables: Vec<serde_json::Value> = serde_json::from_str(&stdout).unwrap();
    let sizes: Vec<_> =
        tables.iter().map(|t| (t["file"].as_str().unwrap(), t["rows"].as_array().unwrap().len())).collect();
    assert_eq!(sizes, [("trace.sqlite", 11), ("other.sqlite", 0)]);

    folder.succeed("stats -r nvtx_sum -o all trace.sqlite other.sqlite");
    assert_eq!(folder.file_names()[..2], ["all_other_nvtx_sum.csv", "all_trace_nvtx_sum.csv"]);
}

#[test]
fn filters_pick_devices_and_processes() {
    let folder = TestFolder::with_trace("");
    let starts = |filter: &str| column(&folder.report(&format!("cuda_gpu_trace {filter}")), "Start (ns)").join(" ");
    assert_eq!(starts("--filter-device 1"), "1390 10150 20000");
    assert_eq!(starts("--filter-process 200"), "1390 20000");
    assert_eq!(starts("--filter-device 1 --filter-process 100,300"), "10150");
    assert_eq!(column(&folder.report("nvtx_sum --filter-process 200"), "Range"), ["solver:batch"]);
}

#[test]
fn a_mistake_gets_one_line_that_helps() {
    let folder = TestFolder::with_trace("");
    for (args, help) in [
        ("-r cuda_gpu_kernel_sum", "did you mean 'cuda_gpu_kern_sum'?"),
        ("-r gpukernsum", "did you mean 'cuda_gpu_kern_sum'?"),
        ("-r nvtx_kern_sum:nvtx-name", "the form is nvtx_kern_sum[:base][:mangled]"),
        ("-r nvtx_sum -f xml", "the formats are"),
        ("-r nvtx_sum -o @cat", "runs no commands"),
        ("-r nvtx_sum -o trace.sqlite/base", "trace.sqlite/base_nvtx_sum.csv: Not a directory"),
        ("-r nvtx_sum,nvtx_sum -o .", "both be written"),
        ("--filter-nvtx batch", "try 'batch@loader'"),
        ("--filter-nvtx step/3", "indices 0 to 2"),
    ] {
        let stderr = folder.fail(&format!("stats {args} trace.sqlite"));
        assert!(stderr.contains(help), "{stderr}");
    }
    assert_eq!(folder.file_names(), ["trace.sqlite"]);
}

#[test]
fn help_explains_each_option_and_column() {
    let help = TestFolder::with_trace("").succeed("stats --help-reports cuda_gpu_kern_gb_sum").stdout;
    for term in ["nvtx-name", "mangled", "StdDev", "GridXYZ"] {
        assert!(
            help.lines().any(|line| line.trim().starts_with(term) && line.split_whitespace().count() > 3),
            "{help}"
        );
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output =
        run(TestFolder::with_trace("").command("stats -r cuda_gpu_trace trace.sqlite").stdout(Stdio::from(writer)));
    assert_eq!((output.succeeded, &*output.stderr), (true, ""));
}
