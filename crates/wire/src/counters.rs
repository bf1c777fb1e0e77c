//! The messages between the collector and the launcher during counter collection.
//!
//! The launcher selects the launches and plans the metrics. The collector runs the passes and sends back raw counts.
//! Each [`Request`] opens a [`Channel`](crate::Channel).

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::rotation::Checkpoint;

/// The most launches that share the passes of a kernel replay.
pub const MAX_LAUNCHES_PER_REPLAY: u32 = 64;

/// How the several passes that a set of metrics needs are collected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Replay {
    /// A kernel runs again for each pass.
    #[default]
    Kernel,
    /// The program runs again for each pass.
    Application,
    /// The program runs again for each pass, and all work from `cudaProfilerStart` to `cudaProfilerStop` is measured as
    /// one range.
    ProfilerRange,
    /// The program runs again for each pass, and all work in an NVTX range is measured as one range.
    NvtxRange,
    /// Each pass is counted on another launch of a kernel that repeats. See [`rotation`](crate::rotation).
    Rotate,
}

impl Replay {
    pub fn runs_program_again(self) -> bool {
        !matches!(self, Self::Kernel | Self::Rotate)
    }
}

/// The launcher's settings for counter collection, which every collector reads.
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
    /// Measure only in a steady loop.
    pub steady: Option<SteadyRule>,
    pub has_range_filters: bool,
    /// The most bytes of the program's memory to keep a copy of on the GPU, and on the host. The rest goes to disk.
    pub device_limit: Option<u64>,
    pub host_limit: Option<u64>,
    /// The most launches to replay together, if that is to be less than [`MAX_LAUNCHES_PER_REPLAY`].
    pub launches_per_replay: Option<u32>,
    pub spill_folder: PathBuf,
    /// Where to leave each cubin that the program loads, if the report is to hold code.
    pub code_folder: Option<PathBuf>,
    /// Sample and count each instruction of the kernels that are replayed.
    pub profiles_instructions: bool,
    /// The kinds of memory that the user knows to be safe to replay kernels on.
    pub ignored_hazards: Vec<ReplayHazard>,
}

/// When the collector takes a loop to be steady, and what it does then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SteadyRule {
    /// How long the loop must have run. With `None`, a number of steps is enough where steps can be told from layers.
    pub settle: Option<Duration>,
    /// Whether the collector then makes a checkpoint, without being asked for one.
    pub makes_checkpoint: bool,
}

/// The launcher's id for a launch that it has selected for measurement.
pub type MeasurementId = u32;

/// The first message on a channel from the collector. Each variant says what the launcher answers.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Asks whether to measure a launch. The answer is a [`LaunchDecision`].
    Select(LaunchCandidate),
    /// Asks whether these open ranges pass the NVTX filters. The answer is a `bool`.
    MatchRanges(Vec<OpenRange>),
    /// Asks for a GPU's counter configuration. The answer is an optional [`CounterConfig`].
    Config(GpuInfo),
    /// Asks for the lease on a GPU's counters. The answers are [`LeaseReply`]s. The collector then sends
    /// [`MeasurementUpdate`]s, and until the last one no other process may use those counters.
    Begin(MeasurementId, GpuInfo),
    /// Says that a selected launch cannot be measured after all, and why. The answer is `()`.
    Decline(MeasurementId, String),
    /// Asks for a rotation plan. The answer is an optional [`RotationPlan`](crate::rotation::RotationPlan).
    Checkpoint(Checkpoint),
    /// Says that the launches with these correlation ids were an autotuner's. There is no answer.
    Exclude(RangeInclusive<u32>),
}

/// A launch that the program is about to make, as the launcher's filters see it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LaunchCandidate {
    pub workload: Workload,
    pub origin: LaunchOrigin,
    pub ranges: Vec<OpenRange>,
    pub skip_reason: Option<SkipReason>,
    /// For a launch by Triton, the values that its kernel was compiled with, as in `BLOCK=128, num_warps=4`.
    pub triton_configuration: Option<String>,
}

