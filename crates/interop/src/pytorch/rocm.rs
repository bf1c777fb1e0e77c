//! Completes the GPU events of ROCm from the HIP calls that launched them.

use gpuscope_model::codes::{copy_kind, memory_kind};
use gpuscope_model::tables::gpu;

use super::event::{EventArgs, count};
use crate::Result;
use crate::builder::{TraceBuilder, WorkClass, push_checked};

/// What a HIP call says of its work.
#[derive(Clone, Copy, Debug)]
struct HipCall {
    grid: [u32; 3],
    block: [u32; 3],
    /// The call gives its grid in threads, not in blocks.
    counts_threads: bool,
    shared_memory: u32,
    bytes: Option<i64>,
    /// A `hipMemcpyKind`.
    direction: Option<i64>,
}

/// The arguments of all HIP calls that have any.
#[derive(Debug, Default)]
pub(super) struct HipCalls {
    calls: Vec<HipCall>,
    is_rocm: bool,
}

impl HipCalls {
    /// Keeps the arguments of a call if it is HIP's, and returns the tag that finds them again.
    pub fn add(&mut self, name: &str, arguments: &EventArgs) -> Result<Option<u32>> {
        let is_hip = name.starts_with("hip");
        self.is_rocm |= is_hip;
        let bytes = arguments.bytes.or(arguments.size);
        if !is_hip || arguments.grid[0].is_none() && bytes.is_none() && arguments.kind.is_none() {
            return Ok(None);
        }
        let call = HipCall {
            grid: arguments.grid.map(count),
            block: arguments.block.map(count),
            counts_threads: name.starts_with("hipExtModuleLaunch") || name.starts_with("hipHccModuleLaunch"),
            shared_memory: count(arguments.shared_memory),
            bytes,
            direction: arguments.kind,
        };
        push_checked(&mut self.calls, call)?;
        Ok(Some(self.calls.len() as u32 - 1))
    }

    /// Completes the rows of the GPU's work, once it is joined to its calls.
    pub fn complete(&self, builder: &mut TraceBuilder) -> Result<()> {
        if self.calls.is_empty() {
            return Ok(());
        }
        let launches = &builder.launches;
        let calls = |class| launches.of_class(class).map(|work| self.calls.get(launches.call_of(work)?.tag? as usize));
        builder.kernels.edit(calls(WorkClass::Kernel), |row, call| {
            let own = [row.grid_x, row.grid_y, row.grid_z];
            if own == [0; 3] || own == call.grid {
                [row.grid_x, row.grid_y, row.grid_z] = call.blocks();
                [row.block_x, row.block_y, row.block_z] = call.block;
            }
            if row.static_shared_memory == 0 {
                row.dynamic_shared_memory = call.shared_memory;
            }
        })?;
        builder.copies.edit(calls(WorkClass::Copy), |row, call| {
            row.bytes = call.bytes.filter(|_| row.bytes == 0).unwrap_or(row.bytes);
            // ROCm calls a copy that one of its kernels makes a copy within the device, also if one end is host memory.
            let (host, device) = (Some(memory_kind::UNKNOWN), Some(memory_kind::DEVICE));
            let stated = match call.direction {
                Some(1) => (copy_kind::HOST_TO_DEVICE, host, device),
                Some(2) => (copy_kind::DEVICE_TO_HOST, device, host),
                _ => return,
            };
            if row.copy_kind != stated.0 {
                (row.copy_kind, row.source_kind, row.destination_kind) = stated;
            }
        })?;
        builder.memsets.edit(calls(WorkClass::Memset), |row, call| {
            row.bytes = call.bytes.filter(|_| row.bytes == 0).unwrap_or(row.bytes);
        })
    }

    /// Gives properties to the GPUs that have work and none. ROCm's events number the GPUs after the CPUs, and its
    /// properties number them from 0.
    pub fn complete_gpus(&self, gpus: &mut Vec<gpu::Row>, builder: &TraceBuilder) {
        const MAX_GPUS: usize = 4096;
        let Some(first) = gpus.first().cloned().filter(|_| self.is_rocm) else { return };
        if gpus.iter().all(|gpu| (&gpu.name, gpu.sm_count) == (&first.name, first.sm_count)) {
            let mut known = std::collections::BTreeSet::from_iter(gpus.iter().map(|gpu| gpu.device));
            let missing = builder.launches.work.iter().map(|work| work.device).filter(|device| known.insert(*device));
            gpus.extend(missing.take(MAX_GPUS).map(|device| gpu::Row { device, ..first.clone() }));
        }
    }
}

impl HipCall {
    /// The grid in blocks. One that is no multiple of the block has been converted already.
    fn blocks(&self) -> [u32; 3] {
        let is_in_threads =
            self.counts_threads && (0..3).all(|at| self.grid[at].checked_rem(self.block[at]) == Some(0));
        std::array::from_fn(|at| if is_in_threads { self.grid[at] / self.block[at] } else { self.grid[at] })
    }
}
