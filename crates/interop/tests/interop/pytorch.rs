//! Tests of the importer for PyTorch profiler traces. The expected values follow from the fixture's text.

use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;
use gpuscope_fixtures::{TestFolder, column, dump_tables, records};

pub const TRACE: &str = include_str!("../../../fixtures/data/pytorch/trace.json");

pub fn folder_with(trace: impl AsRef<[u8]>) -> TestFolder {
    let folder = TestFolder::with_trace("");
    fs::write(folder.path("torch.json"), trace).unwrap();
    folder
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn with_events(events: &str) -> String {
    TRACE.replace(r#""traceEvents": ["#, &format!(r#""traceEvents": [{events},"#))
}

#[test]
fn events_become_rows_with_exact_times() {
    let folder = folder_with(TRACE);
    let rows = |sql: &str| folder.query("torch.json", sql);
    let name = |id: &str| format!("(SELECT value FROM StringIds WHERE id = {id})");
    assert_eq!(
        rows(&format!(
            "SELECT start, end, pid(globalPid), streamId, gridX, gridY, blockX, registersPerThread, staticSharedMemory,
             {}, {}, {} FROM CUPTI_ACTIVITY_KIND_KERNEL",
            name("shortName"),
            name("demangledName"),
            name("mangledName")
        )),
        [
            r#"100001,110004,237,7,640,2,128,24,2048,add,"void at::native::add<float>(float*, int)","#,
            "108000,115000,237,7,1,1,32,0,0,scale,scale(int),_Z5scalei"
        ]
    );
    assert_eq!(
        rows(&format!(
            "SELECT end - start, eventClass, tid(globalTid), {} FROM CUPTI_ACTIVITY_KIND_RUNTIME",
            name("nameId")
        )),
        ["5250,0,237,cudaLaunchKernel", "4000,1,237,cuLaunchKernel", "9000,0,240,cudaMemcpyAsync"]
    );
    for (sql, expected) in [
        ("bytes, copyKind, srcKind, dstKind FROM CUPTI_ACTIVITY_KIND_MEMCPY", "5000000000,1,1,2"),
        ("bytes, memKind FROM CUPTI_ACTIVITY_KIND_MEMSET", "160,2"),
        ("syncType, streamId FROM CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", "4,4294967295"),
        ("start, bytes, memoryOperationType FROM CUDA_GPU_MEMORY_USAGE_EVENTS", "25000,512,0"),
        ("group_concat(text, ' ') FROM NVTX_EVENTS", "step aten::add"),
        ("name, smCount, maxWarpsPerSm FROM TARGET_INFO_GPU", "NVIDIA H200,132,64"),
        ("pid, name FROM PROCESSES", "237,python"),
        ("tid(globalTid), value FROM ThreadNames JOIN StringIds ON id = nameId", "240,pt_autograd_0"),
        ("value FROM GPUSCOPE_ENVIRONMENT WHERE name = 'RANK'", "3"),
        ("utcEpochNs, utcTime FROM TARGET_INFO_SESSION_START_TIME", "1798176809661000000,2026-12-25T05:33:29"),
        ("duration FROM ANALYSIS_DETAILS", "300001"),
    ] {
        assert_eq!(rows(&format!("SELECT {sql}")), [expected], "{sql}");
    }
}

#[test]
fn operators_are_ranges_for_the_nvtx_reports() {
    let report = records(&folder_with(TRACE).succeed("stats -f csv -r nvtx_gpu_proj_sum torch.json").stdout);
    assert_eq!(column(&report, "Range"), [":step", ":aten::add"]);
    assert_eq!(column(&report, "Total Proj Time (ns)"), ["14999", "10003"]);
}

#[test]
fn old_categories_and_other_encodings_give_the_same_tables() {
    let renamed = [
        (r#""kernel""#, r#""Kernel""#),
        (r#""cpu_op""#, r#""Operator""#),
        (r#""user_annotation""#, r#""Operator""#),
        (r#""cuda_runtime""#, r#""Runtime""#),
        (r#""gpu_memcpy""#, r#""Memcpy""#),
        (r#""gpu_memset""#, r#""Memset""#),
        (r#""tid": 7"#, r#""tid": "stream 7""#),
        (r#""stream": 7,"#, ""),
        (r#""tid": 237"#, r#""tid": "237""#),
    ];
    let old = renamed.iter().fold(TRACE.to_owned(), |trace, (new, old)| trace.replace(new, old));
    let (first_half, second_half) = TRACE.as_bytes().split_at(TRACE.len() / 2);
    let tables = |trace: &[u8]| {
        let folder = folder_with(trace);
        folder.succeed("export -t sqlite torch.json");
        dump_tables(&folder.path("torch.sqlite"))
    };
    let expected = tables(TRACE.as_bytes());
    for variant in [
        old.into_bytes(),
        gzip(TRACE.as_bytes()),
        [gzip(first_half), gzip(second_half)].concat(),
        format!("\u{feff}{}", TRACE.replace('\n', "\r\n")).into_bytes(),
        format!("\u{feff}{TRACE}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        TRACE.replace(r#""grid""#, r#""blocks per SM": inf, "grid""#).replace("300}", "300},").into_bytes(),
    ] {
        assert_eq!(tables(&variant), expected);
    }
}

#[test]
fn a_name_may_hold_any_bytes() {
    let (before, after) = TRACE.split_once("aten::add").unwrap();
    let folder = folder_with([before.as_bytes(), b"a\xff\t\\\"", after.as_bytes()].concat());
    assert_eq!(folder.query("torch.json", "SELECT hex(text) FROM NVTX_EVENTS WHERE start = 20000"), ["61EFBFBD0922"]);
}

#[test]
fn impossible_times_are_counted_and_do_not_move_time_zero() {
    let folder = folder_with(with_events(
        r#"{"ph": "X", "cat": "kernel", "name": "k", "ts": 0, "dur": 0},
           {"ph": "X", "cat": "kernel", "name": "k", "ts": 5, "dur": -1},
           {"ph": "X", "cat": "kernel", "name": "k", "ts": 1e300, "dur": 1}"#,
    ));
    let output = folder.succeed("stats -f csv -r cuda_gpu_trace torch.json");
    assert_eq!(column(&records(&output.stdout), "Start (ns)"), ["100001", "108000", "200000", "210000"]);
    assert!(output.stderr.contains("3 events have invalid times"), "{}", output.stderr);
}

#[test]
fn processes_that_share_a_correlation_id_keep_their_own_kernels() {
    let folder = folder_with(with_events(
        r#"{"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 9, "tid": 9,
            "ts": 1798176809661250, "dur": 1, "args": {"correlation": 11}},
           {"ph": "X", "cat": "kernel", "name": "k", "ts": 1798176809661260, "dur": 1, "args": {"correlation": 11}}"#,
    ));
    let sql = "SELECT start, pid(globalPid) FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE correlationId = 11 ORDER BY 1";
    assert_eq!(folder.query("torch.json", sql), ["100001,237", "260000,9"]);
}

#[test]
fn the_autograd_profilers_bare_list_gives_ranges() {
    let folder = folder_with(r#"[{"name": "mm", "ph": "X", "ts": 5.5, "dur": 2, "tid": 1, "pid": "CPU functions"}]"#);
    assert_eq!(folder.query("torch.json", "SELECT text, end - start FROM NVTX_EVENTS"), ["mm,2000"]);
}

#[test]
fn damaged_gzip_is_refused() {
    let mut bytes = gzip(TRACE.as_bytes());
    let in_checksum = bytes.len() - 6;
    bytes[in_checksum] ^= 1;
    assert!(folder_with(bytes).fail("stats torch.json").contains("gzip data is damaged"));
}