/// The GPU work of a launch: one kernel, a whole graph, or all work in a replay range.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Workload {
    Kernel { name: String, grid: [u32; 3], block: [u32; 3], dynamic_shared_memory: u32 },
    Graph,
    Range,
}

/// The thread, API call, device, context and stream of a launch.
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

/// An NVTX range that is open at a launch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenRange {
    pub domain: Option<String>,
    pub name: String,
    /// The id of a start/end range. A push/pop range has none.
    pub id: Option<u64>,
}

/// The reason why a launch is not measured: doing so would harm the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SkipReason {
    Collective,
    /// An earlier launch of this kernel or graph did not finish while the program was blocked.
    WaitsForProgram,
    DuringCapture,
    GraphCannotBeCopied,
    GraphWasEdited,
    GraphHasSideEffects,
}

/// A reason why running a launch more than once could change this program or another. The most serious comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ReplayHazard {
    /// The launch can reach memory that is exported to, or imported from, another process, API or device.
    SharedMemory,
    /// The launch can reach the memory of another GPU.
    PeerMemory,
    /// The launch can reach pinned host memory.
    PinnedMemory,
    /// The launch's arguments cannot be listed, so it may reach anything.
    UnknownArguments,
    /// The launch can reach managed memory, and the program has other threads.
    ManagedMemory,
    /// The launch can reach pageable host memory.
    PageableMemory,
    /// The process has run a kernel that uses the device heap.
    DeviceHeap,
    /// The launch can reach memory that cannot be saved.
    UnsavedMemory,
    /// Another context still has work in flight, which may write to this one's memory.
    OtherContextBusy,
    /// The launch is of a graph that records or waits for events.
    GraphEvents,
}

impl ReplayHazard {
    /// Whether such a launch may be waiting for the host or a peer, so that its call must never block.
    pub fn may_wait(self) -> bool {
        self <= Self::UnknownArguments
    }
}

/// The launcher's answer to a [`LaunchCandidate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LaunchDecision {
    Measure(MeasurementId),
    Skip,
    /// Skip this launch, and every later launch of a kernel with this name.
    SkipKernel,
    /// Skip this launch, and every later one.
    SkipAll,
}

/// The identity and the attributes of a GPU, from which the launcher plans the metrics.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GpuInfo {
    pub uuid: [u8; 16],
    pub name: String,
    pub chip: Result<String, CounterError>,
    /// The value of each `CUdevice_attribute`.
    pub attributes: Vec<(u32, i32)>,
    /// Whether the GPU lacks the memory that CUPTI needs to patch a kernel. One failed pass would lose all counts.
    pub is_nearly_full: bool,
}

/// The reason why a measurement has no counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CounterError {
    NotRequested,
    Forbidden,
    Busy,
    Failed(String),
}

/// The launcher's answer to a request for the lease on a GPU's counters.
#[derive(Debug, Serialize, Deserialize)]
pub enum LeaseReply {
    /// Another process is ahead: release the counters, and wait for the next reply.
    Wait,
    Granted(MeasurementSpec),
}

/// The counter configuration of one GPU: CUPTI's configuration image, with its metrics and number of passes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CounterConfig {
    #[serde(with = "serde_bytes")]
    pub configuration: Vec<u8>,
    pub metrics: Vec<String>,
    pub passes: u32,
    /// The number of passes in which CUPTI adds instructions to the kernel, which slows it down.
    pub patched_passes: u32,
}

/// How the collector is to measure a launch, once it holds the lease.
#[derive(Debug, Serialize, Deserialize)]
pub struct MeasurementSpec {
    pub config: Result<CounterConfig, CounterError>,
    /// The hazard for which the configuration was cut down to one pass, if it was.
    pub limited_by: Option<ReplayHazard>,
    /// Whether a [`KernelActivity`] is wanted even if there are counts.
    pub wants_activity: bool,
    /// Where to continue, in a later run of an application replay.
    pub resume: Option<ResumeState>,
}

