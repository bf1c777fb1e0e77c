//! The C declarations of NVTX's interface for tools.

use super::{c_constants, c_structs};

c_constants! {
    NVTX_ETID_CALLBACKS = 1,
    NVTX_CB_MODULE_CORE = 1,
    NVTX_CB_MODULE_CORE2 = 5,
    NVTX_CB_MODULE_SYNC = 6,

    NVTX_CBID_CORE_MarkEx = 1,
    NVTX_CBID_CORE_MarkA = 2,
    NVTX_CBID_CORE_MarkW = 3,
    NVTX_CBID_CORE_RangeStartEx = 4,
    NVTX_CBID_CORE_RangeStartA = 5,
    NVTX_CBID_CORE_RangeStartW = 6,
    NVTX_CBID_CORE_RangeEnd = 7,
    NVTX_CBID_CORE_RangePushEx = 8,
    NVTX_CBID_CORE_RangePushA = 9,
    NVTX_CBID_CORE_RangePushW = 10,
    NVTX_CBID_CORE_RangePop = 11,
    NVTX_CBID_CORE_NameCategoryA = 12,
    NVTX_CBID_CORE_NameCategoryW = 13,
    NVTX_CBID_CORE_NameOsThreadA = 14,
    NVTX_CBID_CORE_NameOsThreadW = 15,

    NVTX_CBID_CORE2_DomainMarkEx = 1,
    NVTX_CBID_CORE2_DomainRangeStartEx = 2,
    NVTX_CBID_CORE2_DomainRangeEnd = 3,
    NVTX_CBID_CORE2_DomainRangePushEx = 4,
    NVTX_CBID_CORE2_DomainRangePop = 5,
    NVTX_CBID_CORE2_DomainNameCategoryA = 8,
    NVTX_CBID_CORE2_DomainNameCategoryW = 9,
    NVTX_CBID_CORE2_DomainRegisterStringA = 10,
    NVTX_CBID_CORE2_DomainRegisterStringW = 11,
    NVTX_CBID_CORE2_DomainCreateA = 12,
    NVTX_CBID_CORE2_DomainCreateW = 13,
    NVTX_CBID_CORE2_DomainDestroy = 14,

    NVTX_CBID_SYNC_DomainSyncUserCreate = 1,
    NVTX_CBID_SYNC_DomainSyncUserDestroy = 2,
    NVTX_CBID_SYNC_DomainSyncUserAcquireStart = 3,
    NVTX_CBID_SYNC_DomainSyncUserAcquireFailed = 4,
    NVTX_CBID_SYNC_DomainSyncUserAcquireSuccess = 5,
    NVTX_CBID_SYNC_DomainSyncUserReleasing = 6,

    NVTX_COLOR_ARGB = 1,
    NVTX_MESSAGE_TYPE_ASCII = 1,
    NVTX_MESSAGE_TYPE_UNICODE = 2,
    NVTX_MESSAGE_TYPE_REGISTERED = 3,
    NVTX_PAYLOAD_TYPE_UNSIGNED_INT64 = 1,
    NVTX_PAYLOAD_TYPE_INT64 = 2,
    NVTX_PAYLOAD_TYPE_DOUBLE = 3,
    NVTX_PAYLOAD_TYPE_UNSIGNED_INT32 = 4,
    NVTX_PAYLOAD_TYPE_INT32 = 5,
    NVTX_PAYLOAD_TYPE_FLOAT = 6,

    NVTX_EXT_PAYLOAD_MODULEID = 2,
    NVTX_PAYLOAD_TYPE_EXT = 0xDFBD_0009,
    NVTX_SEMANTIC_ID_TIME_V1 = 2,

    NVTX_PAYLOAD_ENTRY_FLAG_POINTER = 1 << 1,
    NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_BASE = 1 << 2,
    NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_HERE = 1 << 3,
    NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE = 1 << 4,
    NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED = 2 << 4,
    NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX = 3 << 4,
    NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_PAYLOAD_INDEX = 4 << 4,
    NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY = 1 << 8,
    NVTX_PAYLOAD_ENTRY_FLAG_HIDE = 1 << 9,
    NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE = 1 << 10,
    NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP = 2 << 10,
    NVTX_PAYLOAD_ENTRY_FLAG_RANGE_END = 2 << 12,
    NVTX_PAYLOAD_ENTRY_FLAG_MARK = 3 << 12,

    NVTX_PAYLOAD_ENTRY_TYPE_RANGE_ID = 67,
    NVTX_PAYLOAD_ENTRY_TYPE_CATEGORY = 68,
    NVTX_PAYLOAD_ENTRY_TYPE_COLOR_ARGB = 69,
    NVTX_PAYLOAD_ENTRY_TYPE_SCOPE_ID = 70,
    NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT32 = 73,
    NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT64 = 74,

    NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC = 2,
    NVTX_PAYLOAD_SCHEMA_TYPE_UNION = 3,
    NVTX_PAYLOAD_SCHEMA_FLAG_COUNTER_GROUP = 1 << 3,
    NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_PUSHPOP = 2 << 3,
    NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_PUSH = 5 << 3,
    NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_POP = 6 << 3,
    NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_START = 7 << 3,
    NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_END = 8 << 3,
    NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_FLAGS = 1 << 3,
    NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES = 1 << 5,
    NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE = 1 << 6,
    NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ALIGNMENT = 1 << 7,
    NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID = 1 << 8,

    NVTX_PAYLOAD_ENUM_ATTR_FIELD_SCHEMA_ID = 1 << 5,

    NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED = 1,

    NVTX_TIMESTAMP_TYPE_CPU_TSC = 10,
    NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_REALTIME = 12,
    NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_REALTIME_COARSE = 13,
    NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC = 14,
    NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC_RAW = 15,
    NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC_COARSE = 16,
    NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_BOOTTIME = 17,
    NVTX_TIMESTAMP_TYPE_C_TIMESPEC_GET = 42,
    NVTX_TIMESTAMP_TYPE_CPP_STEADY_CLOCK = 50,
    NVTX_TIMESTAMP_TYPE_CPP_SYSTEM_CLOCK = 52,

    NVTX3EXT_CBID_nvtxPayloadSchemaRegister = 0,
    NVTX3EXT_CBID_nvtxPayloadEnumRegister = 1,
    NVTX3EXT_CBID_nvtxMarkPayload = 2,
    NVTX3EXT_CBID_nvtxRangePushPayload = 3,
    NVTX3EXT_CBID_nvtxRangePopPayload = 4,
    NVTX3EXT_CBID_nvtxRangeStartPayload = 5,
    NVTX3EXT_CBID_nvtxRangeEndPayload = 6,
    NVTX3EXT_CBID_nvtxDomainIsEnabled = 7,
    NVTX3EXT_CBID_nvtxScopeRegister = 12,
    NVTX3EXT_CBID_nvtxTimestampGet = 8,
    NVTX3EXT_CBID_nvtxTimeDomainRegister = 9,
    NVTX3EXT_CBID_nvtxTimerSource = 10,
    NVTX3EXT_CBID_nvtxTimerSourceWithData = 11,
    NVTX3EXT_CBID_nvtxTimeSyncPoint = 13,
    NVTX3EXT_CBID_nvtxTimeSyncPointTable = 14,
    NVTX3EXT_CBID_nvtxTimestampConversionFactor = 15,
    NVTX3EXT_CBID_nvtxEventSubmit = 16,
    NVTX3EXT_CBID_nvtxEventBatchSubmit = 17,
}

