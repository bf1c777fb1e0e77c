//! The flags that `profile` and `launch` share for what to record.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use gpuscope_engine::{
    Backtraces, GpuMetricsOptions, GpuWorkload, GraphicsSettings, OpenGlSettings, RunOptions, Settings, VulkanSettings,
};

use super::values::{self, GpuList, GraphTrace, one_of};
use crate::launching::CUPTI_VARIABLE;
use crate::switch::Switch;

#[rustfmt::skip]
const SOURCES: &[&str] = &[
    "cuda", "nvtx", "osrt", "syscall", "mpi", "nccl", "openmp", "openacc", "vulkan", "vulkan-annotations", "opengl",
    "opengl-annotations", "nvvideo", "none",
];
/// The names of CUDA tracing. `cuda` traces in software, as `cuda-sw` does.
const CUDA_SOURCES: [&str; 3] = ["cuda", "cuda-hw", "cuda-sw"];
#[rustfmt::skip]
const UNSUPPORTED_SOURCES: &[&str] = &[
    "cublas", "cublas-verbose", "cudla", "cudla-verbose", "cudnn", "cusolver", "cusolver-verbose", "cusparse",
    "cusparse-verbose", "gds", "nvmedia", "oshmem", "python-gil", "tegra-accelerators", "ucx",
    "cuDNN", "cuDNN-verbose", "openxr", "openxr-annotations", "s3", "s3-verbose",
];

/// The flags that choose what is recorded.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "What to record")]
pub struct SourceFlags {
    /// What to trace
    #[arg(short, long, value_name = "SOURCE", value_delimiter = ',', default_value = "cuda,nvtx",
          value_parser = one_of(SOURCES, &[&CUDA_SOURCES[1..], UNSUPPORTED_SOURCES]))]
    trace: Vec<String>,

    /// With -t osrt, leave out calls that are shorter than this
    #[arg(long, value_name = "NANOSECONDS", default_value_t = 1000)]
    osrt_threshold: u64,

    /// The same as -t syscall
    #[arg(long, value_name = "WHICH", default_value = "none",
          value_parser = one_of(&["process-tree", "none"], &[&["pid-namespace"]]))]
    syscall: String,

    /// The MPI implementation is detected, so this is ignored.
    #[arg(long, hide = true, value_parser = ["openmpi", "mpich"])]
    mpi_impl: Option<String>,

    /// With -t vulkan, time each command buffer on the GPU, each batch of a submission, or nothing
    #[arg(long, value_name = "WHICH", default_value = "individual",
          value_parser = one_of(&["individual", "batch", "none"], &[&["true", "false"]]))]
    vulkan_gpu_workload: String,

    /// With -t opengl, time the work and the debug groups on the GPU
    #[arg(long, switch = true)]
    opengl_gpu_workload: bool,

    /// Sample the stacks of all the program's threads while they run
    #[arg(short, long, value_name = "WHICH", default_value = "none",
          value_parser = one_of(&["process-tree", "none"], &[&["cpu", "system-wide"]]))]
    sample: String,

    /// The samples for each second that a thread runs
    #[arg(long, value_name = "HERTZ", default_value_t = 500, value_parser = clap::value_parser!(u32).range(1..=8000))]
    sampling_frequency: u32,

    /// Record when each thread gets and leaves a CPU
    #[arg(long, value_name = "WHICH", default_value = "none",
          value_parser = one_of(&["process-tree", "none"], &[&["system-wide"]]))]
    cpuctxsw: String,

    /// Sample the Python stacks of running threads
    #[arg(long, switch = false)]
    python_sampling: bool,

    /// The looks at Python's stacks in each second
    #[arg(long, value_name = "HERTZ", default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=2000))]
    python_sampling_frequency: u32,

    /// Record the native stacks of CUDA calls: all, kernel, memory, sync or other, each with an optional :NANOSECONDS
    /// that a call must take
    #[arg(long, value_name = "CALLS", value_parser = values::backtraces, num_args = 0..=1, require_equals = true,
          default_missing_value = "all")]
    cudabacktrace: Option<Backtraces>,

    /// Record the Python stacks of those calls; of kernel launches, without --cudabacktrace
    #[arg(long, value_name = "cuda|none", value_parser = ["cuda", "none"], hide_possible_values = true, num_args = 0..=1,
          require_equals = true, default_missing_value = "cuda")]
    python_backtrace: Option<String>,

    /// Give PyTorch's kernels their operators, shapes, modules and lines, as `explain` does unless this is `none`. Each
    /// of nsys's other values means the same
    #[arg(long, value_name = "WHICH", value_parser = values::pytorch, num_args = 0..=1, require_equals = true,
          default_missing_value = "autograd-shapes-nvtx")]
    pytorch: Option<bool>,

    /// Record who holds the GPU's memory, as `explain` does unless this is false. It turns on --pytorch
    #[arg(long, value_name = "BOOL", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true,
          num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    memory: Option<bool>,

    /// Trace every CUDA call, not only those that explain a timeline. It slows frameworks down noticeably
    #[arg(long, switch = false)]
    cuda_trace_all_apis: bool,

    /// Trace each node of a CUDA graph, or the graph as a whole
    #[arg(long, value_name = "node|graph", default_value = "node", value_parser = values::graph_trace)]
    cuda_graph_trace: GraphTrace,

    /// Only the program's processes can be traced.
    #[arg(long, hide = true, default_value = "process-tree", value_parser = ["process-tree", "system-wide"])]
    cuda_trace_scope: String,

    /// Record each allocation and release of memory
    #[arg(long, switch = true)]
    cuda_memory_usage: bool,

    /// Record where each CUDA event lies in its stream
    #[arg(long, value_name = "BOOL", default_value = "false", hide_possible_values = true, hide_default_value = true,
          value_parser = ["true", "yes", "on", "1", "false", "no", "off", "0", "auto"])]
    cuda_event_trace: String,

    /// Record the CPU's page faults on unified memory
    #[arg(long, switch = false)]
    cuda_um_cpu_page_faults: bool,

    /// Record the GPU's page faults on unified memory
    #[arg(long, switch = false)]
    cuda_um_gpu_page_faults: bool,

    /// Sample what these GPUs do over time: all, used (by the program), none, or their numbers
    #[arg(long, value_name = "GPUS", alias = "gpu-metrics-device", value_parser = values::devices)]
    gpu_metrics_devices: Option<GpuList>,

    /// The samples of each GPU in a second
    #[arg(long, value_name = "HERTZ", default_value_t = 10_000, value_parser = values::metrics_frequency)]
    gpu_metrics_frequency: u32,

    /// Use this libcupti, in place of the one that a search finds
    #[arg(long, value_name = "FILE", env = CUPTI_VARIABLE)]
    cupti: Option<PathBuf>,
}

