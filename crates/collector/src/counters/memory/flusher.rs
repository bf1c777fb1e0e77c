//! Empties the GPU's caches. Each launch does that for L1, so L2 and the instruction caches are left.

use std::ffi::CStr;
use std::sync::Arc;
use std::time::Duration;

use gpuscope_cuda::{DeviceMemory, Driver, L2Cache, sys};

use super::sums::Pieces;
use super::tools::{Toolbox, Tools};
use crate::counters::Result;
use crate::counters::bench::Site;

/// The cache does not simply evict its oldest line, so its own size is not enough.
const CACHE_SIZES: u64 = 3;
/// A kernel that is launched right after the kernel module's flush counts up to 3,000 requests to L2 that are not its own.
const SETTLING: Duration = Duration::from_micros(100);
/// Loading any code makes the driver empty the instruction caches.
const EMPTY_KERNEL: &CStr = c".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry gpuscope_empty() { ret; }";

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
        // A full GPU may have no room for it, and the kernel's data matters far more than its code.
        let _ = self.driver.load_and_unload(EMPTY_KERNEL, c"gpuscope_empty");
        match &self.means {
            Means::KernelModule(cache) => {
                self.driver.synchronize()?;
                cache.flush()?;
                std::thread::sleep(SETTLING);
                Ok(())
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
