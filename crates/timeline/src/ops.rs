//! The kinds of GPU work, and the states that a GPU can be in. One kernel, copy, memset or whole graph is called an op.

use gpuscope_cubin::KernelOwner;
use gpuscope_model::ProcessId;
use gpuscope_model::codes::copy_kind;
use gpuscope_stats::cuda::{GpuLanes, GpuWorkDetail, GpuWorkKind, GraphCaptures};
use rustc_hash::FxHashMap;

use crate::families::{Families, Family, FamilyRole};

/// Up to this duration, a kernel's fixed costs are a large part of it.
pub const SHORT_KERNEL_NS: i64 = 20_000;

/// The properties that many ops share, such as the name and the launch configuration of a kernel.
#[derive(Clone, Debug)]
pub struct OpKind<'v> {
    pub name: &'v str,
    pub process: ProcessId,
    pub device: u32,
    pub stream: u32,
    pub class: GpuWorkKind,
    pub family: Family<'v>,
    pub owner: KernelOwner,
    pub is_graph_node: bool,
    /// The NVTX ranges under which the op's graph was captured.
    pub captured_in: Option<&'v str>,
}

impl<'v> OpKind<'v> {
    /// Describes each kind of `work`, in the same order.
    pub fn all(work: &'v GpuLanes, families: &'v Families, captures: &'v GraphCaptures) -> Vec<Self> {
        let mut by_name = FxHashMap::default();
        let kinds = work.kinds.iter().map(|kind| {
            let GpuWorkDetail { device, stream, class, graph_node } = kind.detail;
            let name = &*kind.name;
            let (family, owner) = *by_name.entry(name).or_insert_with(|| {
                let family = match class {
                    GpuWorkKind::Kernel { .. } => families.of(name),
                    GpuWorkKind::Graph => Family { name: "whole graphs", ..Family::OTHER },
                    GpuWorkKind::Graphics => Family { name: "graphics", ..Family::OTHER },
                    _ => Family::OTHER,
                };
                (family, KernelOwner::of_name(name))
            });
            let captured_in = graph_node.and_then(|node| captures.path(kind.process, node));
            Self {
                name,
                process: kind.process,
                device,
                stream,
                class,
                family,
                owner,
                is_graph_node: graph_node.is_some(),
                captured_in,
            }
        });
        kinds.collect()
    }

    /// Returns the state that such an op puts the GPU in.
    pub fn state(&self) -> GpuState {
        match self.class {
            GpuWorkKind::Kernel { .. } if self.family.role == Some(FamilyRole::Communication) => {
                GpuState::Communication
            }
            GpuWorkKind::Kernel { .. } | GpuWorkKind::Graph | GpuWorkKind::Graphics => GpuState::Compute,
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

    /// Whether the op stays within its GPU, unlike a transfer or a collective.
    pub fn is_on_device(&self) -> bool {
        matches!(self.state(), GpuState::Compute | GpuState::LocalCopy)
    }

    pub fn is_upload(&self) -> bool {
        matches!(self.class, GpuWorkKind::Copy { copy_kind: copy_kind::HOST_TO_DEVICE, .. })
    }

    /// Returns the number of thread blocks, for a kernel whose grid is known.
    pub fn blocks(&self) -> Option<f64> {
        let GpuWorkKind::Kernel { grid, .. } = self.class else { return None };
        Some(grid.map(f64::from).iter().product()).filter(|blocks| *blocks > 0.0)
    }

    pub fn name_has(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.name.contains(word))
    }
}

/// What a GPU does for a process at one moment, or why it is idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuState {
    Compute,
    /// A collective kernel runs, or the GPU is idle during an MPI call or a collective of gloo.
    Communication,
    /// A copy to or from the host or a peer runs.
    Transfer,
    /// A copy or memset within the GPU's memory runs.
    LocalCopy,
    ComputeBesideTransfer,
    /// The GPU is idle while the host launches the next op.
    Launch,
    /// The GPU is idle during a synchronization.
    Waiting,
    /// Launched work has not started, as it waits for another process or GPU.
    Queued,
    /// Launched work has not started, but the GPU catches up with the host later. So the host sets the pace.
    QueuedWhileLaunching,
    /// The GPU is idle while the host allocates or frees memory.
    Allocating,
    /// The GPU is idle while the host does the program's own work.
    Host,
}

impl GpuState {
    /// The states, in the order of their numbers.
    pub const ALL: [Self; Self::Host as usize + 1] = [
        Self::Compute,
        Self::Communication,
        Self::Transfer,
        Self::LocalCopy,
        Self::ComputeBesideTransfer,
        Self::Launch,
        Self::Waiting,
        Self::Queued,
        Self::QueuedWhileLaunching,
        Self::Allocating,
        Self::Host,
    ];
}
