//! Tests of the reports beyond CUDA summaries and NVTX, in cases where nsys prints nothing or a different result.

use gpuscope_fixtures::{TestFolder, column};

const GREEN_CONTEXTS: &str = "
    DROP TABLE CUPTI_ACTIVITY_KIND_KERNEL;
    CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (
        start INT, end INT, globalPid INT, deviceId INT, contextId INT, greenContextId INT
    );
    INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES
        (10, 40, 1, 0, 1, 2), (20, 70, 1, 0, 1, 2), (10, 900, 1, 0, 1, 0),
        (10, 210, 2, 1, 1, 2), (10, 15, 2, 1, 1, 9), (10, 900, 2, 1, 1, NULL);
    UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET globalPid = (1 << 48) + (globalPid << 24);
    CREATE TABLE TARGET_INFO_CUDA_CONTEXT_INFO (
        processId INT, deviceId INT, contextId INT, parentContextId INT, isGreenContext INT, numMultiprocessors INT
    );
    INSERT INTO TARGET_INFO_CUDA_CONTEXT_INFO VALUES
        (1, 0, 1, 0, 0, 132), (1, 0, 2, 1, 1, 16), (1, 0, 3, 1, 1, 8), (2, 1, 2, 1, 1, 64)";

#[test]
fn green_contexts_are_listed_whether_idle_or_known_only_by_their_kernels() {
    let folder = TestFolder::with_fixture("analyze", GREEN_CONTEXTS);
    assert_eq!(
        folder.succeed("stats -f csv -r cuda_green_context_sum trace.sqlite").stdout,
        "PID,Device ID,Green Context ID,Parent Context ID,SMs,Kernels,Total Time (ns)\n\
         2,1,2,1,64,1,200\n\
         1,0,2,1,16,2,80\n\
         2,1,9,1,,1,5\n\
         1,0,3,1,8,0,0\n"
    );
    assert_eq!(column(&folder.report("cuda_green_context_sum --pid 1"), "SMs"), ["16", "8"]);
}

#[test]
fn migrations_are_reported_without_page_faults() {
    let edit = "DROP TABLE CUDA_UM_CPU_PAGE_FAULT_EVENTS; DROP TABLE CUDA_UM_GPU_PAGE_FAULT_EVENTS";
    let folder = TestFolder::with_fixture("host", edit);
    assert_eq!(column(&folder.report("um_sum:rows=1"), "DtoH Migration size (MB)"), ["4.000"]);
    assert_eq!(column(&folder.report("um_total_sum"), "Total HtoD Migration Size (MB)"), ["3.201"]);
}

#[test]
fn the_default_reports_leave_out_empty_totals() {
    let edit = "DELETE FROM CUPTI_ACTIVITY_KIND_MEMCPY WHERE copyKind = 11";
    assert!(TestFolder::with_trace("").succeed("stats trace.sqlite").stdout.contains("um_total_sum"));
    assert!(!TestFolder::with_trace(edit).succeed("stats trace.sqlite").stdout.contains("um_total_sum"));
}

#[test]
fn a_marker_id_that_is_used_again_makes_a_range_of_its_own() {
    let edit =
        "INSERT INTO D3D11_PIX_DEBUG_API VALUES (5000, 5010, 1 << 24 | 1, 2, 2), (5015, 5020, 1 << 24 | 1, 2, NULL)";
    let ranges = TestFolder::with_fixture("graphics", edit).report("dx11_pix_sum");
    assert_eq!((&*ranges[1]["Instances"], &*ranges[1]["Total Time (ns)"]), ("2", "300"));
}

#[test]
fn mpi_calls_are_reported_without_ranks() {
    let calls = TestFolder::with_fixture("host", "DROP TABLE MPI_RANKS").report("mpi_event_trace");
    assert_eq!(column(&calls, "Rank"), [""; 16]);
}

#[test]
fn the_time_filter_applies_to_cpu_page_faults() {
    let totals = TestFolder::with_fixture("host", "").report("um_total_sum --filter-time 20/50");
    assert_eq!(column(&totals, "Total CPU Page Faults"), ["3"]);
}
