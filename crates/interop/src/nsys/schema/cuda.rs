//! The mapping of CUDA calls, and of the work that they put on the GPU.

use gpuscope_model::tables::{
    allocation, api_call, cpu_page_fault, event_record, gpu_page_fault, graph_node, graph_run, kernel, memcpy, memset,
    synchronization,
};

use crate::nsys::mapping::FillValue::{Constant, CopyOf, Null};
use crate::nsys::mapping::{ColumnMap, INTERVAL, TableMap, extra, same};

pub(super) fn tables() -> Vec<TableMap> {
    vec![
        api_calls(),
        kernels(),
        copies(),
        memsets(),
        synchronizations(),
        event_records(),
        graph_runs(),
        graph_nodes(),
        allocations(),
        cpu_page_faults(),
        gpu_page_faults(),
    ]
}

/// Where a piece of GPU work ran and what launched it. These columns have the same names in each of their tables.
const GPU_WORK_COLUMNS: [ColumnMap; 6] = [
    same("deviceId", kernel::DEVICE),
    same("contextId", kernel::CONTEXT),
    same("greenContextId", kernel::GREEN_CONTEXT),
    same("streamId", kernel::STREAM),
    same("correlationId", kernel::CORRELATION),
    same("globalPid", kernel::PROCESS),
];

fn api_calls() -> TableMap {
    use api_call::*;
    TableMap::new("CUPTI_ACTIVITY_KIND_RUNTIME", TABLE).with(INTERVAL).with([
        same("eventClass", API),
        same("globalTid", THREAD),
        same("correlationId", CORRELATION),
        same("nameId", NAME),
        same("returnValue", RETURN_VALUE),
        same("callchainId", CALLCHAIN),
    ])
}

fn kernels() -> TableMap {
    use kernel::*;
    TableMap::new("CUPTI_ACTIVITY_KIND_KERNEL", TABLE).with(INTERVAL).with(GPU_WORK_COLUMNS).with([
        same("demangledName", DEMANGLED_NAME),
        same("shortName", SHORT_NAME),
        same("mangledName", MANGLED_NAME),
        same("launchType", LAUNCH_TYPE),
        same("cacheConfig", CACHE_CONFIG),
        same("registersPerThread", REGISTERS_PER_THREAD),
        same("gridX", GRID_X),
        same("gridY", GRID_Y),
        same("gridZ", GRID_Z),
        same("blockX", BLOCK_X),
        same("blockY", BLOCK_Y),
        same("blockZ", BLOCK_Z),
        same("staticSharedMemory", STATIC_SHARED_MEMORY),
        same("dynamicSharedMemory", DYNAMIC_SHARED_MEMORY),
        same("localMemoryPerThread", LOCAL_MEMORY_PER_THREAD),
        same("localMemoryTotal", LOCAL_MEMORY_TOTAL),
        same("gridId", GRID_ID),
        same("sharedMemoryExecuted", SHARED_MEMORY_EXECUTED),
        same("graphNodeId", GRAPH_NODE),
        same("sharedMemoryLimitConfig", SHARED_MEMORY_LIMIT_CONFIG),
        same("graphId", GRAPH),
        same("clusterX", CLUSTER_X),
        same("clusterY", CLUSTER_Y),
        same("clusterZ", CLUSTER_Z),
    ])
}

fn copies() -> TableMap {
    use memcpy::*;
    TableMap::new("CUPTI_ACTIVITY_KIND_MEMCPY", TABLE).with(INTERVAL).with(GPU_WORK_COLUMNS).with([
        same("bytes", BYTES),
        same("copyKind", COPY_KIND),
        extra("deprecatedSrcId", Null),
        same("srcKind", SOURCE_KIND),
        same("dstKind", DESTINATION_KIND),
        same("srcDeviceId", SOURCE_DEVICE),
        same("srcContextId", SOURCE_CONTEXT),
        same("dstDeviceId", DESTINATION_DEVICE),
        same("dstContextId", DESTINATION_CONTEXT),
        same("migrationCause", MIGRATION_CAUSE),
        same("graphNodeId", GRAPH_NODE),
        same("virtualAddress", ADDRESS),
        same("copyCount", COPY_COUNT),
    ])
}

