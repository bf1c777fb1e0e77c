//! The C declarations of CUPTI's activity and callback APIs.

use super::{c_constants, c_structs};

c_constants! {
    CUPTI_SUCCESS = 0,
    CUPTI_ERROR_INVALID_PARAMETER = 1,
    CUPTI_ERROR_NOT_COMPATIBLE = 14,
    CUPTI_ERROR_NOT_INITIALIZED = 15,
    CUPTI_ERROR_INVALID_KIND = 21,
    CUPTI_ERROR_HARDWARE_BUSY = 26,
    CUPTI_ERROR_NOT_SUPPORTED = 27,
    CUPTI_ERROR_UNKNOWN = 999,
    CUPTI_ERROR_INSUFFICIENT_PRIVILEGES = 35,
    CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = 39,
    CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES = 40,

    CUPTI_ACTIVITY_KIND_MEMCPY = 1,
    CUPTI_ACTIVITY_KIND_MEMSET = 2,
    CUPTI_ACTIVITY_KIND_KERNEL = 3,
    CUPTI_ACTIVITY_KIND_DRIVER = 4,
    CUPTI_ACTIVITY_KIND_RUNTIME = 5,
    CUPTI_ACTIVITY_KIND_CONTEXT = 9,
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL = 10,
    CUPTI_ACTIVITY_KIND_OVERHEAD = 17,
    CUPTI_ACTIVITY_KIND_MEMCPY2 = 22,
    CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER = 25,
    CUPTI_ACTIVITY_KIND_CUDA_EVENT = 36,
    CUPTI_ACTIVITY_KIND_STREAM = 37,
    CUPTI_ACTIVITY_KIND_SYNCHRONIZATION = 38,
    CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION = 39,
    CUPTI_ACTIVITY_KIND_MEMORY2 = 49,
    CUPTI_ACTIVITY_KIND_GRAPH_TRACE = 51,

    CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER = 5,
    CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER = 9,
    CUPTI_ACTIVITY_ATTR_USER_DEFINED_RECORDS = 11,
    CUPTI_ACTIVITY_ATTR_TIMESTAMP_CALLBACK = 22,
    CUPTI_ACTIVITY_FLAG_FLUSH_FORCED = 1,
    CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM = 1,
    CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE = 1,
    CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT = 2,
    CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE = 3,
    CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE = 4,
    CUPTI_ACTIVITY_MEMORY_KIND_UNKNOWN = 0,
    CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE = 2,

    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES = 2,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD = 1,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH = 2,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT = 3,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT = 4,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD = 8,

    CUPTI_API_ENTER = 0,
    CUPTI_CB_DOMAIN_DRIVER_API = 1,
    CUPTI_CB_DOMAIN_RUNTIME_API = 2,
    CUPTI_CB_DOMAIN_RESOURCE = 3,
    CUPTI_CB_DOMAIN_STATE = 6,
    CUPTI_CBID_RESOURCE_CONTEXT_CREATED = 1,
    CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING = 2,
    CUPTI_CBID_RESOURCE_CU_INIT_FINISHED = 5,
    CUPTI_CBID_RESOURCE_MODULE_LOADED = 6,
    CUPTI_CBID_RESOURCE_MODULE_PROFILED = 8,
    CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED = 13,
    CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED = 20,
    CUPTI_CBID_STATE_FATAL_ERROR = 1,
    CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion = 2,
    CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize = 17,
    CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize_v2 = 800,
    CUPTI_DRIVER_TRACE_CBID_cuEventSynchronize = 121,
    CUPTI_DRIVER_TRACE_CBID_cuEventDestroy_v2 = 325,
    CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize = 126,
    CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize_ptsz = 440,
    CUPTI_DRIVER_TRACE_CBID_cuStreamWaitEvent = 295,
    CUPTI_DRIVER_TRACE_CBID_cuStreamWaitEvent_ptsz = 436,
    CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch = 514,
    CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch_ptsz = 515,
    CUPTI_DRIVER_TRACE_CBID_cuProfilerStart = 308,
    CUPTI_DRIVER_TRACE_CBID_cuProfilerStop = 309,
    CUPTI_RUNTIME_TRACE_CBID_cudaD3D9Begin_v3020 = 117,
}