impl SourceFlags {
    fn traces(&self, sources: &[&str]) -> bool {
        self.trace.iter().any(|source| sources.contains(&source.as_str()))
    }

    fn graphics(&self) -> GraphicsSettings {
        let workload = match self.vulkan_gpu_workload.as_str() {
            "individual" | "true" => GpuWorkload::Individual,
            "batch" => GpuWorkload::Batch,
            _ => GpuWorkload::None,
        };
        let vulkan = VulkanSettings { annotations: self.traces(&["vulkan-annotations"]), workload };
        let opengl =
            OpenGlSettings { annotations: self.traces(&["opengl-annotations"]), times_work: self.opengl_gpu_workload };
        GraphicsSettings {
            vulkan: self.traces(&["vulkan", "vulkan-annotations"]).then_some(vulkan),
            opengl: self.traces(&["opengl", "opengl-annotations"]).then_some(opengl),
            video: self.traces(&["nvvideo"]),
        }
    }

    /// Returns the options of a run, without its program, report and times.
    pub fn options(&self) -> Result<RunOptions> {
        let python = self.python_backtrace.as_deref() == Some("cuda");
        let launches = Backtraces { kernel: Some(0), ..Backtraces::default() };
        let collector = Settings {
            cuda: self.traces(&CUDA_SOURCES),
            nvtx: self.traces(&["nvtx", "nccl"]) || self.pytorch == Some(true),
            os_calls: self.traces(&["osrt"]).then_some(self.osrt_threshold),
            mpi: self.traces(&["mpi"]),
            openmp: self.traces(&["openmp"]),
            openacc: self.traces(&["openacc"]),
            graphics: self.graphics(),
            backtraces: Backtraces { python, ..self.cudabacktrace.filter(|calls| calls.native).unwrap_or(launches) },
            operators: self.pytorch.or(self.memory) == Some(true),
            memory: self.memory == Some(true),
            hardware_trace: self.traces(&["cuda-hw"]),
            all_apis: self.cuda_trace_all_apis,
            whole_graphs: self.cuda_graph_trace.whole_graphs,
            allocations: self.cuda_memory_usage,
            event_records: matches!(self.cuda_event_trace.as_str(), "true" | "yes" | "on" | "1"),
            cpu_page_faults: self.cuda_um_cpu_page_faults,
            gpu_page_faults: self.cuda_um_gpu_page_faults,
            cupti: self.cupti.as_deref().map(std::path::absolute).transpose()?,
            ..Settings::default()
        };
        Ok(RunOptions {
            collector,
            sampling_period: (self.sample != "none").then(|| Duration::from_secs(1) / self.sampling_frequency),
            context_switches: self.cpuctxsw != "none",
            python_sampling_period: self
                .python_sampling
                .then(|| Duration::from_secs(1) / self.python_sampling_frequency),
            declines_operators: self.pytorch == Some(false),
            declines_memory: self.memory == Some(false),
            system_calls: self.traces(&["syscall"]) || self.syscall != "none",
            gpu_metrics: self.gpu_metrics_devices.clone().and_then(|devices| devices.0).map(|devices| {
                GpuMetricsOptions { devices, period: Duration::from_secs(1) / self.gpu_metrics_frequency }
            }),
            ..RunOptions::default()
        })
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = values::unsupported("--trace", &self.trace, UNSUPPORTED_SOURCES);
        if self.cuda_graph_trace.nvtx_precapture {
            warnings.push(crate::ignored::warning("nvtx-precapture of --cuda-graph-trace"));
        }
        for (flag, value) in [
            ("--sample", &self.sample),
            ("--cpuctxsw", &self.cpuctxsw),
            ("--syscall", &self.syscall),
            ("--cuda-trace-scope", &self.cuda_trace_scope),
        ] {
            if ["system-wide", "pid-namespace"].contains(&value.as_str()) {
                warnings.push(format!("{flag} {value} covers only the program's processes"));
            }
        }
        warnings
    }
}
