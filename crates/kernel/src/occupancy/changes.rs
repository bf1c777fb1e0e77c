//! What changing one thing about a block would give.

use super::{
    Architecture, Block, Error, MAX_BLOCK_BARRIERS, MAX_BLOCK_THREADS, MAX_THREAD_REGISTERS, Occupancy, WARP_THREADS,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variable {
    Threads,
    Registers,
    SharedMemory,
    Barriers,
    CarveOut,
}

/// A run of values that all give one occupancy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub from: u32,
    pub to: u32,
    pub occupancy: Occupancy,
}

impl Variable {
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

    pub fn of(self, architecture: &Architecture, block: Block) -> u32 {
        match self {
            Self::Threads => block.threads,
            Self::Registers => block.registers,
            Self::SharedMemory => block.shared_memory,
            Self::Barriers => block.barriers,
            Self::CarveOut => block.carve_out.unwrap_or(architecture.max_shared_memory()),
        }
    }

    fn set(self, block: Block, value: u32) -> Block {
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

    /// The values at which occupancy can change, each the last of its run.
    fn stops(self, architecture: &Architecture) -> Vec<u32> {
        let (_, most) = self.bounds(architecture);
        match self {
            Self::Threads => (1..=most / WARP_THREADS).map(|warps| warps * WARP_THREADS).collect(),
            Self::SharedMemory => (0..=most).step_by(architecture.shared_memory_unit() as usize).collect(),
            Self::Registers | Self::Barriers => (0..=most).collect(),
            Self::CarveOut => architecture.carve_outs().collect(),
        }
    }
}

impl Architecture {
    /// Occupancy over the whole range of one variable, with the others as they are.
    pub fn steps(&self, block: Block, variable: Variable) -> Result<Vec<Step>, Error> {
        self.occupancy(block)?;
        let mut steps: Vec<Step> = Vec::new();
        for to in variable.stops(self) {
            let occupancy = self.fit(variable.set(block, to));
            match steps.last_mut() {
                Some(last) if (last.occupancy.blocks, last.occupancy.warps) == (occupancy.blocks, occupancy.warps) => {
                    (last.to, last.occupancy) = (to, occupancy);
                }
                last => {
                    let from = last.map_or(variable.bounds(self).0, |last| last.to + 1);
                    steps.push(Step { from, to, occupancy });
                }
            }
        }
        Ok(steps)
    }

    /// The smallest changes of one variable that each give more warps than any smaller change: nearest first.
    pub fn gains(&self, block: Block, variable: Variable) -> Result<Vec<(u32, Occupancy)>, Error> {
        let (now, mut best) = (variable.of(self, block), self.occupancy(block)?.warps);
        let mut stops = variable.stops(self);
        stops.sort_by_key(|stop| stop.abs_diff(now));
        let outcomes = stops.into_iter().map(|stop| (stop, self.fit(variable.set(block, stop))));
        let is_gain = |(_, occupancy): &(u32, Occupancy)| {
            let before = best;
            best = best.max(occupancy.warps);
            best > before
        };
        Ok(outcomes.filter(is_gain).collect())
    }
}
