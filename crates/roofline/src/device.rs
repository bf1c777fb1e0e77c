//! The peaks of GPUs, from `devices.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use gpuscope_model::tables::gpu;
use serde::Deserialize;

use crate::{Cost, Dtype};

/// The parts of the names of kernels that run 32-bit floats on tensor cores, in lower case.
const TF32_KERNELS: [&str; 6] = ["tf32", "xf32", "tensorop", "s1688", "nvjet", "_mx_"];

static TABLE: LazyLock<DeviceTable> =
    LazyLock::new(|| toml::from_str(include_str!("../devices.toml")).expect("a test reads the table"));

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct DeviceTable {
    architectures: BTreeMap<String, Architecture>,
}

/// What the GPUs of one architecture share. `devices.toml` describes the fields.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Architecture {
    #[expect(dead_code, reason = "the table must name a source, for its readers")]
    source: String,
    capability: Vec<[i64; 2]>,
    of_fp16: BTreeMap<String, f64>,
    of_fp32: BTreeMap<String, f64>,
    attainable_flops: f64,
    attainable_bandwidth: f64,
    host_link: f64,
    parts: Vec<Part>,
}

/// One product.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Part {
    name: String,
    sms: i64,
    memory: f64,
    fp32: f64,
    fp16: f64,
    bandwidth: f64,
    host_link: Option<f64>,
}

/// A GPU's dense peaks, and what good kernels attain of them. Rates are for each second.
#[derive(Clone, Debug)]
pub struct Device {
    /// The name in the table of devices, such as `H100 PCIe`.
    pub name: &'static str,
    /// The peak bandwidth of its memory, in bytes.
    pub memory_bandwidth: f64,
    /// The bytes that a large copy within its memory reads and writes.
    pub attainable_bandwidth: f64,
    /// The bytes of a large copy from pinned memory of the host.
    pub host_link_bandwidth: f64,
    fp32: f64,
    fp16: f64,
    architecture: &'static Architecture,
}

/// The limit that sets the least time of an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Roof {
    Compute,
    Memory,
    /// The link to the host, for copies across it.
    HostLink,
}

impl Roof {
    pub fn label(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Memory => "memory",
            Self::HostLink => "host link",
        }
    }
}

impl Device {
    /// Finds the GPU that a trace's work calls by this number. ROCm numbers a kernel's GPU among the CPUs too, so where
    /// all GPUs are alike, the number need be none of theirs.
    pub fn numbered(gpus: &[gpu::Row], number: u32) -> Option<Self> {
        let are_alike = gpus.iter().all(|gpu| gpu.name == gpus[0].name);
        Self::of(gpus.iter().find(|gpu| gpu.device == number).or(gpus.first().filter(|_| are_alike))?)
    }

    /// Finds a GPU by its name, or without one by its compute capability and SMs. It is `None` for an unknown GPU.
    pub fn of(gpu: &gpu::Row) -> Option<Self> {
        let name = gpu.name.as_deref().unwrap_or_default().to_ascii_uppercase();
        // The name of a partition ends in its own size, as in `MIG 3g.40gb`.
        let whole = name.split(" MIG ").next().unwrap_or_default();
        let words = Vec::from_iter(whole.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()));
        let is_partition = whole != name || words.iter().any(|word| word.starts_with("MI3"));
        let capability = gpu.compute_major.zip(gpu.compute_minor).map(<[i64; 2]>::from);
        let sms = gpu.sm_count.filter(|sms| *sms > 0);
        let parts = TABLE.architectures.values().flat_map(|family| family.parts.iter().map(move |part| (family, part)));
        let candidates = parts.filter(|(family, part)| {
            let is_named = part.name.to_ascii_uppercase().split(' ').all(|word| words.contains(&word));
            // Parts such as a laptop's share a name with one that has other SMs.
            let has_sms = sms.is_none_or(|sms| sms == part.sms || (is_partition && sms < part.sms));
            let is_alike = sms == Some(part.sms) && capability.is_some_and(|own| family.capability.contains(&own));
            let is_nameless = words.is_empty() || name == "AMD RADEON GRAPHICS" || name == "NVIDIA GRAPHICS DEVICE";
            (is_named && has_sms && !words.contains(&"LAPTOP")) || (is_nameless && is_alike)
        });
        // The longest name wins, and then the nearest size of memory.
        let gibibytes = gpu.total_memory.map(|bytes| bytes as f64 / f64::from(1 << 30));
        let (architecture, part) = candidates.min_by_key(|(_, part)| {
            let matched = part.name.to_ascii_uppercase().split(' ').filter(|word| words.contains(word)).count();
            (usize::MAX - matched, gibibytes.map_or(0, |size| (size - part.memory).abs() as i64))
        })?;

