//! A GPU has one number in a report, whatever each process calls it.

use gpuscope_model::tables::{gpu, gpu_metric, kernel, profiled_launch};
use gpuscope_testing::{Sandbox, run};

/// Adds an NVML that lists four GPUs.
fn with_nvml(sandbox: Sandbox) -> Sandbox {
    assert!(sandbox.compile("four_gpus", "cc -shared -fPIC"));
    std::fs::rename(sandbox.path("four_gpus"), sandbox.path("libnvidia-ml.so.1")).unwrap();
    sandbox
}

/// Records a shell script. Libraries in the sandbox come before the stand-ins.
fn record(sandbox: &Sandbox, words: &str, script: &str, variables: &[(&str, &str)]) {
    let mut command = sandbox.gpuscope(words);
    let stand_ins = command.get_envs().find(|(name, _)| *name == "LD_LIBRARY_PATH").unwrap().1.unwrap();
    let path = std::env::join_paths([sandbox.path(""), stand_ins.into()]).unwrap();
    run(command.args(["sh", "-c", script]).env("LD_LIBRARY_PATH", path).envs(variables.iter().copied())).exits_with(0);
}

/// Runs a child for each pair of a true GPU and a `CUDA_VISIBLE_DEVICES`, and returns their kernels' devices.
fn numbers(sandbox: Sandbox, children: &[(&str, &str)]) -> Vec<u32> {
    let child = |(gpu, visible): &(&str, &str)| {
        format!("STAND_IN_GPU={gpu} CUDA_VISIBLE_DEVICES='{visible}' program launch k 1")
    };
    record(&sandbox, "profile -o report", &Vec::from_iter(children.iter().map(child)).join("; "), &[]);
    let mut kernels = sandbox.report().rows::<kernel::Row>();
    kernels.sort_by_key(|kernel| kernel.start);
    let numbers = Vec::from_iter(kernels.iter().map(|kernel| kernel.device));
    let mut described = Vec::from_iter(sandbox.report().rows::<gpu::Row>().iter().map(|gpu| gpu.device));
    described.sort();
    assert_eq!(described, Vec::from_iter(std::collections::BTreeSet::from_iter(numbers.clone())));
    numbers
}

#[test]
fn a_gpu_has_the_number_that_nvidia_smi_gives_it() {
    let whole_uuid = "GPU-abababab-abab-abab-abab-abababababad";
    // The last is the fastest GPU, which CUDA numbers first unless CUDA_DEVICE_ORDER says otherwise.
    let children = [("2", whole_uuid), ("0", "0"), ("2", "2"), ("2", "GPU-abab"), ("1", "1,-1,0"), ("3", "0")];
    assert_eq!(numbers(with_nvml(Sandbox::new()), &children), [2, 0, 2, 2, 1, 3]);
}

#[test]
fn the_instances_of_one_gpu_stay_apart() {
    let children = [("1.1", "MIG-acab"), ("1.2", "MIG-adab"), ("1.1", "MIG-GPU-abab/1/0"), ("2", "2")];
    assert_eq!(numbers(with_nvml(Sandbox::new()), &children), [1, 4, 1, 2]);
}

#[test]
fn without_nvml_a_gpu_has_its_stated_number_or_a_free_one() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("libnvidia-ml.so.1"), "").unwrap();
    let children = [("3", " 3x"), ("2", "GPU-abab"), ("0", "0"), ("3", "GPU-abab"), ("2", "2")];
    assert_eq!(numbers(sandbox, &children), [3, 0, 1, 3, 0]);
}

#[test]
fn metrics_and_counters_are_filed_under_the_same_number() {
    let sandbox = with_nvml(Sandbox::counting());
    let variables = [("STAND_IN_GPU", "2"), ("CUDA_VISIBLE_DEVICES", "GPU-abab")];
    record(&sandbox, "profile -o report --gpu-metrics-devices 2", "program launch k:20000 5", &variables);
    let kernels = sandbox.report().rows::<kernel::Row>();
    let samples = sandbox.report().rows::<gpu_metric::Row>();
    assert!(kernels.len() == 5 && kernels.iter().all(|kernel| kernel.device == 2));
    assert!(!samples.is_empty() && samples.iter().all(|sample| sample.source as u8 == 2));

    let words = "kernels -o counters --clock-control none --cache-control none --metrics sm__inst_executed.sum";
    record(&sandbox, words, "program launch k 1", &variables);
    let report = sandbox.open("counters.gsrep");
    assert_eq!((report.only::<profiled_launch::Row>().device, report.only::<gpu::Row>().device), (Some(2), 2));
}
