//! Tests of the traces of JAX and TensorFlow. The fixture is 5 steps of training four layers of 4,096 by 4,096 weights on a
//! batch of 8,192, with each step one CUDA graph. The expected values follow from that, and from the file's own JSON.

use std::fs;

use gpuscope_fixtures::TestFolder;

use crate::pytorch::folder_with;

const JSON: &[u8] = include_bytes!("../../../fixtures/data/xla/mlp.trace.json.gz");
const RUN: &str = "logs/plugins/profile/2026_12_31_20_43_04";

fn xplane() -> Vec<u8> {
    zstd::decode_all(&include_bytes!("../../../fixtures/data/xla/mlp.xplane.pb.zst")[..]).unwrap()
}

fn profile_folder() -> TestFolder {
    let folder = TestFolder::with_trace("");
    fs::create_dir_all(folder.path(RUN)).unwrap();
    fs::write(folder.path(&format!("{RUN}/vm.xplane.pb")), xplane()).unwrap();
    fs::write(folder.path(&format!("{RUN}/vm.trace.json.gz")), JSON).unwrap();
    folder
}

#[test]
fn both_forms_give_the_same_work_calls_and_ranges() {
    let folder = profile_folder();
    let both = |sql: &str| {
        let [xplane, json] =
            ["xplane.pb", "trace.json.gz"].map(|ending| folder.query(&format!("{RUN}/vm.{ending}"), sql));
        assert_eq!(xplane, json, "{sql}");
        xplane
    };
    let kernels = both(
        "SELECT k.start - c.start, k.end - k.start, streamId, gridX, gridY, blockX, registersPerThread, dynamicSharedMemory, value
         FROM CUPTI_ACTIVITY_KIND_KERNEL k JOIN CUPTI_ACTIVITY_KIND_RUNTIME c USING (correlationId)
         JOIN StringIds ON id = nameId ORDER BY k.start",
    );
    assert_eq!((kernels.len(), kernels[0].as_str()), (110, "77567,345055,14,2,66,384,168,200924,cuGraphLaunch"));
    assert_eq!(both("SELECT count(*), sum(bytes) FROM CUPTI_ACTIVITY_KIND_MEMSET"), ["55,220"]);
    let steps = Vec::from_iter((0..5).map(|step| format!("train,{step}")));
    assert_eq!(both("SELECT text, int64Value FROM NVTX_EVENTS WHERE category IS NULL ORDER BY start"), steps);
    let waits = "SELECT duration, line FROM GPUSCOPE_PYTHON_CALL JOIN StringIds ON id = function WHERE value = 'block_until_ready'";
    assert_eq!(both(waits).last().unwrap(), "4323853,2757");
}

#[test]
fn the_kernels_of_a_graph_get_their_operation_layer_and_line_from_the_hlo() {
    let text = |id: &str| format!("(SELECT value FROM StringIds WHERE id = {id})");
    let kernels = profile_folder().query(
        "logs",
        &format!(
            "SELECT {} || ' ' || ifnull(path, '-') || ' ' || ifnull(pass, 0) || ' ' || replace({}, ',', ' ') || ' ' || line
             FROM CUPTI_ACTIVITY_KIND_KERNEL k JOIN GPUSCOPE_WORK_OPERATOR w ON w.start = k.start
             JOIN GPUSCOPE_OPERATOR o ON o.id = w.operator LEFT JOIN GPUSCOPE_MODEL_MODULE m ON m.id = o.module
             JOIN CUDA_CALLCHAINS f ON f.id = o.stack AND stackDepth = 0 ORDER BY k.start",
            text("o.name"),
            text("shapes")
        ),
    );
    assert_eq!(kernels.len(), 110);
    assert!(kernels.chunks(22).all(|step| step == &kernels[..22]), "{kernels:#?}");
    let products = Vec::from_iter(kernels[..22].iter().filter_map(|kernel| kernel.strip_prefix("dot_general layer")));
    let layers_and_passes = Vec::from_iter(products.iter().map(|product| &product[..3]));
    // The first layer needs no gradient of its input.
    assert_eq!(layers_and_passes, ["0 1", "1 1", "2 1", "3 1", "3 2", "3 2", "2 2", "2 2", "1 2", "1 2", "0 2"]);
    assert_eq!(products[0], "0 1 [[8192 4096] [4096 4096]] 4");
    assert_eq!(products[10], "0 2 [[4096 8192] [8192 4096]] 4");
    assert!(kernels[5].starts_with("loop_convert_multiply_fusion layer2 1"), "{}", kernels[5]);
}