fn memsets() -> TableMap {
    use memset::*;
    TableMap::new("CUPTI_ACTIVITY_KIND_MEMSET", TABLE).with(INTERVAL).with(GPU_WORK_COLUMNS).with([
        same("value", VALUE),
        same("bytes", BYTES),
        same("graphNodeId", GRAPH_NODE),
        same("memKind", MEMORY_KIND),
    ])
}

fn synchronizations() -> TableMap {
    use synchronization::*;
    TableMap::new("CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", TABLE).with(INTERVAL).with(GPU_WORK_COLUMNS).with([
        extra("deprecatedSyncType", Null),
        same("syncType", SYNC_TYPE),
        same("eventId", EVENT),
        same("eventSyncId", EVENT_SYNC),
    ])
}

fn event_records() -> TableMap {
    use event_record::*;
    TableMap::new("CUPTI_ACTIVITY_KIND_CUDA_EVENT", TABLE)
        .with([same("timestamp", TIMESTAMP)])
        .with(GPU_WORK_COLUMNS)
        .with([same("eventId", EVENT), same("eventSyncId", EVENT_SYNC)])
}

fn graph_runs() -> TableMap {
    use graph_run::*;
    TableMap::new("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", TABLE)
        .with(INTERVAL)
        .with(GPU_WORK_COLUMNS)
        .with([same("graphId", GRAPH), same("graphExecId", GRAPH_EXEC)])
}

fn graph_nodes() -> TableMap {
    const GRAPH_NODE_CLASS: i64 = 77;
    TableMap::new("CUDA_GRAPH_NODE_EVENTS", graph_node::TABLE).formerly("CUDA_GRAPH_EVENTS", "graphNodeId").with([
        same("start", graph_node::START),
        extra("end", CopyOf(graph_node::START.name)),
        extra("eventClass", Constant(GRAPH_NODE_CLASS)),
        same("globalTid", graph_node::THREAD),
        same("nameId", graph_node::NAME),
        same("graphNodeId", graph_node::NODE),
        same("originalGraphNodeId", graph_node::ORIGINAL_NODE),
    ])
}

fn allocations() -> TableMap {
    use allocation::*;
    TableMap::new("CUDA_GPU_MEMORY_USAGE_EVENTS", TABLE).with([
        same("start", START),
        same("globalPid", PROCESS),
        same("deviceId", DEVICE),
        same("contextId", CONTEXT),
        same("address", ADDRESS),
        same("pc", PC),
        same("bytes", BYTES),
        same("memKind", MEMORY_KIND),
        same("memoryOperationType", OPERATION),
        same("name", NAME),
        same("correlationId", CORRELATION),
        same("streamId", STREAM),
    ])
}

fn cpu_page_faults() -> TableMap {
    use cpu_page_fault::*;
    TableMap::new("CUDA_UM_CPU_PAGE_FAULT_EVENTS", TABLE).with([
        same("start", START),
        same("globalPid", PROCESS),
        same("address", ADDRESS),
        same("originalFaultPc", PC),
        same("CpuInstruction", INSTRUCTION),
        same("module", MODULE),
        same("unresolvedFaultPc", UNRESOLVED),
        same("sourceFile", SOURCE_FILE),
        same("sourceLine", SOURCE_LINE),
    ])
}

fn gpu_page_faults() -> TableMap {
    use gpu_page_fault::*;
    TableMap::new("CUDA_UM_GPU_PAGE_FAULT_EVENTS", TABLE).with(INTERVAL).with([
        same("globalPid", PROCESS),
        same("deviceId", DEVICE),
        same("address", ADDRESS),
        same("numberOfPageFaults", FAULTS),
        same("faultAccessType", ACCESS_TYPE),
    ])
}
