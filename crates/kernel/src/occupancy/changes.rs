//! Computes how occupancy changes when one launch parameter varies.

use super::{
    Architecture, Block, Error, MAX_BLOCK_BARRIERS, MAX_BLOCK_THREADS, MAX_THREAD_REGISTERS, Occupancy, WARP_THREADS,
};

/// A launch parameter that affects occupancy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OccupancyParameter {
    Threads,
    Registers,
    SharedMemory,
    Barriers,
    CarveOut,
}

/// An inclusive range of a parameter's values that all give the same occupancy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OccupancyStep {
    pub from: u32,
    pub to: u32,
    pub occupancy: Occupancy,
}

impl OccupancyParameter {
    pub const ALL: [Self; 5] = [Self::Threads, Self::Registers, Self::SharedMemory, Self::Barriers, Self::CarveOut];

    pub fn name(self) -> &'static str {
        match self {
            Self::Threads => "threads per block",
            Self::Registers => "registers per thread",
            Self::SharedMemory => "shared memory per block",
            Self::Barriers => "barriers per block",
            Self::CarveOut => "shared memory per SM",
        }
    }

    /// Returns the value of this parameter for a block.
    pub fn of(self, architecture: &Architecture, block: Block) -> u32 {
        match self {
            Self::Threads => block.threads,
            Self::Registers => block.registers,
            Self::SharedMemory => block.shared_memory,
            Self::Barriers => block.barriers,
            Self::CarveOut => block.carve_out.unwrap_or(architecture.max_shared_memory()),
        }
    }

    fn with_value(self, block: Block, value: u32) -> Block {
        match self {
            Self::Threads => Block { threads: value, ..block },
            Self::Registers => Block { registers: value, ..block },
            Self::SharedMemory => Block { shared_memory: value, ..block },
            Self::Barriers => Block { barriers: value, ..block },
            Self::CarveOut => Block { carve_out: Some(value), ..block },
        }
    }

    pub(super) fn bounds(self, architecture: &Architecture) -> (u32, u32) {
        match self {
            Self::Threads => (1, MAX_BLOCK_THREADS),
            Self::Registers => (0, MAX_THREAD_REGISTERS),
            Self::SharedMemory => (0, architecture.max_shared_memory() - architecture.reserved_shared_memory()),
            Self::Barriers => (0, MAX_BLOCK_BARRIERS),
            Self::CarveOut => (0, architecture.max_shared_memory()),
        }
    }

    /// Returns the values to evaluate. Each is the last of a range within which occupancy cannot change.
    fn candidates(self, architecture: &Architecture) -> Vec<u32> {
        let (_, max) = self.bounds(architecture);
        match self {
            Self::Threads => (1..=max / WARP_THREADS).map(|warps| warps * WARP_THREADS).collect(),
            Self::SharedMemory => (0..=max).step_by(architecture.shared_memory_unit() as usize).collect(),
            Self::Registers | Self::Barriers => (0..=max).collect(),
            Self::CarveOut => architecture.carve_outs().collect(),
        }
    }
}

impl Architecture {
    /// Returns the occupancy over the whole range of one parameter, with the other parameters fixed.
    pub fn steps(&self, block: Block, variable: OccupancyParameter) -> Result<Vec<OccupancyStep>, Error> {
        self.occupancy(block)?;
        let mut steps: Vec<OccupancyStep> = Vec::new();
        for to in variable.candidates(self) {
            let occupancy = self.occupancy_unchecked(variable.with_value(block, to));
            match steps.last_mut() {
                Some(last) if (last.occupancy.blocks, last.occupancy.warps) == (occupancy.blocks, occupancy.warps) => {
                    last.to = to;
                    last.occupancy = occupancy;
                }
                last => {
                    let from = last.map_or(variable.bounds(self).0, |last| last.to + 1);
                    steps.push(OccupancyStep { from, to, occupancy });
                }
            }
        }
        Ok(steps)
    }

    /// Returns the values of one parameter that give more warps than any value nearer to the current one, nearest
    /// first.
    pub fn gains(&self, block: Block, variable: OccupancyParameter) -> Result<Vec<(u32, Occupancy)>, Error> {
        let current = variable.of(self, block);
        let mut best = self.occupancy(block)?.warps;
        let mut candidates = variable.candidates(self);
        candidates.sort_by_key(|value| value.abs_diff(current));
        let outcomes =
            candidates.into_iter().map(|value| (value, self.occupancy_unchecked(variable.with_value(block, value))));
        let is_gain = |(_, occupancy): &(u32, Occupancy)| {
            let before = best;
            best = best.max(occupancy.warps);
            best > before
        };
        Ok(outcomes.filter(is_gain).collect())
    }
}