/// The progress of a measurement that earlier runs of an application replay have begun.
#[derive(Debug, Serialize, Deserialize)]
pub struct ResumeState {
    pub pass: u32,
    /// How many launches the first run measured together.
    pub launches: u32,
    pub counts: Vec<u8>,
}

/// A message from the collector while it holds the lease on the counters.
#[derive(Debug, Serialize, Deserialize)]
pub enum MeasurementUpdate {
    /// A kernel's replay has come to this pass.
    Pass(u32),
    /// The launch must run just once. The answer is a [`MeasurementSpec`] with one pass.
    RunOnce(ReplayHazard),
    End(MeasurementResults),
}

/// The counter data image of a measurement, and the launches that it covers.
#[derive(Debug, Serialize, Deserialize)]
pub struct MeasurementResults {
    #[serde(with = "counts_as_bytes")]
    pub counts: Result<Vec<u8>, CounterError>,
    pub launches: LaunchResults,
}

/// Copies a counter data image as a whole. It takes megabytes for each launch, and serde would visit every byte.
pub(crate) mod counts_as_bytes {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use serde_bytes::{ByteBuf, Bytes};

    use super::CounterError;

    pub fn serialize<S: Serializer>(counts: &Result<Vec<u8>, CounterError>, serializer: S) -> Result<S::Ok, S::Error> {
        counts.as_deref().map(Bytes::new).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Result<Vec<u8>, CounterError>, D::Error> {
        Ok(Result::<ByteBuf, CounterError>::deserialize(deserializer)?.map(ByteBuf::into_vec))
    }
}

/// For each launch, its measurement or the reason why it has none.
pub type LaunchResults = Vec<(MeasurementId, Result<LaunchMeasurement, String>)>;

/// All that the collector has learned of one measured launch, apart from the counts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LaunchMeasurement {
    /// The index of the launch's range in the counter data image.
    pub range: u32,
    /// The kernel's properties. A graph or a replay range has none.
    pub properties: Option<KernelProperties>,
    pub activity: Option<KernelActivity>,
    /// Whether CUPTI replayed the launch, which leaves the caches unflushed between passes.
    pub kept_caches: bool,
    /// The hazard for which the launch was counted in one pass only, if it was.
    pub limited_by: Option<ReplayHazard>,
    pub instructions: Option<InstructionProfile>,
}

/// The per-instruction metrics of one launch, from PC sampling and SASS patching.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InstructionProfile {
    /// The values by metric, by the mangled name of the function, and by the instruction's offset in it.
    pub values: BTreeMap<String, BTreeMap<String, BTreeMap<u64, u64>>>,
    /// The cycles from one PC sample to the next, and how many samples the hardware dropped.
    pub sampling: Option<(u64, u64)>,
    /// A description of each missing part, with its cause.
    pub gaps: Vec<String>,
}

/// The properties of a kernel launch that the driver and the cubin state.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct KernelProperties {
    pub registers: u32,
    pub static_shared_memory: u32,
    pub barriers: Option<u32>,
    pub never_spills: bool,
    /// The name of the kernel's cubin among the stored [`cubins`](crate::cubins).
    pub cubin: Option<u64>,
    pub stack_size: Option<u64>,
    pub persisting_l2: Option<u64>,
    pub green_sm_count: Option<u32>,
    /// The cluster dimensions, or zeros for a launch without clusters.
    pub cluster: [u32; 3],
    pub preferred_cluster: [u32; 3],
    pub balances_clusters: bool,
    pub max_cluster_size: Option<u32>,
    pub max_active_clusters: Option<u32>,
}

/// The values from a kernel's activity record, which only running the kernel gives.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct KernelActivity {
    pub nanoseconds: u64,
    /// The registers of each thread. They can exceed the kernel's own, as when it calls `assert`.
    pub registers: u32,
    pub shared_memory_per_sm: u32,
    /// The driver's `CUfunc_cache`.
    pub cache_preference: u8,
}
