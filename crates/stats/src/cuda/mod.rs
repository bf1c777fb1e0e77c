//! CUDA calls, the work that they launch, and the join between the two.

mod activity;
mod captures;
mod correlated;
mod graphics;
mod lanes;
mod launches;
mod missing_graphs;
mod naming;
mod times;
mod work;

use gpuscope_model::tables::{api_call, graph_run, graphics_work, kernel, memcpy, memset};

pub use activity::{GpuWorkDetail, GpuWorkKind};
pub use captures::{GraphCaptures, graph_node_origins};
pub(crate) use correlated::CorrelatedOps;
pub use lanes::{GpuLane, GpuLanes, LaunchedOp};
pub use launches::{LaunchCall, by_op};
pub use naming::{KernelNaming, OpName, api_name, dimensions};
pub use times::{api_times, by_category, kernel_summaries, kernel_times, memory_op_summaries, memory_values};
pub use work::{GpuOp, GpuOps, OpBatch};

use crate::{Column, RequiredData, Unit};

pub const CALLS: RequiredData = RequiredData { what: "CUDA API calls", any_of: &[api_call::TABLE] };
pub const KERNELS: RequiredData = RequiredData { what: "CUDA kernels", any_of: &[kernel::TABLE] };
pub const MEMORY_OPS: RequiredData =
    RequiredData { what: "CUDA copies or memsets", any_of: &[memcpy::TABLE, memset::TABLE] };
pub const GPU_WORK: RequiredData =
    RequiredData { what: "CUDA kernels, copies or memsets", any_of: &[kernel::TABLE, memcpy::TABLE, memset::TABLE] };
pub const GPU_WORK_OR_GRAPHS: RequiredData = RequiredData {
    what: "GPU work",
    any_of: &[kernel::TABLE, memcpy::TABLE, memset::TABLE, graph_run::TABLE, graphics_work::TABLE],
};

pub const SHAPE_COLUMNS: [Column; 2] = [
    Column::new("GridXYZ", Unit::None, "The blocks of the grid, along each axis").with_detail(1),
    Column::new("BlockXYZ", Unit::None, "The threads of a block, along each axis").with_detail(1),
];

pub const LAUNCHER_COLUMNS: [Column; 3] = [
    Column::new("PID", Unit::SystemId, "The process that launched the kernel").with_detail(1),
    Column::new("TID", Unit::SystemId, "The thread that launched it").with_detail(2),
    Column::new("DevId", Unit::None, "The GPU that ran it").with_detail(2),
];
