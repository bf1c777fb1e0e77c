//! How many blocks of a kernel fit on one SM, and what stops more. See `docs/occupancy.md`.

mod architecture;
mod changes;

pub use architecture::Architecture;
pub use changes::{Step, Variable};

const WARP_THREADS: u32 = 32;
const MAX_BLOCK_THREADS: u32 = 1024;
const MAX_THREAD_REGISTERS: u32 = 255;
const MAX_BLOCK_BARRIERS: u32 = 16;
/// An SM has four schedulers, each with its own registers, and a warp lives on one of them.
const SCHEDULERS: u32 = 4;
const SCHEDULER_REGISTERS: u32 = 16_384;
/// A warp gets its registers in lots of this many.
const REGISTER_UNIT: u32 = 256;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the known compute capabilities are {0}")]
    UnknownArchitecture(String),
    #[error("{what} must be from {least} to {most} at compute capability {architecture}, not {found}")]
    OutOfRange { what: &'static str, least: u32, most: u32, found: u32, architecture: Architecture },
}

/// What one block of a kernel asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub threads: u32,
    /// For each thread.
    pub registers: u32,
    /// Static and dynamic, in bytes, without the driver's part.
    pub shared_memory: u32,
    pub barriers: u32,
    /// The bytes of an SM that it prefers to be shared memory. `None` for as many as there can be.
    pub carve_out: Option<u32>,
}

impl Block {
    /// That of a launch, if its statistics were collected.
    pub fn of(metrics: &crate::Metrics) -> Option<Self> {
        let fact = |name: &str| metrics.number(&format!("launch__{name}")).map(|value| value as u32);
        Some(Self {
            threads: fact("block_size")?,
            registers: fact("registers_per_thread")?,
            shared_memory: fact("shared_mem_per_block_static")?.saturating_add(fact("shared_mem_per_block_dynamic")?),
            barriers: fact("barrier_count").unwrap_or(0),
            carve_out: None,
        })
    }
}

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

/// How one resource of an SM bounds its blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    pub resource: Resource,
    /// After rounding up to the unit in which it is handed out.
    pub per_block: u32,
    pub per_sm: u32,
    /// `None` if a block takes none of it.
    pub blocks: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Occupancy {
    /// Zero if the kernel cannot be launched.
    pub blocks: u32,
    pub warps: u32,
    pub max_warps: u32,
    pub limits: Vec<Limit>,
}

impl Occupancy {
    pub fn percent(&self) -> f64 {
        100.0 * f64::from(self.warps) / f64::from(self.max_warps)
    }

    /// The resources that leave no room for another block.
    pub fn limiters(&self) -> Vec<Resource> {
        self.limits.iter().filter(|limit| limit.blocks == Some(self.blocks)).map(|limit| limit.resource).collect()
    }
}

impl Architecture {
    pub fn occupancy(&self, block: Block) -> Result<Occupancy, Error> {
        for variable in Variable::ALL {
            let (found, (least, most)) = (variable.of(self, block), variable.bounds(self));
            if !(least..=most).contains(&found) {
                return Err(Error::OutOfRange { what: variable.name(), least, most, found, architecture: *self });
            }
        }
        Ok(self.fit(block))
    }

    fn fit(&self, block: Block) -> Occupancy {
        let limit = |resource, per_block: u32, per_sm: u32| Limit {
            resource,
            per_block,
            per_sm,
            blocks: per_sm.checked_div(per_block),
        };
        let warps = block.threads.div_ceil(WARP_THREADS);
        let warp_registers = (block.registers * WARP_THREADS).next_multiple_of(REGISTER_UNIT);
        let registers = Limit {
            blocks: SCHEDULER_REGISTERS
                .checked_div(warp_registers)
                .map(|per_scheduler| per_scheduler * SCHEDULERS / warps),
            ..limit(Resource::Registers, warp_registers * warps, SCHEDULER_REGISTERS * SCHEDULERS)
        };
        let shared = (block.shared_memory + self.reserved_shared_memory()).next_multiple_of(self.shared_memory_unit());
        // A preference gives way to what a single block needs.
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
