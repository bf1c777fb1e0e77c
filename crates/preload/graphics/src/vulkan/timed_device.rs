//! What the queues and command buffers of a timed device share.

use std::ffi::CStr;
use std::mem::transmute;

use ash::vk;

use super::instance::Gpu;
use super::queries::QueryStore;

pub const HOST_RESET: &CStr = c"vkResetQueryPoolEXT";

/// A device whose work is timed, with the functions of the next layer.
pub struct TimedDevice {
    pub next: ash::Device,
    pub gpu: Gpu,
    pub queries: QueryStore,
    read_clock: Option<vk::PFN_vkGetCalibratedTimestampsKHR>,
    reset_queries: Option<vk::PFN_vkResetQueryPool>,
}

impl TimedDevice {
    /// # Safety
    /// `lookup` must be the next layer's, and the device must have the extensions that `gpu` names enabled.
    pub unsafe fn new(next: ash::Device, lookup: vk::PFN_vkGetDeviceProcAddr, gpu: Gpu) -> Self {
        // SAFETY: the caller vouches for the lookup, and the functions of both extensions have this type.
        let read_clock = gpu.calibration.and_then(|calibration| unsafe {
            let found = lookup(next.handle(), calibration.function.as_ptr())?;
            Some(transmute::<unsafe extern "system" fn(), vk::PFN_vkGetCalibratedTimestampsKHR>(found))
        });
        // SAFETY: as above.
        let reset_queries = unsafe {
            let found = gpu.has_host_reset.then(|| lookup(next.handle(), HOST_RESET.as_ptr())).flatten();
            found.map(|found| transmute::<unsafe extern "system" fn(), vk::PFN_vkResetQueryPool>(found))
        };
        Self { next, gpu, queries: QueryStore::default(), read_clock, reset_queries }
    }

    /// Resets queries from the host, which spares the GPU that work. Returns whether the device can do so.
    ///
    /// # Safety
    /// No pending work and no other thread may be using the queries.
    pub unsafe fn reset_on_host(&self, pool: vk::QueryPool, first: u32, count: u32) -> bool {
        // SAFETY: the caller vouches for the queries.
        self.reset_queries.inspect(|reset| unsafe { reset(self.next.handle(), pool, first, count) }).is_some()
    }

    /// The valid bits of a queue family's timestamps. It is zero if the family has none, or cannot reset its queries.
    pub fn timestamp_bits(&self, family: u32) -> u32 {
        let resets = vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE;
        let family = self.gpu.families.get(family as usize).filter(|family| family.queue_flags.intersects(resets));
        family.map_or(0, |family| family.timestamp_valid_bits)
    }

    /// Whether reading any query waits for all work of the device, as it does in Mesa's software renderer.
    pub fn reads_only_when_idle(&self) -> bool {
        self.gpu.properties.device_type == vk::PhysicalDeviceType::CPU
    }

    /// The GPU's current timestamp, if the driver can tell it.
    pub fn current_ticks(&self) -> Option<u64> {
        let domain = vk::CalibratedTimestampInfoKHR::default().time_domain(vk::TimeDomainKHR::DEVICE);
        let (mut ticks, mut deviation) = (0, 0);
        // SAFETY: the device is alive, and there is room for one result.
        let result = unsafe { self.read_clock?(self.next.handle(), 1, &domain, &mut ticks, &mut deviation) };
        (result == vk::Result::SUCCESS).then_some(ticks)
    }
}
