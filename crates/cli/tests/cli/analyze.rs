//! The flags and messages of `gpuscope analyze`.

use gpuscope_fixtures::TestFolder;

#[test]
fn all_rules_run_and_each_that_finds_something_gives_advice() {
    let edit = "DROP TABLE DX12_MEMORY_OPERATION; UPDATE CUPTI_ACTIVITY_KIND_MEMSET SET memKind = 2";
    let output = TestFolder::with_fixture("analyze", edit).succeed("analyze -r all trace.sqlite");
    for title in ["(cuda_memcpy_async)", "(cuda_memcpy_sync)", "(cuda_api_sync)", "(gpu_gaps)", "(gpu_time_util)"] {
        assert!(output.stdout.contains(title), "{title}");
    }
    assert!(output.stdout.contains("cudaHostRegister") && !output.stdout.contains("cudaMemsetAsync"));
    assert_eq!(
        output.stderr,
        "gpuscope: trace.sqlite: cuda_memset_sync found nothing\n\
         gpuscope: trace.sqlite: dx12_mem_ops found nothing: the trace has no Direct3D 12 memory operations\n"
    );
}

#[test]
fn bad_rules_and_options_are_refused() {
    let folder = TestFolder::with_fixture("analyze", "");
    for (rule, cause) in [
        ("gpu_gap", "did you mean 'gpu_gaps'"),
        ("gpu_gaps:gap=0.5", "takes a whole number"),
        ("gpu_gaps:nvtx", "needs a value"),
        ("gpu_time_util:chunks=0", "at least 1"),
        ("cuda_api_sync:nvtx=load", "try 'load@io'"),
    ] {
        let message = folder.fail(&format!("analyze -r {rule} trace.sqlite"));
        assert!(message.contains(cause), "{message}");
    }
}