c_structs! {
    ApiRecord = [CUpti_ActivityAPI] {
        kind: u32, cbid: u32, start: u64, end: u64, processId: u32, threadId: u32, correlationId: u32, returnValue: u32,
    }

    KernelRecord = [
        CUpti_ActivityKernel9, CUpti_ActivityKernel10, CUpti_ActivityKernel11, CUpti_ActivityKernel12,
        CUpti_ActivityKernel13
    ] {
        kind: u32, cacheConfig: u8, _shared_memory_config: u8, registersPerThread: u16, _global_cache: [u32; 2],
        start: u64, end: u64, completed: u64, deviceId: u32, contextId: u32, streamId: u32,
        gridX: u32, gridY: u32, gridZ: u32, blockX: u32, blockY: u32, blockZ: u32,
        staticSharedMemory: u32, dynamicSharedMemory: u32, localMemoryPerThread: u32, _local_memory_total: u32,
        correlationId: u32, gridId: i64, name: usize, _reserved: u64, queued: u64, submitted: u64,
        launchType: u8, _carveout: [u8; 3],
        sharedMemoryExecuted: u32, graphNodeId: u64, shmemLimitConfig: u32, graphId: u32, _policy_and_channel: [u64; 2],
        clusterX: u32, clusterY: u32, clusterZ: u32, clusterSchedulingPolicy: u32, localMemoryTotal_v2: u64,
    }

    MemcpyRecord = [CUpti_ActivityMemcpy5, CUpti_ActivityMemcpy6, CUpti_ActivityMemcpy7] {
        kind: u32, copyKind: u8, srcKind: u8, dstKind: u8, _flags: u8, bytes: u64, start: u64, end: u64,
        deviceId: u32, contextId: u32, streamId: u32, correlationId: u32, runtimeCorrelationId: u32, _reserved: [u32; 3],
        graphNodeId: u64, _graph_and_channel: [u32; 4], copyCount: u64,
    }

    PeerMemcpyRecord = [CUpti_ActivityMemcpyPtoP4, CUpti_ActivityMemcpyPtoP5] {
        kind: u32, copyKind: u8, srcKind: u8, dstKind: u8, _flags: u8, bytes: u64, start: u64, end: u64,
        deviceId: u32, contextId: u32, streamId: u32, srcDeviceId: u32, srcContextId: u32, dstDeviceId: u32,
        dstContextId: u32, correlationId: u32, _reserved: u64, graphNodeId: u64,
    }

    MemsetRecord = [CUpti_ActivityMemset4, CUpti_ActivityMemset5] {
        kind: u32, value: u32, bytes: u64, start: u64, end: u64, deviceId: u32, contextId: u32, streamId: u32,
        correlationId: u32, _flags: u16, memoryKind: u16, _reserved: [u32; 3], graphNodeId: u64,
    }

    MemoryRecord = [CUpti_ActivityMemory3, CUpti_ActivityMemory4] {
        kind: u32, memoryOperationType: u32, memoryKind: u32, correlationId: u32, address: u64, bytes: u64,
        timestamp: u64, PC: u64, _process: u32, deviceId: u32, contextId: u32, streamId: u32, name: usize, isAsync: u32,
    }

    SynchronizationRecord = [CUpti_ActivitySynchronization, CUpti_ActivitySynchronization2] {
        kind: u32, r#type: u32, start: u64, end: u64, correlationId: u32, contextId: u32, streamId: u32,
        cudaEventId: u32, cudaEventSyncId: u64,
    }

    EventRecord = [CUpti_ActivityCudaEvent, CUpti_ActivityCudaEvent2, CUpti_ActivityCudaEvent3] {
        kind: u32, correlationId: u32, contextId: u32, streamId: u32, eventId: u32, _reserved: [u32; 5],
        deviceTimestamp: u64, cudaEventSyncId: u64,
    }

    GraphRecord = [CUpti_ActivityGraphTrace, CUpti_ActivityGraphTrace2] {
        kind: u32, correlationId: u32, start: u64, end: u64, deviceId: u32, graphId: u32, contextId: u32, streamId: u32,
    }

    ContextRecord = [CUpti_ActivityContext, CUpti_ActivityContext2, CUpti_ActivityContext3, CUpti_ActivityContext4] {
        kind: u32, contextId: u32, deviceId: u32, _api: u16, nullStreamId: u16, parentContextId: u32,
        isGreenContext: u8, _padding: u8, numMultiprocessors: u16,
    }

    OverheadRecord = [CUpti_ActivityOverhead, CUpti_ActivityOverhead2, CUpti_ActivityOverhead3] {
        kind: u32, _cause_and_object: [u32; 5], start: u64, end: u64,
    }

    ExternalCorrelationRecord = [CUpti_ActivityExternalCorrelation] { kind: u32, _id: [u32; 3], correlationId: u32 }

    StreamRecord = [CUpti_ActivityStream] { kind: u32, contextId: u32, streamId: u32, priority: u32, flag: u32 }

    UnifiedMemoryRecord = [CUpti_ActivityUnifiedMemoryCounter2, CUpti_ActivityUnifiedMemoryCounter3] {
        kind: u32, counterKind: u32, value: u64, start: u64, end: u64, address: u64, srcId: u32, dstId: u32,
        _stream_and_process: [u32; 2], flags: u32,
    }

    UnifiedMemoryConfig = [CUpti_ActivityUnifiedMemoryCounterConfig] { scope: u32, kind: u32, deviceId: u32, enable: u32 }

    BufferRequestInfo = [CUpti_BufferCallbackRequestInfo] { structSize: usize }

    BufferCompleteInfo = [CUpti_BufferCallbackCompleteInfo] {
        structSize: usize, threadId: u64, ppRecordLayouts: usize, numRecordLayouts: usize,
    }

    ActivityConfig = [CUpti_ActivityConfig] { structSize: usize, _field_selection: [usize; 3], pKindOptions: usize }

    ApiOptions = [CUpti_ActivityApiOptions] { structSize: usize, pCbidOptions: usize }

    FunctionList = [CUpti_ActivityApiCbidOptions] { structSize: usize, pCbids: usize, numCbids: usize, enable: u8 }

    CallbackData = [CUpti_CallbackData] {
        callbackSite: u32, functionName: usize, functionParams: usize, functionReturnValue: usize, symbolName: usize,
        context: usize, contextUid: u32, _correlation_data: usize, correlationId: u32,
    }

    ResourceData = [CUpti_ResourceData] { context: usize, resourceHandle: usize, resourceDescriptor: usize }

    ModuleData = [CUpti_ModuleResourceData] { moduleId: u32, cubinSize: usize, pCubin: usize }

    GraphData = [CUpti_GraphData] { graph: usize, originalGraph: usize, node: usize, originalNode: usize }

    StateData = [CUpti_StateData] { result: u32, message: usize }

    SubscriberParams = [CUpti_SubscriberParams] {
        structSize: usize, subscriberName: usize, oldSubscriberName: usize, oldSubscriberSize: usize,
    }
}
