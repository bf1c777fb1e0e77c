//! Flushes the GPU's L2 and instruction caches. Each launch already invalidates L1.

use std::ffi::CStr;
use std::sync::Arc;
use std::time::Duration;

use gpuscope_cuda::{DeviceMemory, Driver, L2Cache, sys};

use super::sums::Pieces;
use super::tools::{Toolbox, Tools};
use crate::counters::Result;
use crate::counters::target::Site;

/// The scratch memory is this many times the size of L2, which does not simply evict its oldest line.
const CACHE_SIZES: u64 = 3;
/// The pause after a flush by the kernel module. A kernel that is launched at once counts up to 3,000 requests to L2
/// that are not its own.
const SETTLING: Duration = Duration::from_micros(100);
/// Loading any code makes the driver empty the instruction caches.
const EMPTY_KERNEL: &CStr = c".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry gpuscope_empty() { ret; }";

/// Flushes the caches of one GPU before a measured launch.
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
        // This uploads the chunk table, so that a flush consists of kernel launches alone.
        pieces.sums()?;
        Ok(Self { driver, means: Means::Kernels { tools, pieces, _scratch: scratch } })
    }

    /// The number of kernels that one flush launches.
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
                    // SAFETY: the chunks are our own memory, whose contents do not matter.
                    unsafe { pieces.launch(kernel) }?;
                }
                Ok(self.driver.synchronize()?)
            }
        }
    }
}
