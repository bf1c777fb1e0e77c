//! Makes one row for each GPU, however many processes describe it.

use gpuscope_cuda::sys;
use gpuscope_model::tables::gpu;
use gpuscope_wire::records::Device;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::system::gpu_numbers::{GpuNumbers, uuid_text};

/// The numbers of a run's GPUs, and which of them already have a row.
#[derive(Default)]
pub struct DeviceTable {
    pub numbers: GpuNumbers,
    described: FxHashSet<u32>,
}

impl DeviceTable {
    /// Whether a process has described the GPU through CUDA.
    pub fn is_described(&self, device: u32) -> bool {
        self.described.contains(&device)
    }

    /// Returns the GPU's row, or `None` if another process has described it already.
    pub fn describe(
        &mut self,
        device: u32,
        record: Device,
        (name, bus_location): (&str, &str),
        attributes: &FxHashMap<u32, i32>,
    ) -> Option<gpu::Row> {
        self.described.insert(device).then_some(())?;
        let get = |attribute| attributes.get(&attribute).copied().map(i64::from);
        let memory =
            get(sys::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE).zip(get(sys::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH));
        let threads =
            get(sys::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR).zip(get(sys::CU_DEVICE_ATTRIBUTE_WARP_SIZE));
        Some(gpu::Row {
            device,
            name: Some(name.to_owned()),
            bus_location: Some(bus_location.to_lowercase()),
            uuid: Some(uuid_text(record.uuid)),
            discrete: get(sys::CU_DEVICE_ATTRIBUTE_INTEGRATED).map(|integrated| 1 - integrated),
            l2_cache: get(sys::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
            total_memory: Some(record.memory as i64),
            // The clock is in kilohertz, the width is in bits, and there are two transfers in a cycle.
            memory_bandwidth: memory.map(|(clock, width)| (clock * width).saturating_mul(2 * 1000 / 8)),
            clock_rate: get(sys::CU_DEVICE_ATTRIBUTE_CLOCK_RATE).map(|kilohertz| kilohertz * 1000),
            sm_count: get(sys::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
            constant_memory: get(sys::CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY),
            max_registers_per_block: get(sys::CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK),
            max_registers_per_sm: get(sys::CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
            max_shared_memory_per_block: get(sys::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
            max_shared_memory_per_block_opt_in: get(sys::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
            max_shared_memory_per_sm: get(sys::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
            threads_per_warp: get(sys::CU_DEVICE_ATTRIBUTE_WARP_SIZE),
            copy_engines: get(sys::CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT),
            max_warps_per_sm: threads.and_then(|(threads, per_warp)| threads.checked_div(per_warp)),
            max_blocks_per_sm: get(sys::CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
            max_threads_per_block: get(sys::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
            max_block_x: get(sys::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X),
            max_block_y: get(sys::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
            max_block_z: get(sys::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z),
            max_grid_x: get(sys::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X),
            max_grid_y: get(sys::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
            max_grid_z: get(sys::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z),
            compute_major: get(sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
            compute_minor: get(sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
            ..Default::default()
        })
    }
}
