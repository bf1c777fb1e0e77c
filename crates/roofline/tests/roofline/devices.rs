//! The expected peaks are those of the vendors' data sheets.

use gpuscope_model::tables::gpu;
use gpuscope_roofline::{Device, Dtype};

fn device(name: &str, sms: i64, gibibytes: i64) -> Option<Device> {
    let (sm_count, total_memory) = (Some(sms), Some(gibibytes << 30));
    let capability = gpu::Row { compute_major: Some(9), compute_minor: Some(4), ..Default::default() };
    Device::of(&gpu::Row { name: Some(name.to_owned()), sm_count, total_memory, ..capability })
}

#[test]
fn variants_of_one_gpu_have_their_own_peaks() {
    for (name, sms, memory, dtype, teraflops, gigabytes) in [
        ("NVIDIA H100 80GB HBM3", 132, 79, Dtype::Bf16, 989, 3352),
        ("NVIDIA H100 PCIe", 114, 79, Dtype::F8, 1512, 2039),
        ("NVIDIA H200", 132, 139, Dtype::F32, 494, 4800),
        ("NVIDIA A100-SXM4-40GB", 108, 39, Dtype::I8, 624, 1555),
        ("NVIDIA A100 80GB PCIe", 108, 79, Dtype::F64, 19, 1935),
        ("NVIDIA A100-SXM4-80GB MIG 3g.40gb", 42, 39, Dtype::F16, 121, 1019),
        ("Tesla V100-SXM2-16GB", 80, 15, Dtype::Bf16, 15, 900),
        ("NVIDIA GeForce RTX 4090", 128, 23, Dtype::F16, 165, 1008),
        ("AMD Instinct MI300X VF", 304, 191, Dtype::Bf16, 1307, 5300),
        ("", 304, 255, Dtype::F8, 2614, 6000),
    ] {
        let device = device(name, sms, memory).unwrap();
        let peaks = ((device.peak_flops(dtype, true) / 1e12) as i64, (device.memory_bandwidth / 1e9) as i64);
        assert_eq!(peaks, (teraflops, gigabytes), "{name}");
    }
}

#[test]
fn an_unknown_gpu_gets_no_peaks_of_another() {
    assert!(device("NVIDIA GeForce RTX 4090 Laptop GPU", 76, 16).is_none());
    assert!(device("NVIDIA RTX A1000", 18, 8).is_none());
}
