//! The occupancy calculator: how many blocks of a kernel fit on one SM, and which resource limits them. See
//! `docs/occupancy.md`.

mod architecture;
mod changes;

pub use architecture::Architecture;
pub use changes::{OccupancyParameter, OccupancyStep};

const WARP_THREADS: u32 = 32;
const MAX_BLOCK_THREADS: u32 = 1024;
const MAX_THREAD_REGISTERS: u32 = 255;
const MAX_BLOCK_BARRIERS: u32 = 16;
/// An SM has four warp schedulers, each with its own register file. A warp is resident on one of them.
const SCHEDULERS: u32 = 4;
const SCHEDULER_REGISTERS: u32 = 16_384;
/// Registers are allocated to a warp in multiples of this number.
const REGISTER_GRANULARITY: u32 = 256;

/// The reason why occupancy cannot be calculated.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the known compute capabilities are {0}")]
    UnknownArchitecture(String),
    #[error("{what} must be from {least} to {most} at compute capability {architecture}, not {found}")]
    OutOfRange { what: &'static str, least: u32, most: u32, found: u32, architecture: Architecture },
}

/// The resources that one thread block of a kernel requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub threads: u32,
    /// The registers per thread.
    pub registers: u32,
    /// The bytes of static and dynamic shared memory, without the part that the driver reserves.
    pub shared_memory: u32,
    pub barriers: u32,
    /// The preferred shared memory carve-out in bytes. `None` stands for the largest.
    pub carve_out: Option<u32>,
}

impl Block {
    /// Reads a block's resources from a launch's metrics. It returns `None` if launch statistics were not collected.
    pub fn of(metrics: &crate::Metrics) -> Option<Self> {
        let launch_metric = |name: &str| metrics.number(&format!("launch__{name}")).map(|value| value as u32);
        Some(Self {
            threads: launch_metric("block_size")?,
            registers: launch_metric("registers_per_thread")?,
            shared_memory: launch_metric("shared_mem_per_block_static")?
                .saturating_add(launch_metric("shared_mem_per_block_dynamic")?),
            barriers: launch_metric("barrier_count").unwrap_or(0),
            carve_out: None,
        })
    }
}

/// A resource of an SM that can limit occupancy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Warps,
    Registers,
    SharedMemory,
    Barriers,
    Blocks,
}

impl Resource {
    pub fn name(self) -> &'static str {
        ["warps", "registers", "shared memory", "barriers", "block slots"][self as usize]
    }
}

/// The limit that one resource puts on the number of blocks per SM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResourceLimit {
    pub resource: Resource,
    /// The amount that a block takes, rounded up to the allocation granularity.
    pub per_block: u32,
    pub per_sm: u32,
    /// The blocks that this resource has room for, or `None` if a block does not use it.
    pub blocks: Option<u32>,
}

/// The theoretical occupancy of one SM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Occupancy {
    /// The resident blocks per SM. It is zero if the kernel cannot be launched.
    pub blocks: u32,
    pub warps: u32,
    pub max_warps: u32,
    pub limits: Vec<ResourceLimit>,
}

impl Occupancy {
    pub fn percent(&self) -> f64 {
        100.0 * f64::from(self.warps) / f64::from(self.max_warps)
    }

    /// Returns the resources that leave no room for another block.
    pub fn limiters(&self) -> Vec<Resource> {
        self.limits.iter().filter(|limit| limit.blocks == Some(self.blocks)).map(|limit| limit.resource).collect()
    }
}

impl Architecture {
    /// Calculates theoretical occupancy. It fails if a parameter is out of range for this compute capability.
    pub fn occupancy(&self, block: Block) -> Result<Occupancy, Error> {
        for variable in OccupancyParameter::ALL {
            let found = variable.of(self, block);
            let (least, most) = variable.bounds(self);
            if !(least..=most).contains(&found) {
                return Err(Error::OutOfRange { what: variable.name(), least, most, found, architecture: *self });
            }
        }
        Ok(self.occupancy_unchecked(block))
    }

    fn occupancy_unchecked(&self, block: Block) -> Occupancy {
        let limit = |resource, per_block: u32, per_sm: u32| ResourceLimit {
            resource,
            per_block,
            per_sm,
            blocks: per_sm.checked_div(per_block),
        };
        let warps = block.threads.div_ceil(WARP_THREADS);
        let warp_registers = (block.registers * WARP_THREADS).next_multiple_of(REGISTER_GRANULARITY);
        let registers = ResourceLimit {
            blocks: SCHEDULER_REGISTERS
                .checked_div(warp_registers)
                .map(|per_scheduler| per_scheduler * SCHEDULERS / warps),
            ..limit(Resource::Registers, warp_registers * warps, SCHEDULER_REGISTERS * SCHEDULERS)
        };
        let shared = (block.shared_memory + self.reserved_shared_memory()).next_multiple_of(self.shared_memory_unit());
        // The preferred carve-out is raised if a single block needs more.
        let wanted = block.carve_out.map_or(u32::MAX, |preferred| preferred.max(shared));
        let carve_out = self.carve_outs().find(|size| *size >= wanted).unwrap_or(self.max_shared_memory());

        let mut limits = vec![
            limit(Resource::Warps, warps, self.max_warps),
            registers,
            limit(Resource::SharedMemory, shared, carve_out),
        ];
        limits.extend(self.barriers.map(|barriers| limit(Resource::Barriers, block.barriers, barriers)));
        limits.push(limit(Resource::Blocks, 1, self.max_blocks));
        let blocks = limits.iter().filter_map(|limit| limit.blocks).min().unwrap_or_default();
        Occupancy { blocks, warps: blocks * warps, max_warps: self.max_warps, limits }
    }
}
