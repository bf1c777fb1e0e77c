//! The meaning of the small integers in the tables. The numbers are those of nsys's exports.

/// The values of `api_call.api`.
pub mod api {
    pub const RUNTIME: u32 = 0;
    pub const DRIVER: u32 = 1;
}

/// The values of `memcpy.copy_kind`. Up to `PEER_TO_PEER` these are also CUPTI's numbers.
pub mod copy_kind {
    pub const UNKNOWN: u32 = 0;
    pub const HOST_TO_DEVICE: u32 = 1;
    pub const DEVICE_TO_HOST: u32 = 2;
    pub const DEVICE_TO_DEVICE: u32 = 8;
    pub const PEER_TO_PEER: u32 = 10;
    pub const UNIFIED_HOST_TO_DEVICE: u32 = 11;
    pub const UNIFIED_DEVICE_TO_HOST: u32 = 12;
    pub const UNIFIED_DEVICE_TO_DEVICE: u32 = 13;

    const LABELS: [&str; 14] = [
        "Unknown",
        "Host-to-Device",
        "Device-to-Host",
        "Host-to-Array",
        "Array-to-Host",
        "Array-to-Array",
        "Array-to-Device",
        "Device-to-Array",
        "Device-to-Device",
        "Host-to-Host",
        "Peer-to-Peer",
        "Unified Host-to-Device",
        "Unified Device-to-Host",
        "Unified Device-to-Device",
    ];

    pub fn label(code: u32) -> Option<&'static str> {
        LABELS.get(code as usize).copied()
    }

    /// The name of a copy in reports and timelines, such as `[CUDA memcpy Host-to-Device]`.
    pub fn operation_name(code: u32) -> String {
        format!("[CUDA memcpy {}]", label(code).unwrap_or("Unknown"))
    }
}

/// The values of `operator.pass`.
pub mod pass {
    pub const FORWARD: u32 = 1;
    pub const BACKWARD: u32 = 2;
    pub const OPTIMIZER: u32 = 3;
}

/// The values of `memory_event.action`.
pub mod memory_action {
    pub const ALLOCATE: u32 = 0;
    pub const RELEASE: u32 = 1;
    pub const FAIL: u32 = 2;
    pub const IDENTIFY: u32 = 3;
}

/// The values of `memory_event.kind`.
pub mod memory_event_kind {
    pub const BLOCK: u32 = 0;
    pub const POOL_BLOCK: u32 = 1;
    pub const SEGMENT: u32 = 2;
    pub const EXPANDABLE_SEGMENT: u32 = 3;
    pub const GRAPH_SEGMENT: u32 = 4;
    pub const POOL: u32 = 5;
    pub const DIRECT: u32 = 6;
    pub const PROFILER: u32 = 7;
    pub const CONTEXT: u32 = 8;
    pub const CODE: u32 = 9;
    pub const GRAPH: u32 = 10;
}

/// The values of `memory_event.role`.
pub mod memory_role {
    pub const PARAMETER: u32 = 1;
    pub const BUFFER: u32 = 2;
    pub const GRADIENT: u32 = 3;
    pub const OPTIMIZER_STATE: u32 = 4;
    pub const BLAS_WORKSPACE: u32 = 5;
}

/// The name of a memset in reports and timelines.
pub const MEMSET_NAME: &str = "[CUDA memset]";

/// The kind of memory at an end of a copy, under a memset, or in an allocation.
pub mod memory_kind {
    pub const PAGEABLE: u32 = 0;
    pub const PINNED: u32 = 1;
    pub const DEVICE: u32 = 2;
    pub const MANAGED: u32 = 4;
    pub const UNKNOWN: u32 = 7;

    const LABELS: [&str; 8] =
        ["Pageable", "Pinned", "Device", "Array", "Managed", "Device Static", "Managed Static", "Unknown"];

    pub fn label(code: u32) -> Option<&'static str> {
        LABELS.get(code as usize).copied()
    }
}

/// The values of `allocation.operation`.
pub mod memory_operation {
    pub const ALLOCATE: u32 = 0;
    pub const RELEASE: u32 = 1;
}

/// The values of `nvtx.event_type`.
pub mod nvtx_event {
    pub const CATEGORY_NAME: u32 = 33;
    pub const MARK: u32 = 34;
    pub const THREAD_NAME: u32 = 39;
    pub const PUSH_POP_RANGE: u32 = 59;
    pub const START_END_RANGE: u32 = 60;
    /// A push/pop range that was merged in from a text file.
    pub const TEXT_FILE_PUSH_POP_RANGE: u32 = 70;
    pub const TEXT_FILE_START_END_RANGE: u32 = 71;
    pub const DOMAIN_CREATE: u32 = 75;
    pub const DOMAIN_DESTROY: u32 = 76;
}

