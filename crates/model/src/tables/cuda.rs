//! CUDA calls, and the work that they put on the GPU.

use crate::TableDef;
use crate::schema::table;

pub(super) const TABLES: &[&TableDef] = &[
    api_call::TABLE,
    kernel::TABLE,
    memcpy::TABLE,
    memset::TABLE,
    synchronization::TABLE,
    event_record::TABLE,
    graph_run::TABLE,
    graph_node::TABLE,
    allocation::TABLE,
    cpu_page_fault::TABLE,
    gpu_page_fault::TABLE,
];

table! {
    /// A call of the CUDA runtime or driver.
    api_call {
        start: i64 => Rising,
        duration: i64 => Noisy,
        thread: ThreadId,
        /// Joins the call to its GPU work, within one process.
        correlation: Option<u32> => Rising,
        /// A runtime call's name ends in its version, as in `cudaMalloc_v3020`.
        name: StringId,
        /// 0 runtime, 1 driver.
        api: u32,
        return_value: i64,
        callchain: Option<i64>,
    }
}

table! {
    /// One execution of a kernel. Sizes are in bytes.
    kernel {
        start: i64 => Rising,
        duration: i64 => Noisy,
        process: ProcessId,
        device: u32,
        context: u32,
        /// Zero or null outside a green context.
        green_context: Option<u32>,
        stream: u32,
        correlation: Option<u32> => Rising,
        demangled_name: StringId,
        /// The function's name without its scope, template arguments or parameters.
        short_name: StringId,
        mangled_name: Option<StringId>,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        cluster_x: Option<u32>,
        cluster_y: Option<u32>,
        cluster_z: Option<u32>,
        registers_per_thread: u32,
        static_shared_memory: u32,
        dynamic_shared_memory: u32,
        /// The shared memory that each SM was configured with.
        shared_memory_executed: Option<u32>,
        /// 1 if the kernel opted in to more shared memory than the default limit.
        shared_memory_limit_config: Option<u32>,
        local_memory_per_thread: u32,
        local_memory_total: i64,
        /// 1 regular, 2 and 3 cooperative on one device and on several.
        launch_type: Option<u32>,
        /// 1 no preference, 2 shared memory, 3 L1, 4 equal.
        cache_config: Option<u32>,
        grid_id: i64 => Rising,
        graph: Option<u32>,
        graph_node: Option<i64>,
    }
}

table! {
    /// A copy, or a migration of unified memory.
    memcpy {
        start: i64 => Rising,
        duration: i64 => Noisy,
        process: ProcessId,
        device: u32,
        context: u32,
        green_context: Option<u32>,
        stream: u32,
        correlation: Option<u32> => Rising,
        bytes: i64,
        /// 1 host to device, 2 device to host, 8 device to device, 10 peer to peer, 11 to 13 unified memory.
        copy_kind: u32,
        /// 0 pageable, 1 pinned, 2 device, 3 array, 4 managed, 5 and 6 static, 7 unknown.
        source_kind: Option<u32>,
        destination_kind: Option<u32>,
        source_device: Option<u32>,
        source_context: Option<u32>,
        destination_device: Option<u32>,
        destination_context: Option<u32>,
        /// 1 prefetch by the user, 2 page fault, 3 speculative prefetch, 4 eviction, 5 access counters.
        migration_cause: Option<u32>,
        /// Where a migration began.
        address: Option<i64>,
        /// How many copies of a batch the row stands for.
        copy_count: Option<i64>,
        graph_node: Option<i64>,
    }
}

table! {
    /// A memset.
    memset {
        start: i64 => Rising,
        duration: i64 => Noisy,
        process: ProcessId,
        device: u32,
        context: u32,
        green_context: Option<u32>,
        stream: u32,
        correlation: Option<u32> => Rising,
        bytes: i64,
        value: u32,
        memory_kind: Option<u32>,
        graph_node: Option<i64>,
    }
}

table! {
    /// A wait for an event, a stream or a context.
    synchronization {
        start: i64 => Rising,
        duration: i64 => Noisy,
        process: ProcessId,
        device: u32,
        context: u32,
        green_context: Option<u32>,
        /// All bits are set if no stream is involved. The same holds for `event` and `event_sync`.
        stream: u32,
        correlation: Option<u32> => Rising,
        /// 1 host waits for an event, 2 stream waits for an event, 3 host waits for a stream, 4 for a context.
        sync_type: u32,
        event: u32,
        event_sync: Option<i64> => Rising,
    }
}

table! {
    /// A CUDA event recorded in a stream.
    event_record {
        /// When the GPU reached the event, if that was measured.
        timestamp: Option<i64> => Rising,
        process: ProcessId,
        device: u32,
        context: u32,
        green_context: Option<u32>,
        stream: u32,
        correlation: Option<u32> => Rising,
        event: u32,
        /// Joins this recording of the event to the waits for it.
        event_sync: Option<i64> => Rising,
    }
}

table! {
    /// One execution of a CUDA graph that was traced as a whole.
    graph_run {
        start: i64 => Rising,
        duration: i64 => Noisy,
        process: ProcessId,
        device: u32,
        context: u32,
        green_context: Option<u32>,
        stream: u32,
        correlation: Option<u32> => Rising,
        graph: u32,
        graph_exec: Option<u32>,
    }
}

table! {
    /// The creation of a graph node, by stream capture, by a call, or as a copy of another node.
    graph_node {
        start: i64 => Rising,
        thread: ThreadId,
        name: StringId,
        node: i64 => Rising,
        original_node: Option<i64> => Rising,
    }
}

table! {
    /// An allocation or a release of memory.
    allocation {
        start: i64 => Rising,
        process: ProcessId,
        device: u32,
        context: u32,
        stream: Option<u32>,
        correlation: Option<u32> => Rising,
        address: i64,
        /// The address of the calling code.
        pc: i64,
        bytes: i64,
        memory_kind: u32,
        /// 0 allocation, 1 release.
        operation: u32,
        /// The name of a static variable.
        name: Option<String>,
    }
}

table! {
    /// A page fault of the CPU on unified memory that was on a GPU.
    cpu_page_fault {
        start: i64 => Rising,
        process: ProcessId,
        address: i64 => Rising,
        pc: Option<i64>,
        /// The function that holds `pc`, or the address as text.
        instruction: StringId,
        module: StringId,
        /// 1 if no function was found for `pc`.
        unresolved: Option<u32>,
        source_file: Option<StringId>,
        source_line: Option<u32>,
    }
}

table! {
    /// A group of page faults on a GPU.
    gpu_page_fault {
        start: i64 => Rising,
        duration: i64 => Noisy,
        process: ProcessId,
        device: u32,
        address: i64 => Rising,
        faults: i64,
        /// 1 read, 2 write, 3 atomic, 4 prefetch.
        access_type: u32,
    }
}
