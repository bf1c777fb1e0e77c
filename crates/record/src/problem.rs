//! What can go wrong while the program runs. Each message gives the cause and the fix.

use std::path::PathBuf;

use gpuscope_model::LossKind;
use gpuscope_wire::records::problem;

/// A fault that occurs while the program runs. It is shown to the user once, and stored in the report as a notice.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error(
        "no CUDA work was recorded, because the NVIDIA driver cannot be loaded ({0}). Install the driver, or start the \
         container with `--gpus all`"
    )]
    NoDriver(String),
    #[error(
        "no CUDA work was recorded, because no process loaded the collector. Either the program never started CUDA, \
         or it ran without our environment (`env -i`, sudo, ssh, a container), where gpuscope has to go inside that \
         wrapper. `gpuscope doctor` checks this machine. Graphics are recorded with -t vulkan or -t opengl"
    )]
    CudaNeverStarted,
    #[error(
        "process {pid} uses CUDA, but the collector did not load in it, so it is not recorded. It must keep \
         CUDA_INJECTION64_PATH and GPUSCOPE_SESSION in its environment, and run as the same user in the same container"
    )]
    CollectorNotLoaded { pid: u32 },
    #[error("the report lacks any {sources} of process {pid} ({name}), because {cause}")]
    NotRecorded {
        pid: u32,
        name: String,
        sources: String,
        cause: String,
        /// Whether the process is known to be untraced. Otherwise it ended before it could be inspected.
        is_certain: bool,
    },
    #[error(
        "process {pid} ({name}) was still running when the recording ended, and what it does from then on is not in the \
         report. With --wait=all, gpuscope waits for it"
    )]
    LeftRunning { pid: u32, name: String, was_recorded: bool },
    #[error("process {pid} has no usable CUPTI, so its CUDA work is not recorded: {details}, or name one with --cupti")]
    NoCupti { pid: u32, details: String },
    #[error(
        "the CUDA work of process {pid} is not recorded, because {details}, and CUPTI serves one tool at a time. Turn \
         off the other profiler (nsys, ncu, torch.profiler, the JAX profiler)"
    )]
    OtherSubscriber { pid: u32, details: String },
    #[error(
        "a profiler inside process {pid}, such as torch.profiler, has taken over CUPTI. It gets that process's CUDA \
         events from now on, and this report does not; NVTX ranges are still recorded. Turn it off to record them here"
    )]
    TakenOver { pid: u32 },
    #[error(
        "a profiler inside process {pid} (in {file}) asked for CUPTI, which serves one tool at a time. This report gets \
         the CUDA events, and that profiler gets none. To use it, run without gpuscope or with `-t nvtx`"
    )]
    SubscriberRefused { pid: u32, file: String },
    #[error(
        "a profiler inside process {pid} (in {file}) uses CUPTI too. Both it and this report get the CUDA events, and \
         the times include its overhead"
    )]
    Shared { pid: u32, file: String },
    #[error(
        "a profiler inside process {pid} was refused CUPTI's {records}, which gpuscope cannot share. If it \
         needs them, run without gpuscope or with `-t nvtx`"
    )]
    NotShared { pid: u32, records: String },
    #[error(
        "CUPTI {0} leaks 32 bytes at each kernel launch of a process that has made a CUDA graph, as this program has. At \
         10,000 launches a second, that is 28 GB a day. For a long run, get a later release with `pip install --target \
         DIR 'nvidia-cuda-cupti>=13.4'`, and add `--cupti DIR/nvidia/cu13/lib/libcupti.so.13`"
    )]
    CuptiLeaks(String),
    #[error("tracing failed in process {pid}, which runs on: {details}. `gpuscope doctor` checks this machine")]
    TracingFailed { pid: u32, details: String },
    #[error("this GPU or CUPTI cannot record {0}")]
    Unavailable(String),
    #[error("there are no CPU samples or context switches, because {0}")]
    NoSampling(String),
    #[error("there are no GPU metrics, because {0}")]
    NoGpuMetrics(String),
    #[error("GPU metrics are only those of NVML, such as power and clocks, because {0}")]
    NoGpuCounters(String),
    #[error("GPU metrics that are unavailable on {chip}: {names}")]
    GpuMetricsUnavailable { chip: String, names: String },
    #[error(
        "the metrics of GPU {device} have gaps, as they came faster than they could be read. Lower \
         --gpu-metrics-frequency, or record a shorter window"
    )]
    GpuMetricsLost { device: u32 },
    #[error("there are no system calls, because {0}")]
    NoSystemCalls(String),
    #[error(
        "there are no Python samples of {0}. They need CPython, and the right to read its memory: \
         kernel.yama.ptrace_scope of 1 or less, and in a container `--cap-add SYS_PTRACE`"
    )]
    NoPythonSamples(String),
    #[error("calls have no Python stacks, which need CPython 3.8 to 3.14 with the GIL; this is {0}")]
    NoPythonStacks(String),
    #[error(
        "kernels have no operators, modules or lines, because gpuscope does not know this PyTorch: {0}. All else is \
         recorded. A trace of torch.profiler with `record_shapes` and `with_stack` gives `gpuscope analyze` the same"
    )]
    NoOperators(String),
    #[error(
        "the memory inside PyTorch's cache is not told apart, because gpuscope does not know this PyTorch: {0}. All else \
         is recorded. A snapshot of `torch.cuda.memory._dump_snapshot` gives `gpuscope analyze` the same"
    )]
    NoMemoryBlocks(String),
    #[error("in process {pid}, {details}")]
    IncompleteGraphics { pid: u32, details: String },
    #[error("`gpuscope stop` cannot reach this run: {0}")]
    NoSession(String),
    #[error("a process could not connect, and is not recorded: {0}")]
    ConnectionFailed(String),
    #[error("{variable} named another tool ({}), which is off for this run", library.display())]
    ReplacedInjection { variable: &'static str, library: PathBuf },
    #[error("nothing was recorded, because {0}")]
    CaptureNeverStarted(String),
    #[error("{} exists already, so the report goes to {}", wanted.display(), used.display())]
    OutputTaken { wanted: PathBuf, used: PathBuf },
    #[error("{} was {what} during the run; the whole report is in {}", wanted.display(), used.display())]
    OutputMoved { wanted: PathBuf, what: &'static str, used: PathBuf },
    #[error("the report {} is lost, as it was removed or overwritten and cannot be made again: {cause}", path.display())]
    OutputLost { path: PathBuf, cause: String },
    #[error(
        "cannot write the report: {0}. Recording has stopped and the program runs on; the file keeps what was written \
         until now. Free some space, or choose another place with -o"
    )]
    WriteFailed(String),
    #[error("a bug in gpuscope stopped the recording. The program runs on; the file keeps what was written until now")]
    RecorderFailed,
    #[error("a launch of process {pid} was not measured: {cause}")]
    LaunchNotMeasured { pid: u32, cause: String },
    /// A warning of the run's caller, which the recorder only stores and passes on.
    #[error("{0}")]
    External(String),
}

