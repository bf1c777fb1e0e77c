//! What collector and launcher say to each other while kernels are measured.
//!
//! The launcher chooses the launches and knows the metrics. The collector runs the passes and hands over raw counts.
//! Each [`Request`] opens a [`Channel`](crate::Channel).

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::rotation::Checkpoint;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Replay {
    /// A kernel runs again for each pass.
    #[default]
    Kernel,
    /// The program runs again for each pass.
    Application,
    /// The same, and all work from `cudaProfilerStart` to `cudaProfilerStop` is measured as one.
    ProfilerRange,
    /// The same, for NVTX ranges.
    NvtxRange,
    /// Each pass is counted on another launch of a kernel that repeats. See [`rotation`](crate::rotation).
    Rotate,
}

impl Replay {
    pub fn runs_program_again(self) -> bool {
        !matches!(self, Self::Kernel | Self::Rotate)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CounterSettings {
    pub replay: Replay,
    pub whole_graphs: bool,
    pub flush_caches: bool,
    /// Measure nothing before `cudaProfilerStart`.
    pub await_start: bool,
    pub ignore_start_and_stop: bool,
    /// Make a checkpoint as soon as a kernel repeats, without being asked for one.
    pub seeks_loops: bool,
    pub has_range_filters: bool,
    /// The most bytes of the program's memory to keep a copy of on the GPU, and on the host. The rest goes to disk.
    pub device_limit: Option<u64>,
    pub host_limit: Option<u64>,
    pub spill_folder: PathBuf,
    /// Where to leave each cubin that the program loads, if the report is to hold code.
    pub code_folder: Option<PathBuf>,
    /// Sample and count each instruction of the kernels that are replayed.
    pub profiles_instructions: bool,
    /// The kinds of memory that the user knows to be safe to replay kernels on.
    pub ignored_hazards: Vec<ReplayHazard>,
}

/// The launcher's number for a launch that it wants measured.
pub type MeasurementId = u32;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Gets a [`Verdict`].
    Select(LaunchCandidate),
    /// Gets whether these ranges pass the NVTX filters.
    MatchRanges(Vec<OpenRange>),
    /// Gets an optional [`Setup`].
    Config(GpuInfo),
    /// Gets [`Turn`]s. Then come [`Step`]s, and until their end no other process may use that GPU's counters.
    Begin(MeasurementId, GpuInfo),
    /// The launch cannot be measured after all, for this reason. Gets `()`.
    Decline(MeasurementId, String),
    /// Gets an optional [`Plan`](crate::rotation::Plan).
    Checkpoint(Checkpoint),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LaunchCandidate {
    pub workload: Workload,
    pub origin: LaunchOrigin,
    pub ranges: Vec<OpenRange>,
    pub skip_reason: Option<SkipReason>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Workload {
    Kernel { name: String, grid: [u32; 3], block: [u32; 3], dynamic_shared_memory: u32 },
    Graph,
    Range,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LaunchOrigin {
    pub tid: u32,
    pub correlation: u32,
    /// The CUDA ordinal.
    pub device: u32,
    pub gpu: [u8; 16],
    pub context: Option<u32>,
    pub stream: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenRange {
    pub domain: Option<String>,
    pub name: String,
    /// Only start/end ranges have one.
    pub id: Option<u64>,
}

/// Why measuring a launch would harm the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SkipReason {
    Collective,
    /// An earlier launch of it did not finish while the program was held.
    WaitsForProgram,
    DuringCapture,
    GraphCannotBeCopied,
    GraphWasEdited,
    GraphHasSideEffects,
}

/// Why running a launch more than once could change the program, or another. The most serious comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ReplayHazard {
    /// It can reach memory that is exported to, or imported from, another process, API or device.
    SharedMemory,
    /// It can reach the memory of another GPU.
    PeerMemory,
    /// It can reach pinned host memory.
    PinnedMemory,
    /// Its arguments cannot be listed, so it may reach anything.
    UnknownArguments,
    /// It can reach managed memory, and the program has other threads.
    ManagedMemory,
    /// It can reach pageable host memory.
    PageableMemory,
    /// The process has run a kernel that uses the device heap.
    DeviceHeap,
    /// It can reach memory that cannot be saved.
    UnsavedMemory,
    /// Another context still has work in flight, which may write to this one's memory.
    OtherContextBusy,
    /// It is a graph that signals or awaits events.
    GraphEvents,
}

impl ReplayHazard {
    /// Whether such a launch may be waiting for the host or a peer, so that its call must never block.
    pub fn may_wait(self) -> bool {
        self <= Self::UnknownArguments
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LaunchDecision {
    Measure(MeasurementId),
    Skip,
    /// And every later launch of this name.
    SkipKernel,
    SkipAll,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GpuInfo {
    pub uuid: [u8; 16],
    pub name: String,
    pub chip: Result<String, CounterError>,
    /// By the driver's numbers for them.
    pub attributes: Vec<(u32, i32)>,
    /// It has no room for what CUPTI needs to patch a kernel, and one pass that fails loses all.
    pub is_nearly_full: bool,
}

/// Why there are no counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CounterError {
    NotRequested,
    Forbidden,
    Busy,
    Failed(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum LeaseReply {
    /// Let go of the counters: another process has its turn first.
    Wait,
    Granted(MeasurementSpec),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CounterConfig {
    pub configuration: Vec<u8>,
    pub metrics: Vec<String>,
    pub passes: u32,
    /// Those of them in which CUPTI adds instructions to the kernel, which slows it down.
    pub patched_passes: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MeasurementSpec {
    pub config: Result<CounterConfig, CounterError>,
    /// The hazard for which the setup was cut down to one pass, if it was.
    pub limited_by: Option<ReplayHazard>,
    /// Whether a [`Trace`] is wanted even if there are counts.
    pub wants_activity: bool,
    /// For a later run of the program.
    pub resume: Option<ResumeState>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ResumeState {
    pub pass: u32,
    /// How many launches the first run measured together.
    pub launches: u32,
    pub counts: Vec<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum MeasurementUpdate {
    /// A kernel's replay has come to this pass.
    Pass(u32),
    /// The launch must run just once. Gets an [`Order`] that allows that.
    RunOnce(ReplayHazard),
    End(MeasurementResults),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MeasurementResults {
    pub counts: Result<Vec<u8>, CounterError>,
    pub launches: LaunchResults,
}

/// What was read of each, or why it was not measured.
pub type LaunchResults = Vec<(MeasurementId, Result<LaunchMeasurement, String>)>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LaunchMeasurement {
    /// Its place in the counts.
    pub range: u32,
    /// A graph or range has none.
    pub properties: Option<KernelProperties>,
    pub activity: Option<KernelActivity>,
    /// CUPTI replayed it, and left the caches as they were between passes.
    pub kept_caches: bool,
    /// The hazard for which it was counted in one pass only, if it was.
    pub limited_by: Option<ReplayHazard>,
    pub instructions: Option<InstructionProfile>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InstructionProfile {
    /// By metric, by the mangled name of the function, and by the instruction's offset in it.
    pub values: BTreeMap<String, BTreeMap<String, BTreeMap<u64, u64>>>,
    /// The cycles from one PC sample to the next, and how many samples the hardware dropped.
    pub sampling: Option<(u64, u64)>,
    /// What is missing, each with its cause.
    pub gaps: Vec<String>,
}

/// What the driver and the cubin say of a kernel's launch.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct KernelProperties {
    pub registers: u32,
    pub static_shared_memory: u32,
    pub barriers: Option<u32>,
    pub never_spills: bool,
    /// Its name among the [`cubins`](crate::cubins).
    pub cubin: Option<u64>,
    pub stack_size: Option<u64>,
    pub persisting_l2: Option<u64>,
    pub green_sm_count: Option<u32>,
    /// Zeros for none.
    pub cluster: [u32; 3],
    pub preferred_cluster: [u32; 3],
    pub balances_clusters: bool,
    pub max_cluster_size: Option<u32>,
    pub max_active_clusters: Option<u32>,
}

/// What only running a kernel tells.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct KernelActivity {
    pub nanoseconds: u64,
    pub shared_memory_per_sm: u32,
    /// The driver's `CUfunc_cache`.
    pub cache_preference: u8,
}
