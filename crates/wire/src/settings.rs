//! What the launcher asks of every collector. It does not change during a run.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::counters::{CounterSettings, Replay};

/// The action of the program that opens a capture window.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CaptureTrigger {
    /// The program does nothing, and the launcher opens the window.
    #[default]
    None,
    ProfilerApi,
    /// An NVTX range. `domain` is `None` for any domain, and empty for the default one.
    NvtxRange {
        text: String,
        domain: Option<String>,
    },
}

/// Which CUDA calls get their stacks recorded. Each kind of call has the minimum duration, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backtraces {
    pub kernel: Option<u64>,
    pub memory: Option<u64>,
    pub sync: Option<u64>,
    pub other: Option<u64>,
    pub native: bool,
    pub python: bool,
}

/// The pieces of Vulkan's work that are timed on the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GpuWorkload {
    None,
    /// Each batch of a submission.
    Batch,
    /// Each command buffer.
    Individual,
}

/// What is recorded of Vulkan besides its calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VulkanSettings {
    pub annotations: bool,
    pub workload: GpuWorkload,
}

/// What is recorded of OpenGL besides its calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenGlSettings {
    pub annotations: bool,
    pub times_work: bool,
}

/// The interfaces for graphics and video that are recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GraphicsSettings {
    pub vulkan: Option<VulkanSettings>,
    pub opengl: Option<OpenGlSettings>,
    pub video: bool,
}

impl GraphicsSettings {
    /// Whether the library for graphics must be in `LD_PRELOAD`. Vulkan's loader finds it without that.
    pub fn need_preloading(&self) -> bool {
        self.opengl.is_some() || self.video
    }
}

/// What the injected libraries are to record in a run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub cuda: bool,
    pub nvtx: bool,
    /// Record the calls of the C library that take at least this many nanoseconds.
    pub os_calls: Option<u64>,
    pub mpi: bool,
    /// The variables that hold a process's rank. The first that is set counts.
    pub rank_variables: Vec<String>,
    pub openmp: bool,
    pub openacc: bool,
    pub graphics: GraphicsSettings,
    pub backtraces: Backtraces,
    /// Describe PyTorch's operators in a few steps, and record the Python stacks of calls that wait for the GPU.
    pub operators: bool,
    /// Record who holds the GPU's memory.
    pub memory: bool,
    /// Record as much as the control page's [`Detail`](crate::monitor::Detail) says, and never wait for the launcher.
    pub monitor: bool,
    /// Whether the program runs with recording off until a command starts it.
    pub on_demand: bool,
    pub all_apis: bool,
    pub whole_graphs: bool,
    /// Time kernels with the GPU's hardware event system, where it has one.
    pub hardware_trace: bool,
    pub allocations: bool,
    pub event_records: bool,
    pub cpu_page_faults: bool,
    pub gpu_page_faults: bool,
    pub trigger: CaptureTrigger,
    /// Once a window is open, the end of the trigger does not close it.
    pub ignore_trigger_end: bool,
    /// How many windows triggers may open; `None` for no limit.
    pub max_windows: Option<u32>,
    /// The CUPTI library to use in place of a search.
    pub cupti: Option<PathBuf>,
    /// The settings for counter collection, if the run measures kernels.
    pub counters: Option<CounterSettings>,
}

impl Settings {
    pub fn has_timeline(&self) -> bool {
        self.counters.as_ref().is_none_or(|counters| counters.replay == Replay::Rotate)
    }
}
