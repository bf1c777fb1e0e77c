//! One unit of GPU work, called an op: a kernel, a copy, a memset or a graph that was traced as a whole.

use std::borrow::Cow;

use gpuscope_model::ThreadId;
use gpuscope_model::codes::copy_kind;
use gpuscope_stats::cuda::GpuWorkKind;

use crate::families::{Family, FamilyRole};

/// Up to this duration, a kernel's fixed costs are a large part of it.
pub const SHORT_KERNEL_NS: i64 = 20_000;

/// The properties that many ops share, such as the name and the launch configuration of a kernel.
#[derive(Clone, Debug)]
pub struct OpKind<'v> {
    pub name: Cow<'v, str>,
    pub device: u32,
    pub class: GpuWorkKind,
    pub family: Family<'v>,
    pub is_in_graph: bool,
    /// The NVTX ranges under which the op's graph was captured.
    pub captured_in: Option<&'v str>,
}

impl OpKind<'_> {
    /// Returns the state that such an op puts the GPU in.
    pub fn state(&self) -> GpuState {
        match self.class {
            GpuWorkKind::Kernel { .. } if self.family.role == Some(FamilyRole::Communication) => {
                GpuState::Communication
            }
            GpuWorkKind::Kernel { .. } | GpuWorkKind::Graph => GpuState::Compute,
            GpuWorkKind::Memset | GpuWorkKind::Copy { copy_kind: copy_kind::DEVICE_TO_DEVICE, .. } => {
                GpuState::LocalCopy
            }
            GpuWorkKind::Copy { .. } => GpuState::Transfer,
        }
    }

    /// Whether it is a migration of unified memory.
    pub fn is_migration(&self) -> bool {
        use copy_kind::{UNIFIED_DEVICE_TO_DEVICE, UNIFIED_HOST_TO_DEVICE};
        matches!(self.class, GpuWorkKind::Copy { copy_kind: UNIFIED_HOST_TO_DEVICE..=UNIFIED_DEVICE_TO_DEVICE, .. })
    }

    /// Returns the number of thread blocks, for a kernel whose grid is known.
    pub fn blocks(&self) -> Option<f64> {
        let GpuWorkKind::Kernel { grid, .. } = self.class else { return None };
        Some(grid.map(f64::from).iter().product()).filter(|blocks| *blocks > 0.0)
    }
}

/// One run of GPU work, with the call that launched it. Times are in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct GpuOp {
    pub start: i64,
    pub end: i64,
    /// The start of the call. It is an estimate if the call was not recorded.
    pub called: i64,
    /// The end of the call.
    pub returned: i64,
    /// The thread of the call, or the default if the call was not recorded.
    pub thread: ThreadId,
    /// The index of the op's [`OpKind`].
    pub kind: u32,
    /// The op is a short kernel that a compiler could fuse with the kernel before it in its stream.
    pub is_fusible: bool,
}

impl GpuOp {
    pub fn duration(&self) -> i64 {
        self.end - self.start
    }
}

/// What a GPU does for a process at one moment, or why it is idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuState {
    Compute,
    /// A collective kernel runs, or the GPU is idle during an MPI call.
    Communication,
    /// A copy to or from the host or a peer runs.
    Transfer,
    /// A copy or memset within the GPU's memory runs.
    LocalCopy,
    ComputeBesideTransfer,
    /// The GPU is idle while the host launches the next op.
    Launch,
    /// The GPU is idle during a synchronization, or waits for another stream, GPU or process.
    Waiting,
    /// The GPU is idle while the host allocates or frees memory.
    Allocating,
    /// The GPU is idle while the host does the program's own work.
    Host,
}
