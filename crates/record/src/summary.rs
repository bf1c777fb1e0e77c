//! What a finished report holds.

use std::path::PathBuf;
use std::time::Duration;

use gpuscope_model::Loss;
use serde::{Deserialize, Serialize};

use crate::{PostActions, Problem};

/// The number of events of each kind in a report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventCounts {
    /// The number of processes that any source has seen.
    pub processes: u64,
    pub kernels: u64,
    /// The number of graph launches that were traced as a whole.
    pub graph_runs: u64,
    pub copies: u64,
    pub memsets: u64,
    pub api_calls: u64,
    pub nvtx_events: u64,
    pub operators: u64,
    pub os_calls: u64,
    pub system_calls: u64,
    pub mpi_calls: u64,
    pub openmp_events: u64,
    pub openacc_events: u64,
    /// The number of calls of Vulkan and OpenGL.
    pub graphics_calls: u64,
    /// The number of their workloads and labels that were timed on a GPU.
    pub graphics_ranges: u64,
    pub video_calls: u64,
    pub cpu_samples: u64,
    pub python_samples: u64,
    pub context_switches: u64,
    pub gpu_samples: u64,
    /// The number of kernels, graphs and ranges whose counters are in the report.
    pub profiled_launches: u64,
}

/// The description of a finished report.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunSummary {
    /// The report's path, or `None` if the file could not be made.
    pub path: Option<PathBuf>,
    pub bytes: u64,
    pub duration: Duration,
    pub counts: EventCounts,
    pub loss: Loss,
    /// Whether a short-lived process may have gone unseen, and so be missing from `loss`.
    pub may_lack_processes: bool,
    /// A description of each CUPTI library that a process used.
    pub cupti: Vec<String>,
    /// All problems that were reported during the run.
    #[serde(skip)]
    pub problems: Vec<Problem>,
    /// The post-actions of the report's [`Destination`](crate::Destination).
    pub post_actions: PostActions,
}
