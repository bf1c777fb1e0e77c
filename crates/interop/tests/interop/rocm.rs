//! Tests of PyTorch's traces from ROCm, whose events are modelled on those of an MI300X.

use gpuscope_fixtures::{TestFolder, column, read_fixture, records};

use crate::pytorch::folder_with;

fn folder() -> TestFolder {
    let pairs = [
        ("hipExtModuleLaunchKernel", r#""grid": [17920, 2, 1], "block": [256, 1, 1]"#, "kernel", "Cijk_Ailk"),
        ("hipLaunchKernel", r#""grid": [512, 1, 1], "block": [256, 1, 1]"#, "kernel", "add"),
        ("hipMemcpyWithStream", r#""bytes": "4", "kind": "2""#, "gpu_memcpy", "Memcpy DtoD (Device -> Device)"),
        ("hipMemcpyAsync", r#""size": 99, "kind": "1""#, "kernel", "CopyHostToDevice"),
        ("hipMemcpyAsync", r#""bytes": 16, "kind": "3""#, "kernel", "__amd_rocclr_copyBuffer"),
        ("hipMemsetAsync", r#""bytes": 32"#, "kernel", "__amd_rocclr_fillBufferAligned"),
        ("hipStreamSynchronize", r#""cid": 1"#, "kernel", "Marker"),
    ];
    let events = (1..).zip(pairs).map(|(id, (call, args, category, name))| {
        format!(
            r#"{{"ph": "X", "cat": "{category}", "name": "{name}", "pid": 2, "tid": 0, "ts": {id}20, "dur": 5,
                 "args": {{"device": 2, "stream": 0, "correlation": {id}, "kind": "Dispatch Kernel"}}}},
               {{"ph": "X", "cat": "cuda_runtime", "name": "{call}", "pid": 9, "tid": 9, "ts": {id}00, "dur": 30,
                 "args": {{"correlation": {id}, {args}}}}}"#
        )
    });
    let gpu = r#"{"id": 0, "name": "AMD Instinct MI300X", "numSms": 304, "warpSize": 64}"#;
    folder_with(format!(r#"{{"deviceProperties": [{gpu}], "traceEvents": [{}]}}"#, Vec::from_iter(events).join(",")))
}

#[test]
fn work_is_completed_from_its_calls() {
    let folder = folder();
    let rows = |sql: &str| folder.query("torch.json", &format!("SELECT {sql}"));
    assert_eq!(rows("gridX, gridY, blockX FROM CUPTI_ACTIVITY_KIND_KERNEL"), ["70,2,256", "512,1,256"]);
    assert_eq!(rows("copyKind, bytes FROM CUPTI_ACTIVITY_KIND_MEMCPY"), ["2,4", "1,99", "8,16"]);
    assert_eq!(rows("bytes FROM CUPTI_ACTIVITY_KIND_MEMSET"), ["32"]);
    assert_eq!(rows("smCount FROM TARGET_INFO_GPU WHERE id = 2"), ["304"]);
}

#[test]
fn the_rules_for_blocking_calls_know_hip() {
    let folder = folder();
    for (rule, call) in [("cuda_memcpy_sync", "hipMemcpyWithStream"), ("cuda_api_sync", "hipStreamSynchronize")] {
        let rows = records(&folder.succeed(&format!("analyze -f csv -r {rule} torch.json")).stdout);
        assert_eq!(column(&rows, "API Name"), [call]);
    }
}

#[test]
fn a_loop_gets_the_same_diagnosis_under_hip_as_under_cuda() {
    let [cuda, hip] = ["item-loop-cuda.json", "item-loop-hip.json"].map(|file| {
        let analysis = folder_with(read_fixture("pytorch", file)).json("analyze torch.json");
        let findings = analysis["steady"]["findings"].as_array().unwrap().iter();
        (
            analysis["steady"]["bound"].clone(),
            Vec::from_iter(findings.map(|found| [found["rule"].clone(), found["speedup"].clone()])),
        )
    });
    assert!(cuda == hip && !hip.1.is_empty(), "{cuda:?} {hip:?}");
}