/// The values of `nvtx.category` that importers give. A program's own categories have 32 bits, so none is among them.
pub mod nvtx_category {
    /// The range is also a row of `operator`, such as a `cpu_op` of PyTorch. It is no annotation, as a `user_annotation` is.
    pub const OPERATOR: i64 = 1 << 32;
    /// The range is one of a framework's own, such as a `TraceMe` of XLA's runtime. It is no annotation either.
    pub const FRAMEWORK: i64 = OPERATOR + 1;
}

/// The trace property that is `first` if Python frames give the first line of their function, not the running one.
pub const PYTHON_LINES_PROPERTY: &str = "python_lines";

/// The property of a process that holds its rank in its job.
pub const RANK_PROPERTY: &str = "rank";

/// The property that names the machine of a recording, or of one process in the merged trace of a job.
pub const HOST_PROPERTY: &str = "host";

/// The property of a process whose events another tool copied into this trace, so that its clock may differ from the others'.
pub const MERGED_PROPERTY: &str = "merged";

/// The property that holds time zero on the clock of an imported trace, in nanoseconds, if that is no calendar time.
pub const TIME_ZERO_PROPERTY: &str = "time_zero";

/// What the `text` of a `notice` begins with if an importer wrote it, to say what it repaired or left out.
pub const IMPORT_NOTICE_PREFIX: &str = "On import: ";

/// The values of `notice.severity`.
pub mod severity {
    pub const INFO: u32 = 1;
    pub const WARNING: u32 = 2;
    pub const ERROR: u32 = 3;
}

/// The values of `event_class`, in the tables that have that column.
pub mod event_class {
    pub const OPENGL_CALL: u32 = 2;
    pub const OS_CALL: u32 = 27;
    pub const VULKAN_CALL: u32 = 53;
    pub const KHR_CPU_RANGE: u32 = 62;
    pub const KHR_GPU_RANGE: u32 = 63;
    pub const VULKAN_LABEL_CALL: u32 = 66;
    pub const SYSTEM_CALL: u32 = 107;
}

/// The values of `openmp_event.construct`.
pub mod openmp_construct {
    pub const TASK_CREATE: u32 = 15;
    pub const TASK_SCHEDULE: u32 = 16;
    pub const CANCEL: u32 = 17;
    pub const MUTEX_RELEASED: u32 = 20;
    pub const LOCK_INIT: u32 = 21;
    pub const LOCK_DESTROY: u32 = 22;
    pub const DISPATCH: u32 = 25;
    pub const FLUSH: u32 = 26;
    pub const THREAD: u32 = 27;
    pub const PARALLEL: u32 = 28;
    pub const SYNC_REGION_WAIT: u32 = 29;
    pub const SYNC_REGION: u32 = 30;
    pub const TASK: u32 = 31;
    pub const MASTER: u32 = 32;
    pub const REDUCTION: u32 = 33;
    pub const MUTEX_WAIT: u32 = 34;
    pub const CRITICAL_SECTION: u32 = 35;
    pub const WORKSHARE: u32 = 36;
}

// The codes below tell apart rows that nsys keeps in separate tables, so their numbers are gpuscope's own.

/// The values of `mpi_call.family`.
pub mod mpi_family {
    pub const POINT_TO_POINT: u32 = 0;
    pub const COLLECTIVE: u32 = 1;
    pub const START_WAIT: u32 = 2;
    pub const OTHER: u32 = 3;
}

/// The values of `openacc_event.family`.
pub mod openacc_family {
    pub const DATA: u32 = 0;
    pub const LAUNCH: u32 = 1;
    pub const OTHER: u32 = 2;
}

/// The values of `marker_call.api` and `graphics_work.api`.
pub mod graphics_api {
    pub const OPENGL: u32 = 0;
    pub const VULKAN: u32 = 1;
    pub const DX11: u32 = 2;
    pub const DX12: u32 = 3;
}

/// The values of `video_call.library`.
pub mod video_library {
    pub const ENCODER: u32 = 0;
    pub const DECODER: u32 = 1;
    pub const JPEG: u32 = 2;
}

/// The values of `queue`, in the tables of WDDM packets.
pub mod wddm_queue {
    pub const SOFTWARE: u32 = 0;
    pub const DMA: u32 = 1;
}

/// The values of `network_metric.equipment`.
pub mod network_equipment {
    pub const ADAPTER: u32 = 0;
    pub const SWITCH: u32 = 1;
}

/// The values of `job_time.kind`.
pub mod job_time_kind {
    pub const KERNEL: u32 = 0;
    pub const CALL: u32 = 1;
    pub const RANGE: u32 = 2;
}
