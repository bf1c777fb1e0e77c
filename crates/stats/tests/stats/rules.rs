//! The cases in which the rules of `gpuscope analyze` differ from nsys's.

use gpuscope_fixtures::{CsvRow, TestFolder, column, records};

fn run_rule(edit: &str, rule: &str) -> Vec<CsvRow> {
    records(
        &TestFolder::with_fixture("analyze", edit).succeed(&format!("analyze -f csv trace.sqlite -r {rule}")).stdout,
    )
}

#[test]
fn a_copy_is_not_charged_to_a_call_of_another_process() {
    // Copy 9 of process 1 is pinned and asynchronous; call 9 of process 2 is a cudaMemcpy.
    let edit =
        "INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (10, 20, 2 << 24 | 2, 9, 1), (30, 40, 2 << 24 | 2, 1, 1)";
    assert_eq!(run_rule(edit, "cuda_memcpy_sync"), run_rule("", "cuda_memcpy_sync"));
}

#[test]
fn a_graph_that_is_traced_as_a_whole_keeps_the_gpu_busy() {
    let edit = "CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE AS
                SELECT 100000000 AS start, 650000000 AS end, 2 << 24 AS globalPid, 0 AS deviceId, 1 AS contextId";
    assert_eq!(column(&run_rule(edit, "gpu_gaps:gap=1 --pid 2"), "Duration (ns)"), ["50000000", "30000000"]);
}

#[test]
fn the_device_filter_applies_to_every_table_of_gpu_work() {
    assert_eq!(column(&run_rule("", "gpu_gaps --device 1"), "Start (ns)"), ["130000000"]);
    assert_eq!(column(&run_rule("", "dx12_mem_ops --device 1"), "Start (ns)"), ["9000", "7000", "1000"]);
}

#[test]
fn extreme_times_do_not_overflow() {
    let edit = "UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET end = 9223372036854775807 WHERE deviceId = 1";
    let stretches = run_rule(edit, "gpu_time_util:threshold=1000:chunks=7 --device 1");
    assert_eq!(column(&stretches, "In-Use (%)"), ["200.0"]);
    assert_eq!(run_rule(edit, "gpu_gaps:gap=9223372036854775807"), []);
}
