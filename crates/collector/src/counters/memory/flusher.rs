//! Empties the GPU's caches. Each launch does that for L1, so it is L2 that is left.

use std::sync::Arc;

use gpuscope_cuda::{DeviceMemory, Driver, L2Cache, sys};

use super::sums::Pieces;
use super::tools::{Toolbox, Tools};
use crate::counters::Result;
use crate::counters::bench::Site;

/// The cache does not simply evict its oldest line, so its own size is not enough.
const CACHE_SIZES: u64 = 3;

pub struct Flusher {
    driver: &'static Driver,
    means: Means,
}

enum Means {
    KernelModule(Arc<L2Cache>),
    /// Reading other memory pushes everything out, and discarding that memory's lines leaves the cache nearly empty.
    Kernels {
        tools: Tools,
        pieces: Pieces,
        _scratch: DeviceMemory,
    },
}

impl Flusher {
    pub fn new(driver: &'static Driver, toolbox: &mut Toolbox, Site { context, device }: Site) -> Result<Self> {
        if let Some(cache) = toolbox.cache_of(device) {
            return Ok(Self { driver, means: Means::KernelModule(cache) });
        }
        let bytes =
            CACHE_SIZES * driver.device_attribute(device, sys::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?.max(1) as u64;
        let (tools, scratch) = (toolbox.of(context)?, DeviceMemory::new(driver, bytes)?);
        let pieces = Pieces::new(tools, std::slice::from_ref(&(scratch.address()..scratch.address() + bytes)))?;
        // This fills the table, so that a flush is kernels and nothing else.
        pieces.sums()?;
        Ok(Self { driver, means: Means::Kernels { tools, pieces, _scratch: scratch } })
    }

    /// How many a flush launches.
    pub fn kernels(&self) -> u32 {
        match &self.means {
            Means::KernelModule(_) => 0,
            Means::Kernels { tools, .. } => 1 + u32::from(tools.discard.is_some()),
        }
    }

    pub fn flush(&self) -> Result<()> {
        match &self.means {
            Means::KernelModule(cache) => {
                self.driver.synchronize()?;
                Ok(cache.flush()?)
            }
            Means::Kernels { tools, pieces, .. } => {
                for kernel in [Some(tools.sums), tools.discard].into_iter().flatten() {
                    // SAFETY: the pieces are our own memory, whose contents do not matter.
                    unsafe { pieces.launch(kernel) }?;
                }
                Ok(self.driver.synchronize()?)
            }
        }
    }
}