#[test]
fn any_folder_of_a_profile_stands_for_the_xplane_of_its_latest_run() {
    let folder = profile_folder();
    fs::create_dir(folder.path("logs/plugins/profile/2025_01_01")).unwrap();
    fs::write(folder.path("logs/plugins/profile/2025_01_01/vm.xplane.pb"), "old").unwrap();
    let expected = folder.succeed(&format!("stats -f csv -r cuda_gpu_kern_sum {RUN}/vm.xplane.pb")).stdout;
    for path in ["logs", "logs/plugins", "logs/plugins/profile/", RUN] {
        assert_eq!(folder.succeed(&format!("stats -f csv -r cuda_gpu_kern_sum {path}")).stdout, expected);
        assert_eq!(folder.query(path, "SELECT name, smCount FROM TARGET_INFO_GPU"), ["NVIDIA H200,132"]);
    }
}

#[test]
fn a_damaged_xplane_keeps_its_whole_planes_and_that_of_a_tpu_is_refused() {
    let whole = xplane();
    let output = folder_with(&whole[..whole.len() - 100]).succeed("stats -r cuda_gpu_kern_sum torch.json");
    assert!(output.stdout.contains("nvjet") && output.stderr.contains("cut short"), "{}", output.stderr);
    assert!(folder_with(&whole[..1000]).fail("stats torch.json").contains("damaged or cut short"));

    let mut tpu = whole.clone();
    let at = whole.windows(13).position(|name| name == b"/device:GPU:0").unwrap();
    tpu[at + 8] = b'T';
    assert!(folder_with(tpu).fail("analyze torch.json").contains("165 of \"/device:TPU:0\""));
}

#[test]
fn tensorflows_operations_and_copies_are_read_and_its_summary_lines_are_not() {
    let folder = folder_with(
        r#"{"traceEvents": [
        {"ph": "X", "pid": 1, "tid": 13, "ts": 20, "dur": 5, "name": "volta_sgemm_32x32_nt", "args": {"correlation_id": "2",
         "kernel_details": "regs:86 shm:512 grid:4,1,1 block:128,1,1", "tf_op": "gradient_tape/model/dense/MatMul:MatMul"}},
        {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "host /device:GPU:1"}},
        {"ph": "M", "pid": 1, "tid": 13, "name": "thread_name", "args": {"name": "Stream #13(Compute,MemcpyH2D)"}},
        {"ph": "M", "pid": 1, "tid": 99, "name": "thread_name", "args": {"name": "TensorFlow Ops"}},
        {"ph": "M", "pid": 501, "name": "process_name", "args": {"name": "host /host:CPU"}},
        {"ph": "X", "pid": 1, "tid": 99, "ts": 20, "dur": 5, "name": "MatMul"},
        {"ph": "X", "pid": 501, "tid": 7, "ts": 1, "dur": 3, "name": "MemcpyH2D",
         "args": {"correlation_id": "1", "memcpy_details": "kind_src:unknown kind_dst:unknown size:64 dest:0 async:1"}},
        {"ph": "X", "pid": 1, "tid": 13, "ts": 9, "dur": 2, "name": "MemcpyH2D",
         "args": {"correlation_id": "1", "memcpy_details": "kind_src:pinned kind_dst:device size:64 dest:0 async:1"}},
        {"ph": "X", "pid": 501, "tid": 7, "ts": 12, "dur": 3, "name": "volta_sgemm_32x32_nt", "args": {"correlation_id": "2"}},
        {}]}"#,
    );
    for (sql, expected) in [
        ("deviceId, streamId, staticSharedMemory FROM CUPTI_ACTIVITY_KIND_KERNEL", "1,13,512"),
        ("copyKind, srcKind, dstKind, bytes FROM CUPTI_ACTIVITY_KIND_MEMCPY", "1,1,2,64"),
        (
            "group_concat(value, ' ') FROM CUPTI_ACTIVITY_KIND_RUNTIME JOIN StringIds ON id = nameId",
            "cuMemcpyAsync cuLaunchKernel",
        ),
        (
            "value, pass, path FROM GPUSCOPE_OPERATOR o JOIN StringIds s ON s.id = name, GPUSCOPE_MODEL_MODULE",
            "MatMul,2,model.dense",
        ),
    ] {
        assert_eq!(folder.query("torch.json", &format!("SELECT {sql}")), [expected], "{sql}");
    }
}

#[test]
fn both_forms_have_five_steps() {
    for trace in [xplane(), JSON.to_vec()] {
        let text = folder_with(trace).succeed("analyze torch.json").stdout;
        assert!(text.contains("5 steps"), "{text}");
    }
}
