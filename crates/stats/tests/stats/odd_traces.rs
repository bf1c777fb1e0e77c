//! Tests of the reports on old, unusual and damaged traces.

use gpuscope_fixtures::{TestFolder, column, records};

const KERNEL: &str = "CUPTI_ACTIVITY_KIND_KERNEL";
const RUNTIME: &str = "CUPTI_ACTIVITY_KIND_RUNTIME";

/// Returns SQL that replaces the rows of a table with `count` copies of `values`, in which `i` counts from 1.
fn repeat_row_sql(table: &str, columns: &str, values: &str, count: usize) -> String {
    format!(
        "DELETE FROM {table};
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
         INSERT INTO {table} ({columns}) SELECT {values} FROM n;"
    )
}

fn cuda_and_nvtx_reports(folder: &TestFolder) -> Vec<String> {
    let listing = folder.succeed("stats --help-reports").stdout;
    let names = listing.lines().filter_map(|line| line.trim().split(['[', ' ']).next());
    let names: Vec<String> =
        names.filter(|name| name.starts_with("cuda_") || name.starts_with("nvtx_")).map(Into::into).collect();
    assert!(names.len() >= 18);
    names
}

#[test]
fn a_missing_table_is_named_by_its_reports_and_does_not_affect_the_others() {
    let folder = TestFolder::with_trace("DROP TABLE NVTX_EVENTS; DROP TABLE CUPTI_ACTIVITY_KIND_MEMSET");
    assert_eq!(folder.report("cuda_gpu_trace:nvtx-name").len(), 15);
    let output = folder.succeed("stats -q -f json -r nvtx_kern_sum trace.sqlite");
    assert_eq!(output.stdout, "[]\n");
    assert!(output.stderr.contains("nvtx_kern_sum is empty: the trace has no NVTX events"), "{}", output.stderr);
}

#[test]
fn an_old_schema_gives_the_same_tables() {
    let old = TestFolder::with_trace(&format!(
        "UPDATE NVTX_EVENTS SET text = 'batch' WHERE textId = 22;
         ALTER TABLE NVTX_EVENTS DROP textId;
         ALTER TABLE {KERNEL} DROP mangledName;
         ALTER TABLE {KERNEL} DROP greenContextId;
         ALTER TABLE TARGET_INFO_GPU RENAME id TO deviceId;
         DROP TABLE ENUM_CUDA_MEMCPY_OPER; DROP TABLE ENUM_CUDA_MEM_KIND; DROP TABLE META_DATA_EXPORT"
    ));
    let new = TestFolder::with_trace(&format!("UPDATE {KERNEL} SET greenContextId = NULL"));
    for report in ["nvtx_sum", "cuda_gpu_trace", "cuda_gpu_mem_size_sum"] {
        assert_eq!(old.report(report), new.report(report));
    }
    assert_eq!(old.report("cuda_gpu_kern_sum:mangled"), new.report("cuda_gpu_kern_sum"));
}

#[test]
fn a_range_that_never_closes_ends_with_the_trace_and_is_flagged() {
    for (edit, end) in [("", "100000"), ("DROP TABLE ANALYSIS_DETAILS", "30000")] {
        let folder = TestFolder::with_trace(&format!("UPDATE NVTX_EVENTS SET end = NULL WHERE start = 10000; {edit}"));
        let output = folder.succeed("stats -q -f csv -r nvtx_pushpop_trace trace.sqlite");
        assert_eq!(column(&records(&output.stdout), "End (ns)").last(), Some(&end));
        assert!(output.stderr.contains("1 range was never closed"), "{}", output.stderr);
    }
}

#[test]
fn a_time_filter_keeps_the_names_of_domains() {
    let ranges = TestFolder::with_trace("").report("nvtx_pushpop_sum --filter-nvtx batch@loader");
    assert!(column(&ranges, "Range").contains(&"loader:batch"));
}

