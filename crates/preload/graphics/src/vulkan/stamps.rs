//! Our own command buffers, which go between those of the program. Each writes one timestamp.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use ash::vk::{self, Handle};

use super::queries::{self, BLOCK_QUERIES, QueryBlock, STAGE};
use super::timed_device::TimedDevice;

/// A command buffer that writes a timestamp to a query of its own.
pub struct Stamp {
    pub commands: vk::CommandBuffer,
    block: Arc<QueryBlock>,
    query: u32,
    /// Whether it resets no queries of labels, so that it can be submitted again as it is.
    is_plain: bool,
}

impl Stamp {
    /// # Safety
    /// The stamp must have been submitted, and have finished.
    pub unsafe fn read(&self, device: &TimedDevice) -> Option<u64> {
        // SAFETY: the query was reset before the stamp ran.
        unsafe { queries::read::<1>(&device.next, self.block.pool, self.query, 1)[0] }
    }
}

/// The stamps and fences of one queue that are not in use.
pub struct StampPool {
    family: u32,
    /// It is made for the first stamp.
    pool: vk::CommandPool,
    stamps: Vec<Stamp>,
    fences: Vec<vk::Fence>,
}

impl StampPool {
    pub fn new(family: u32) -> Self {
        Self { family, pool: vk::CommandPool::null(), stamps: Vec::new(), fences: Vec::new() }
    }

    /// Returns a stamp that first resets these blocks.
    pub fn take(&mut self, device: &TimedDevice, resets: &[&QueryBlock]) -> Option<Stamp> {
        if self.stamps.is_empty() {
            self.grow(device)?;
        }
        // Stamps come back in the order of their use, so each tends to keep its place in a frame.
        let mut stamp = self.stamps.pop()?;
        // SAFETY: a stamp in the pool is not pending.
        let is_reset = unsafe { device.reset_on_host(stamp.block.pool, stamp.query, 1) };
        if stamp.is_plain && resets.is_empty() {
            return Some(stamp);
        }
        let (next, commands) = (&device.next, stamp.commands);
        // SAFETY: the command buffer is ours and is not pending, and the queue's lock guards its pool.
        unsafe {
            next.begin_command_buffer(commands, &vk::CommandBufferBeginInfo::default()).ok()?;
            for block in resets {
                next.cmd_reset_query_pool(commands, block.pool, block.first, block.used.load(Ordering::Relaxed));
            }
            if !is_reset {
                next.cmd_reset_query_pool(commands, stamp.block.pool, stamp.query, 1);
            }
            next.cmd_write_timestamp(commands, STAGE, stamp.block.pool, stamp.query);
            next.end_command_buffer(commands).ok()?;
        }
        stamp.is_plain = resets.is_empty();
        Some(stamp)
    }

    fn grow(&mut self, device: &TimedDevice) -> Option<()> {
        let next = &device.next;
        let block = Arc::new(device.queries.take_block(next)?);
        // SAFETY: the device is alive, and the family is one of its own.
        let buffers = unsafe {
            if self.pool.is_null() {
                let info = vk::CommandPoolCreateInfo::default().flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER);
                self.pool = next.create_command_pool(&info.queue_family_index(self.family), None).ok()?;
            }
            let info = vk::CommandBufferAllocateInfo::default().command_pool(self.pool);
            next.allocate_command_buffers(&info.command_buffer_count(BLOCK_QUERIES)).ok()?
        };
        for (query, commands) in (block.first..).zip(buffers) {
            // SAFETY: the loader does not see an object that a layer makes, so the layer gives it the device's table.
            unsafe { *(commands.as_raw() as *mut usize) = *(next.handle().as_raw() as *const usize) };
            self.stamps.push(Stamp { commands, block: block.clone(), query, is_plain: false });
        }
        Some(())
    }

    pub fn take_fence(&mut self, device: &TimedDevice) -> Option<vk::Fence> {
        // SAFETY: the device is alive.
        self.fences.pop().or_else(|| unsafe { device.next.create_fence(&vk::FenceCreateInfo::default(), None) }.ok())
    }

    /// Takes back what a submission has used.
    ///
    /// # Safety
    /// The submission must have finished or failed.
    pub unsafe fn put_back(&mut self, device: &TimedDevice, stamps: Vec<Stamp>, fence: vk::Fence) {
        self.stamps.extend(stamps.into_iter().rev());
        // SAFETY: the caller vouches that the fence is not in use.
        match unsafe { device.next.reset_fences(&[fence]) } {
            Ok(()) => self.fences.push(fence),
            // SAFETY: as above.
            Err(_) => unsafe { device.next.destroy_fence(fence, None) },
        }
    }

    /// # Safety
    /// The queue must have finished all its work.
    pub unsafe fn destroy(&mut self, device: &TimedDevice) {
        // SAFETY: the caller vouches that nothing is in use.
        unsafe {
            self.fences.drain(..).for_each(|fence| device.next.destroy_fence(fence, None));
            device.next.destroy_command_pool(std::mem::take(&mut self.pool), None);
        }
    }
}