c_structs! {
    NvtxAttributes = [nvtxEventAttributes_t] {
        version: u16, size: u16, category: u32, colorType: u32, color: u32, payloadType: u32, reserved0: u32,
        payload: u64, messageType: u32, message: usize,
    }

    NvtxCallbacks = [NvtxExportTableCallbacks] { struct_size: usize, GetModuleFunctionTable: usize }

    NvtxModule = [nvtxExtModuleInfo_t] {
        nvtxVer: u16, structSize: u16, moduleId: u16, compatId: u16, segmentsCount: usize, segments: usize,
    }

    NvtxSegment = [nvtxExtModuleSegment_t] { segmentId: usize, slotCount: usize, functionSlots: usize }

    NvtxSchema = [nvtxPayloadSchemaAttr_t] {
        fieldMask: u64, name: usize, r#type: u64, flags: u64, entries: usize, numEntries: usize,
        payloadStaticSize: usize, packAlign: usize, schemaId: u64,
    }

    NvtxSchemaEntry = [nvtxPayloadSchemaEntry_t] {
        flags: u64, r#type: u64, name: usize, description: usize, arrayOrUnionDetail: u64, offset: u64,
        semantics: usize, reserved: usize,
    }

    NvtxPayload = [nvtxPayloadData_t] { schemaId: u64, size: usize, payload: usize }

    NvtxEnum = [nvtxPayloadEnumAttr_t] {
        fieldMask: u64, name: usize, entries: usize, numEntries: usize, sizeOfEnum: usize, schemaId: u64,
    }

    NvtxEnumEntry = [nvtxPayloadEnum_t] { name: usize, value: u64, isFlag: i8 }

    NvtxSemantics = [nvtxSemanticsHeader_t] { structSize: u32, semanticId: u16, version: u16, next: usize }

    NvtxTimeSemantics = [nvtxSemanticsTime_t] { header: NvtxSemantics, timeDomainId: u64 }

    NvtxScope = [nvtxScopeAttr_t] { structSize: usize, path: usize, parentScope: u64, scopeId: u64 }

    NvtxTimeDomain = [nvtxTimeDomainAttr_t] {
        scopeId: u64, timestampTypeId: u64, timeDomainId: u64, timerFlags: u64, timerResolution: i64,
    }

    NvtxSyncPoint = [nvtxSyncPoint_t] { src: i64, dst: i64 }

    NvtxEventBatch = [nvtxEventBatch_t] {
        eventSchemaId: u64, size: usize, events: usize, scope: u64, flags: u64, flexData: usize, flexDataSize: usize,
        flexDataOffset: usize,
    }

    NvtxSyncAttributes = [nvtxSyncUserAttributes_t] { version: u16, size: u16, messageType: u32, message: usize }
}