#[test]
fn no_launch_is_matched_across_processes() {
    let folder = TestFolder::with_trace(&format!("DELETE FROM {RUNTIME} WHERE start = 1250"));
    let launches = folder.report("cuda_kern_exec_trace");
    assert!(!column(&launches, "Kernel Start (ns)").contains(&"1390"));
    assert!(column(&launches, "PID").iter().all(|pid| *pid == "100"));
}

#[test]
fn a_graph_keeps_all_its_kernels_and_its_call_counts_once() {
    let columns = "start, end, globalPid, correlationId, demangledName";
    let folder = TestFolder::with_trace(&repeat_row_sql(
        KERNEL,
        columns,
        "4000 + 10 * i, 4005 + 10 * i, 1 << 48 | 100 << 24, 10, 15",
        100,
    ));
    assert_eq!(column(&folder.report("cuda_kern_exec_sum"), "Count"), ["100"]);
    let calls = folder.report("cuda_api_sum");
    let graph = calls.iter().find(|call| call["Name"] == "cudaGraphLaunch_v10000").unwrap();
    assert_eq!((&*graph["Num Calls"], &*graph["Total Time (ns)"]), ("1", "500"));
}

#[test]
fn a_graph_that_was_traced_as_a_whole_gets_a_warning() {
    let folder = TestFolder::with_trace(
        "CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE (start, end, globalPid, correlationId, graphId);
         INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (4000, 5000, 1 << 48 | 100 << 24, 10, 1)",
    );
    assert!(folder.succeed("stats -r cuda_gpu_sum trace.sqlite").stderr.contains("--cuda-graph-trace=node"));
    assert_eq!(folder.succeed("stats -r cuda_api_sum trace.sqlite").stderr, "");
}

#[test]
fn nested_calls_in_different_parts_launch_their_kernel_once() {
    let folder = TestFolder::with_trace(&format!(
        "CREATE TEMP TABLE calls AS SELECT * FROM {RUNTIME}; {}
         INSERT INTO {RUNTIME} SELECT * FROM calls WHERE eventClass = 0;
         UPDATE {RUNTIME} SET (start, end, globalTid, correlationId) =
             (SELECT start, end, globalTid, correlationId FROM calls WHERE eventClass = 1) WHERE rowid = 1",
        repeat_row_sql(RUNTIME, "start, end, globalTid, nameId", "i, i, 1, 6", 70_000)
    ));
    assert_eq!(folder.report("nvtx_gpu_proj_sum"), TestFolder::with_trace("").report("nvtx_gpu_proj_sum"));
}

#[test]
fn kernels_that_overlap_on_a_stream_are_both_shown() {
    let folder = TestFolder::with_trace(&repeat_row_sql(
        KERNEL,
        "start, end, streamId, demangledName",
        "8 * i - 8, 5 + 5 * i, 7, 15",
        2,
    ));
    assert_eq!(column(&folder.report("cuda_gpu_trace"), "Start (ns)")[..2], ["0", "8"]);
    assert_eq!(column(&folder.report("cuda_gpu_kern_sum"), "Total Time (ns)"), ["17"]);
}

#[test]
fn impossible_times_are_left_out_and_counted_once() {
    let folder = TestFolder::with_trace(&format!(
        "UPDATE {KERNEL} SET start = 0, end = 0 WHERE start = 3700; UPDATE {KERNEL} SET end = 3999 WHERE streamId = 14"
    ));
    let kernels = folder.report("cuda_gpu_kern_sum");
    assert_eq!(kernels.last().map(|add| (&*add["Instances"], &*add["Total Time (ns)"])), Some(("1", "125")));
    let stderr = folder.succeed("stats -q -r cuda_gpu_kern_sum,cuda_gpu_trace trace.sqlite").stderr;
    assert_eq!(stderr, "gpuscope: warning: trace.sqlite: 2 events have invalid times and are left out\n");
}

