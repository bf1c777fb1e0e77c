//! Compares the reports and rules with what the real nsys printed for the same traces.

use gpuscope_fixtures::{TestFolder, read_fixture};

/// Asserts that each case of a fixture prints what nsys printed, from the SQLite export and from its `.gsrep`.
fn assert_equal_to_nsys(command: &str, fixture: &str) {
    let folder = TestFolder::with_fixture(fixture, "");
    folder.succeed("export -t gsrep -o trace.gsrep trace.sqlite");
    let cases = read_fixture(fixture, "nsys.txt");
    for (args, expected) in cases.split("$ ").skip(1).map(|case| case.split_once('\n').unwrap()) {
        for file in ["trace.sqlite", "trace.gsrep"] {
            let ours = folder.succeed(&format!("{command} -q --raw-text {args} {file}")).stdout;
            assert_eq!(ours.trim_end(), expected.trim_end(), "{args} {file}");
        }
    }
}

#[test]
fn cuda_and_nvtx_reports_match_nsys() {
    assert_equal_to_nsys("stats", "stats");
}

#[test]
fn host_unified_memory_and_network_reports_match_nsys() {
    assert_equal_to_nsys("stats", "host");
}

#[test]
fn graphics_and_video_reports_match_nsys() {
    assert_equal_to_nsys("stats", "graphics");
}

#[test]
fn analysis_rules_match_nsys() {
    assert_equal_to_nsys("analyze", "analyze");
}

#[test]
fn every_report_that_nsys_has_is_compared() {
    let folder = TestFolder::with_trace("");
    let listing =
        folder.succeed("stats --help-reports").stdout + folder.succeed("analyze --help-rules").stdout.as_str();
    let cases = ["stats", "host", "graphics", "analyze"].map(|name| read_fixture(name, "nsys.txt")).concat();
    let names = listing.lines().filter_map(|line| line.trim().split(['[', ' ']).next());
    // The rules for counters of kernels come last.
    let names = names.take_while(|name| *name != "uncoalesced-global");
    let untested: Vec<&str> = names.filter(|name| !cases.contains(&format!("-r {name}\n"))).collect();
    let ours = [
        "cpu_",
        "cuda_green_",
        "cuda_kern_origin_",
        "gpu_metrics_",
        "job_",
        "line_sum",
        "memory_",
        "module_sum",
        "monitor_",
        "op_sum",
        "nccl_",
        "python_",
        "step_",
    ];
    assert!(
        !untested.is_empty() && untested.iter().all(|name| ours.iter().any(|start| name.starts_with(start))),
        "{untested:?}"
    );
}
