//! Writes the trace that PyTorch's profiler would give for a made-up loop. Times are in microseconds.
//!
//! It runs the loop on a model of one host thread and one stream, so a test knows the true time of a step, with a fault
//! and without it.

use gpuscope_fixtures::TestFolder;
use serde_json::{Value, json};

pub const BF16: &str = "c10::BFloat16";
pub const F32: &str = "float";
pub const GEMM: &str = "nvjet_sm90_tst_256x128_64x4_1x2_h_bz_coopA_NNT";
pub const ELEMENTWISE: &str = "void at::native::vectorized_elementwise_kernel<8, Functor>(int)";

/// The host's time for each operator, of which the launch is the last 4 µs.
const DISPATCH: f64 = 10.0;
const STEPS: usize = 12;

/// A loop that is being run.
#[derive(Default)]
pub struct Training {
    /// The number of the current step.
    pub step: usize,
    events: Vec<Value>,
    host: f64,
    gpu: f64,
}

impl Training {
    /// Runs a few steps, and returns the trace with the true time of the last step.
    pub fn run(step: impl Fn(&mut Self)) -> (TestFolder, f64) {
        let mut training = Self { host: 1_000.0, ..Self::default() };
        let mut ends = Vec::new();
        for number in 0..STEPS {
            training.step = number;
            training.python("train.py(3): step", &step);
            ends.push(training.gpu);
        }
        let gpu = json!({"id": 0, "name": "NVIDIA H200", "computeMajor": 9, "computeMinor": 0, "numSms": 132});
        let trace = json!({"schemaVersion": 1, "deviceProperties": [gpu], "traceEvents": training.events});
        let folder = TestFolder::with_trace("");
        std::fs::write(folder.path("run.json"), trace.to_string()).unwrap();
        (folder, ends[STEPS - 1] - ends[STEPS - 2])
    }

    fn on_host(&mut self, category: &str, name: &str, arguments: Value, inside: impl FnOnce(&mut Self)) {
        let start = self.host;
        self.host += 0.1;
        inside(self);
        self.host += 0.1;
        let duration = self.host - start;
        self.events.push(json!({
            "ph": "X", "cat": category, "name": name, "pid": 9, "tid": 9, "ts": start, "dur": duration, "args": arguments
        }));
    }

    /// Calls a function such as `train.py(3): step`, or a module such as `nn.Module: Linear_0`.
    pub fn python(&mut self, name: &str, inside: impl FnOnce(&mut Self)) {
        self.on_host("python_function", name, json!({}), inside);
    }

    pub fn range(&mut self, name: &str, inside: impl FnOnce(&mut Self)) {
        self.on_host("user_annotation", name, json!({}), inside);
    }

    /// Calls an operator of ATen whose tensors have these shapes and one type.
    pub fn operator(&mut self, name: &str, shapes: Value, dtype: &str, inside: impl FnOnce(&mut Self)) {
        let dtypes = vec![dtype; shapes.as_array().unwrap().len()];
        self.on_host("cpu_op", &format!("aten::{name}"), json!({"Input Dims": shapes, "Input type": dtypes}), inside);
    }

    /// Calls an operator that launches one kernel.
    pub fn compute(&mut self, operator: &str, shapes: Value, dtype: &str, kernel: &str, duration: f64) {
        self.operator(operator, shapes, dtype, |own| own.launch("cudaLaunchKernel", "kernel", kernel, duration, 0));
    }

    /// Runs a large product in BF16 at the GPU's usual rate.
    pub fn product(&mut self) {
        self.compute("mm", json!([[8192, 8192], [8192, 8192]]), BF16, GEMM, 1_400.0);
    }

    /// Launches work of a category such as `kernel` or `gpu_memcpy`.
    pub fn launch(&mut self, call: &str, category: &str, name: &str, duration: f64, bytes: i64) {
        let correlation = self.events.len() + 1;
        self.work(DISPATCH - 4.0);
        self.on_host("cuda_runtime", call, json!({"correlation": correlation}), |own| own.work(4.0));
        let start = (self.host + 2.0).max(self.gpu + 1.0);
        self.gpu = start + duration;
        let arguments =
            json!({"correlation": correlation, "device": 0, "stream": 7, "bytes": bytes, "grid": [1056, 1, 1]});
        self.events.push(json!({
            "ph": "X", "cat": category, "name": name, "pid": 0, "tid": 7, "ts": start, "dur": duration, "args": arguments
        }));
    }

    pub fn synchronize(&mut self) {
        self.on_host("cuda_runtime", "cudaStreamSynchronize", json!({}), |own| own.host = own.host.max(own.gpu) + 3.0);
    }

    /// Reads a few bytes from the GPU, and waits for them.
    pub fn read(&mut self) {
        self.launch("cudaMemcpyAsync", "gpu_memcpy", "Memcpy DtoH (Device -> Pinned)", 2.0, 4);
        self.synchronize();
    }

    /// Spends time on the host.
    pub fn work(&mut self, duration: f64) {
        self.host += duration;
    }
}