#[test]
fn extreme_times_and_sizes_do_not_overflow() {
    let folder = TestFolder::with_trace(&format!(
        "UPDATE {KERNEL} SET start = 1, end = 0x7ffffffffffffff0 WHERE rowid % 2;
         UPDATE {RUNTIME} SET start = -0x7000000000000000, end = -0x6000000000000000;
         UPDATE NVTX_EVENTS SET start = -0x7fffffffffffff00 + rowid, end = -rowid * rowid;
         UPDATE CUPTI_ACTIVITY_KIND_MEMCPY SET bytes = 0x7fffffffffffffff"
    ));
    for format in ["json", "column"] {
        folder.succeed(&format!("stats -f {format} -r {} trace.sqlite", cuda_and_nvtx_reports(&folder).join(",")));
    }
    assert_eq!(folder.report("cuda_gpu_kern_sum")[0]["Total Time (ns)"], i64::MAX.to_string());
}

#[test]
fn a_trace_of_many_parts_joins_across_them() {
    const LAUNCHES: usize = 70_000;
    let thread = "1 << 48 | 100 << 24 | 100";
    let folder = TestFolder::with_trace(
        &[
            repeat_row_sql(
                RUNTIME,
                "start, end, globalTid, correlationId, nameId",
                &format!("10 * i, 10 * i + 3, {thread}, i, 1"),
                LAUNCHES,
            ),
            repeat_row_sql(
                KERNEL,
                "start, end, globalPid, correlationId, demangledName",
                &format!("1000000 + i, 1000000 + 2 * i, 1 << 48 | 100 << 24, {LAUNCHES} + 1 - i, 15"),
                LAUNCHES,
            ),
            repeat_row_sql(
                "NVTX_EVENTS",
                "start, end, eventType, text, globalTid",
                &format!("10 * i, 10 * i + 5, 59, 'r', {thread}"),
                LAUNCHES,
            ),
        ]
        .concat(),
    );
    let rows = folder.report("nvtx_kern_sum");
    let cells = ["NVTX Inst", "Kern Inst", "Total Time (ns)", "Med (ns)"].map(|heading| column(&rows, heading));
    assert_eq!(cells, [["70000"], ["70000"], ["2450035000"], ["35000.5"]]);
}

#[test]
fn input_past_a_limit_is_refused_in_one_line() {
    let nested = repeat_row_sql("NVTX_EVENTS", "start, end, eventType, globalTid", "i, 50000 - i, 59, 1", 10_001);
    let folder = TestFolder::with_trace(&nested);
    assert!(folder.fail("stats -r nvtx_pushpop_trace trace.sqlite").contains("nest more than 10000 deep"));
    assert_eq!(column(&folder.report("nvtx_sum"), "Instances"), ["10001"]);

    let calls = repeat_row_sql(RUNTIME, "start, end, globalTid, correlationId", "i, i, 1, 7", 2000);
    let kernels = repeat_row_sql(KERNEL, "start, end, globalPid, correlationId", "i, i, 0, 7", 2000);
    let stderr = TestFolder::with_trace(&(calls + kernels.as_str())).fail("stats -r cuda_kern_exec_sum trace.sqlite");
    assert!(stderr.contains("trace.sqlite: correlation ids repeat"), "{stderr}");
}

#[test]
fn a_truncated_file_gives_its_rows_and_a_warning() {
    let folder = TestFolder::with_trace("");
    folder.succeed("export -t gsrep -o cut.gsrep trace.sqlite");
    let bytes = std::fs::read(folder.path("cut.gsrep")).unwrap();
    std::fs::write(folder.path("cut.gsrep"), &bytes[..bytes.len() - 1]).unwrap();
    let output = folder.succeed("stats -q -f csv -r cuda_api_sum cut.gsrep");
    assert_eq!(records(&output.stdout), folder.report("cuda_api_sum"));
    assert!(output.stderr.contains("cut.gsrep: the trace is incomplete"), "{}", output.stderr);
}