impl Problem {
    pub(crate) fn from_collector(pid: u32, kind: u8, details: String) -> Self {
        match kind {
            problem::NO_CUPTI => Self::NoCupti { pid, details },
            problem::OTHER_SUBSCRIBER => Self::OtherSubscriber { pid, details },
            problem::TAKEN_OVER => Self::TakenOver { pid },
            problem::SUBSCRIBER_REFUSED => Self::SubscriberRefused { pid, file: details },
            problem::SHARED => Self::Shared { pid, file: details },
            problem::NOT_SHARED => Self::NotShared { pid, records: details },
            problem::CUPTI_LEAKS => Self::CuptiLeaks(details),
            problem::UNAVAILABLE => Self::Unavailable(details),
            problem::NO_PYTHON_STACKS => Self::NoPythonStacks(details),
            problem::NO_OPERATORS => Self::NoOperators(details),
            problem::NO_MEMORY_BLOCKS => Self::NoMemoryBlocks(details),
            problem::NOT_MEASURED => Self::LaunchNotMeasured { pid, cause: details },
            _ => Self::TracingFailed { pid, details },
        }
    }

    /// Returns whether this is information for the user, and no warning.
    pub fn is_note(&self) -> bool {
        matches!(self, Self::GpuMetricsUnavailable { .. } | Self::Shared { .. })
    }

    /// Returns whether the problem also applies to the run's next file.
    pub(crate) fn outlasts_file(&self) -> bool {
        use Problem::*;
        !matches!(
            self,
            NoDriver(_)
                | CuptiLeaks(_)
                | CudaNeverStarted
                | CaptureNeverStarted(_)
                | GpuMetricsLost { .. }
                | CollectorNotLoaded { .. }
                | NotRecorded { .. }
                | OutputTaken { .. }
                | OutputMoved { .. }
                | WriteFailed(_)
        )
    }

    /// Returns the kind of loss that the report counts for this problem, if any.
    pub(crate) fn loss(&self) -> Option<LossKind> {
        match self {
            Self::CollectorNotLoaded { .. }
            | Self::NotRecorded { is_certain: true, .. }
            | Self::LeftRunning { was_recorded: false, .. }
            | Self::NoCupti { .. }
            | Self::OtherSubscriber { .. }
            | Self::TakenOver { .. }
            | Self::TracingFailed { .. }
            | Self::ConnectionFailed(_) => Some(LossKind::UntracedProcesses),
            Self::NotRecorded { is_certain: false, .. } => Some(LossKind::UninspectedProcesses),
            Self::LeftRunning { was_recorded: true, .. } => Some(LossKind::UnfinishedProcesses),
            Self::GpuMetricsLost { .. } => Some(LossKind::DroppedRecords),
            _ => None,
        }
    }
}