        // A partition has a share of the SMs, and the share of the bandwidth that it has of the memory.
        let share = sms.map_or(1.0, |sms| sms as f64 / part.sms as f64);
        let memory_share = match gibibytes.filter(|_| share < 1.0) {
            Some(size) => ((size / part.memory * 8.0).round() / 8.0).clamp(0.125, 1.0),
            None => share,
        };
        let memory_bandwidth = part.bandwidth * 1e9 * memory_share;
        Some(Self {
            name: &part.name,
            memory_bandwidth,
            attainable_bandwidth: memory_bandwidth * architecture.attainable_bandwidth,
            host_link_bandwidth: part.host_link.unwrap_or(architecture.host_link) * 1e9,
            fp32: part.fp32 * 1e12 * share,
            fp16: part.fp16 * 1e12 * share,
            architecture,
        })
    }

    /// Whether its tensor cores take a type. For 32-bit floats that means TF32.
    pub fn has_tensor_cores_for(&self, dtype: Dtype) -> bool {
        self.tensor_peak(dtype).is_some()
    }

    /// The dense peak in FLOP/s. With `tensor_cores`, 32-bit floats run as TF32, and a type that tensor cores do not
    /// take has the peak of the other cores.
    pub fn peak_flops(&self, dtype: Dtype, tensor_cores: bool) -> f64 {
        let ratio = |name: &str| self.architecture.of_fp32.get(name).copied().unwrap_or(1.0);
        self.tensor_peak(dtype).filter(|_| tensor_cores).unwrap_or_else(|| match dtype {
            Dtype::F64 | Dtype::Complex128 => self.fp32 * ratio("fp64"),
            // PyTorch computes narrower types in 32 bits.
            _ => self.fp32 * ratio("fp32_matrix"),
        })
    }

    /// The FLOP/s of a large product of matrices in a tuned library.
    pub fn attainable_flops(&self, dtype: Dtype, tensor_cores: bool) -> f64 {
        self.peak_flops(dtype, tensor_cores) * self.architecture.attainable_flops
    }

    /// Whether a kernel with this name and cost should be held against the peak of the tensor cores. For 32-bit floats,
    /// only the name tells whether the program allowed TF32.
    pub fn applies_tensor_peak(cost: &Cost, kernel: &str) -> bool {
        let is_tf32 = || TF32_KERNELS.iter().any(|part| kernel.to_ascii_lowercase().contains(part));
        cost.suits_tensor_cores() && (cost.dtype != Dtype::F32 || is_tf32())
    }

    /// The roof that bounds an operator, and its least time at the peaks, in nanoseconds.
    pub fn bound(&self, cost: &Cost, tensor_cores: bool) -> (Roof, f64) {
        let compute = cost.flops / self.peak_flops(cost.dtype, tensor_cores) * 1e9;
        let memory = cost.bytes / self.memory_bandwidth * 1e9;
        if compute > memory { (Roof::Compute, compute) } else { (Roof::Memory, memory) }
    }

    /// The time of an operator at the rates that good kernels attain, in nanoseconds.
    pub fn attainable_time(&self, cost: &Cost, tensor_cores: bool) -> f64 {
        (cost.flops / self.attainable_flops(cost.dtype, tensor_cores)).max(cost.bytes / self.attainable_bandwidth) * 1e9
    }

    fn tensor_peak(&self, dtype: Dtype) -> Option<f64> {
        let Architecture { of_fp16, of_fp32, .. } = self.architecture;
        match dtype {
            Dtype::F16 => Some(self.fp16),
            Dtype::F32 | Dtype::Complex64 => Some(self.fp16 * of_fp16.get("tf32")?),
            Dtype::F64 | Dtype::Complex128 => Some(self.fp32 * of_fp32.get("fp64_tensor")?),
            _ => Some(self.fp16 * of_fp16.get(dtype.name())?),
        }
    }
}
