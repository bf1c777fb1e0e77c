//! Our timestamp queries. They are in pools of our own, so the program's queries are not touched.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use ash::vk;

use crate::label_stack::LabelText;
use crate::{events, lock};

/// The queries of a block. A timestamp in a render pass takes one for each view, of which there are at most 32.
pub const BLOCK_QUERIES: u32 = 32;
const POOL_BLOCKS: u32 = 32;

/// A timestamp is written when all earlier commands have finished, so the times of successive labels do not overlap.
pub const STAGE: vk::PipelineStageFlags = vk::PipelineStageFlags::BOTTOM_OF_PIPE;

/// The query pools of a device, and their free blocks.
#[derive(Default)]
pub struct QueryStore {
    pools: Mutex<Vec<vk::QueryPool>>,
    free: Arc<Mutex<Vec<(vk::QueryPool, u32)>>>,
}

/// Consecutive queries of one pool. They are free again when no command buffer and no submission holds the block.
pub struct QueryBlock {
    pub pool: vk::QueryPool,
    pub first: u32,
    /// How many of its queries a command buffer uses. Only those are reset and read.
    pub used: AtomicU32,
    /// The number of the execution whose results the block holds or will hold. It is zero once they are read.
    pub unread_execution: AtomicU64,
    free: Arc<Mutex<Vec<(vk::QueryPool, u32)>>>,
}

/// The begin or the end of a label.
#[derive(Clone)]
pub struct LabelMark {
    /// It is `None` for an end.
    pub text: Option<LabelText>,
    /// The query of its timestamp, counted through all blocks of the command buffer.
    pub query: Option<u32>,
}

/// The labels of a command buffer, with those of the secondary ones that it executes.
#[derive(Default)]
pub struct RecordedLabels {
    pub marks: Vec<LabelMark>,
    pub blocks: Vec<Arc<QueryBlock>>,
}

impl RecordedLabels {
    /// Whether the queries hold or await the results of a run.
    pub fn is_unread(&self) -> bool {
        self.blocks.iter().any(|block| block.unread_execution.load(Ordering::Acquire) != 0)
    }
}

impl QueryStore {
    pub fn take_block(&self, device: &ash::Device) -> Option<QueryBlock> {
        let mut free = lock(&self.free);
        if free.is_empty() {
            let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP);
            // SAFETY: the device is alive, as the program is using it.
            let Ok(pool) = (unsafe { device.create_query_pool(&info.query_count(POOL_BLOCKS * BLOCK_QUERIES), None) })
            else {
                events::report_once!("GPU times are missing, as Vulkan has no memory for more queries");
                return None;
            };
            lock(&self.pools).push(pool);
            free.extend((0..POOL_BLOCKS).rev().map(|block| (pool, block * BLOCK_QUERIES)));
        }
        let (pool, first) = free.pop()?;
        Some(QueryBlock {
            pool,
            first,
            used: AtomicU32::new(0),
            unread_execution: AtomicU64::new(0),
            free: self.free.clone(),
        })
    }

    /// # Safety
    /// The device must have finished all its work.
    pub unsafe fn destroy(&self, device: &ash::Device) {
        // SAFETY: the caller vouches that no pool is in use.
        lock(&self.pools).drain(..).for_each(|pool| unsafe { device.destroy_query_pool(pool, None) });
    }
}

impl Drop for QueryBlock {
    fn drop(&mut self) {
        lock(&self.free).push((self.pool, self.first));
    }
}

/// Reads up to `N` queries without waiting. One that has not been written since its reset gives `None`.
///
/// # Safety
/// The queries must exist, and have been reset by work that has finished.
pub unsafe fn read<const N: usize>(
    device: &ash::Device,
    pool: vk::QueryPool,
    first: u32,
    count: u32,
) -> [Option<u64>; N] {
    let mut results = [[0_u64; 2]; N];
    let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WITH_AVAILABILITY;
    // SAFETY: the caller vouches for the queries. After a failure no result is marked as available.
    _ = unsafe { device.get_query_pool_results(pool, first, &mut results[..count as usize], flags) };
    results.map(|[ticks, is_available]| (is_available != 0).then_some(ticks))
}
