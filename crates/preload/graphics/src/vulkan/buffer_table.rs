//! The command buffers of a device, by their handles and their pools.

use std::sync::{Arc, Mutex};

use rustc_hash::{FxHashMap, FxHashSet};

use super::recording::RecordingState;

/// A command buffer of the program.
pub struct CommandBuffer {
    pub is_secondary: bool,
    pub allows_timestamps: bool,
    pub state: Mutex<RecordingState>,
}

struct CommandPool {
    allows_timestamps: bool,
    buffers: FxHashSet<usize>,
}

/// All command buffers of a device that have not been freed.
#[derive(Default)]
pub struct BufferTable {
    pools: FxHashMap<usize, CommandPool>,
    buffers: FxHashMap<usize, Arc<CommandBuffer>>,
}

impl BufferTable {
    pub fn add_pool(&mut self, pool: usize, allows_timestamps: bool) {
        self.pools.insert(pool, CommandPool { allows_timestamps, buffers: FxHashSet::default() });
    }

    pub fn remove_pool(&mut self, pool: usize) {
        for handle in self.pools.remove(&pool).into_iter().flat_map(|pool| pool.buffers) {
            self.buffers.remove(&handle);
        }
    }

    pub fn add(&mut self, pool: usize, handles: &[usize], is_secondary: bool) {
        let Some(CommandPool { allows_timestamps, buffers }) = self.pools.get_mut(&pool) else { return };
        for handle in handles {
            let buffer = CommandBuffer { is_secondary, allows_timestamps: *allows_timestamps, state: Mutex::default() };
            self.buffers.insert(*handle, Arc::new(buffer));
            buffers.insert(*handle);
        }
    }

    pub fn remove(&mut self, pool: usize, handles: &[usize]) {
        let Some(pool) = self.pools.get_mut(&pool) else { return };
        for handle in handles {
            pool.buffers.remove(handle);
            self.buffers.remove(handle);
        }
    }

    pub fn get(&self, handle: usize) -> Option<Arc<CommandBuffer>> {
        self.buffers.get(&handle).cloned()
    }
}
