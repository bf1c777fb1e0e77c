//! The data that the launcher's own sources send to the recorder thread.

use std::sync::Arc;

use gpuscope_wire::stacks::Frame;

/// One frame of an unwound CPU sample.
pub struct SampledFrame {
    pub address: u64,
    pub module: Arc<str>,
    pub function: Option<Arc<str>>,
}

/// The thread that a sample or a context switch belongs to.
pub struct SampledThread {
    pub pid: u32,
    pub tid: u32,
    pub thread_name: Option<Arc<str>>,
    pub process_name: Option<Arc<str>>,
}

/// The unwound stack of a running thread.
pub struct CpuSample {
    pub time: u64,
    pub cpu: u32,
    /// The frames, from the running function outwards.
    pub frames: Vec<SampledFrame>,
}

/// A thread getting or leaving a CPU.
pub struct ContextSwitch {
    pub time: u64,
    pub cpu: u32,
    pub is_in: bool,
    pub is_preempted: bool,
}

/// A batch of CPU samples and context switches, and the number of records that the kernel dropped.
#[derive(Default)]
pub struct CpuSampleBatch {
    pub samples: Vec<(SampledThread, CpuSample)>,
    pub switches: Vec<(SampledThread, ContextSwitch)>,
    pub lost: u64,
}

/// The Python stack of one running thread at one time.
#[derive(Clone)]
pub struct PythonSample {
    pub time: u64,
    pub pid: u32,
    pub tid: u32,
    pub frames: Vec<Frame>,
    /// Whether the frames end where `torch.compile` compiles.
    pub is_compiling: bool,
}

/// One system call of a traced thread.
pub struct SystemCall {
    pub pid: u32,
    pub tid: u32,
    pub number: u64,
    pub start: u64,
    pub end: u64,
}

/// What NVML counts on one GPU at one time, in bytes.
#[derive(Clone)]
pub struct MemorySample {
    pub device: u32,
    pub start: u64,
    pub end: u64,
    pub used: u64,
    pub free: u64,
    /// The pid of each process, and what it uses.
    pub processes: Vec<(u32, u64)>,
}

/// The origin of GPU metrics: PM sampling or NVML.
#[derive(Clone, Copy, Debug)]
pub enum GpuMetricSource {
    Counters = 1,
    Sensors,
}

/// A batch of samples of one GPU from one source.
pub struct GpuSamples {
    pub source: GpuMetricSource,
    pub device: u32,
    pub names: Vec<&'static str>,
    pub times: Vec<u64>,
    /// The values in rows: one row for each time, and one column for each name.
    pub values: Vec<f64>,
}

impl GpuSamples {
    pub fn new(source: GpuMetricSource, device: u32, names: &[&'static str]) -> Self {
        Self { source, device, names: names.to_vec(), times: Vec::new(), values: Vec::new() }
    }

    pub fn add(&mut self, time: u64, values: impl IntoIterator<Item = f64>) {
        self.times.push(time);
        self.values.extend(values);
    }
}
