//! The processes and hardware that were recorded.

use crate::TableDef;
use crate::schema::table;

pub(super) const TABLES: &[&TableDef] =
    &[process::TABLE, thread::TABLE, gpu::TABLE, cuda_device::TABLE, context::TABLE, stream::TABLE];

table! {
    /// A process of the program. Its last row counts, as `exec` changes its name.
    process {
        process: ProcessId,
        name: Option<String>,
    }
}

table! {
    /// A thread's name in the operating system. The last row of a thread counts.
    thread {
        thread: ThreadId,
        name: StringId,
        /// The scheduler's priority: 20 plus the nice value, for an ordinary thread.
        priority: Option<i64>,
    }
}

table! {
    /// A physical GPU. Sizes are in bytes.
    gpu {
        /// The number that the `device` column of other tables holds.
        device: u32,
        name: Option<String>,
        bus_location: Option<String>,
        uuid: Option<String>,
        chip: Option<String>,
        /// 1 unless the GPU shares the host's memory.
        discrete: Option<i64>,
        l2_cache: Option<i64>,
        total_memory: Option<i64>,
        /// The peak bandwidth, in bytes a second.
        memory_bandwidth: Option<i64>,
        /// The clock rate, in hertz.
        clock_rate: Option<i64>,
        sm_count: Option<i64>,
        constant_memory: Option<i64>,
        max_registers_per_block: Option<i64>,
        max_registers_per_sm: Option<i64>,
        max_shared_memory_per_block: Option<i64>,
        max_shared_memory_per_block_opt_in: Option<i64>,
        max_shared_memory_per_sm: Option<i64>,
        threads_per_warp: Option<i64>,
        copy_engines: Option<i64>,
        max_warps_per_sm: Option<i64>,
        max_blocks_per_sm: Option<i64>,
        max_threads_per_block: Option<i64>,
        max_block_x: Option<i64>,
        max_block_y: Option<i64>,
        max_block_z: Option<i64>,
        max_grid_x: Option<i64>,
        max_grid_y: Option<i64>,
        max_grid_z: Option<i64>,
        compute_major: Option<i64>,
        compute_minor: Option<i64>,
    }
}

table! {
    /// The GPU behind a process's CUDA device number, which `CUDA_VISIBLE_DEVICES` can change.
    cuda_device {
        process: ProcessId,
        cuda_ordinal: u32,
        device: Option<u32>,
    }
}

table! {
    /// A CUDA context or green context.
    context {
        process: ProcessId,
        device: u32,
        context: u32,
        null_stream: u32,
        parent_context: Option<u32>,
        /// 1 for a green context.
        green: Option<u32>,
        /// The SMs that a green context may use.
        sm_count: Option<u32>,
    }
}

table! {
    /// A CUDA stream.
    stream {
        process: ProcessId,
        context: u32,
        stream: u32,
        /// The bits of a signed number; lower runs first.
        priority: u32,
        /// 1 default, 2 non-blocking, 3 the null stream.
        flag: u32,
    }
}
