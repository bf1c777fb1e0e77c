//! CUPTI's PC sampling, and its counts for each instruction.

use super::{c_constants, c_structs};

c_constants! {
    CUPTI_STALL_REASON_STRING_SIZE = 128,
    CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS = 1,
    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD = 1,
    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON = 2,
    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE = 4,
    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE = 5,
    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL = 6,
    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER = 8,
    CUPTI_SASS_METRICS_OUTPUT_GRANULARITY_GPU = 0,
}

c_structs! {
    PcParams = [
        CUpti_PCSamplingEnableParams, CUpti_PCSamplingDisableParams, CUpti_PCSamplingStartParams,
        CUpti_PCSamplingStopParams
    ] { size: usize, pPriv: usize, ctx: usize }

    StallCountParams = [CUpti_PCSamplingGetNumStallReasonsParams] {
        size: usize, pPriv: usize, ctx: usize, numStallReasons: usize,
    }

    StallNamesParams = [CUpti_PCSamplingGetStallReasonsParams] {
        size: usize, pPriv: usize, ctx: usize, numStallReasons: usize, stallReasonIndex: usize, stallReasons: usize,
    }

    /// The data is a union, whose members all begin at a word.
    PcAttribute = [CUpti_PCSamplingConfigurationInfo] {
        attributeType: u32, attributeStatus: u32, attributeData: [usize; 3],
    }

    PcAttributesParams = [CUpti_PCSamplingConfigurationInfoParams] {
        size: usize, pPriv: usize, ctx: usize, numAttributes: usize, pPCSamplingConfigurationInfo: usize,
    }

    PcDataParams = [CUpti_PCSamplingGetDataParams] { size: usize, pPriv: usize, ctx: usize, pcSamplingData: usize }

    PcData = [CUpti_PCSamplingData] {
        size: usize, collectNumPcs: usize, totalSamples: u64, droppedSamples: u64, totalNumPcs: usize,
        remainingNumPcs: usize, rangeId: u64, pPcData: usize, nonUsrKernelsTotalSamples: u64, hardwareBufferFull: u8,
    }

    /// As of CUDA 12.6, which counters need anyway. Early releases of CUDA 12 lack the last field.
    PcRecord = [CUpti_PCSamplingPCData] {
        size: usize, cubinCrc: u64, pcOffset: u64, functionIndex: u32, pad: u32, functionName: usize,
        stallReasonCount: usize, stallReason: usize, _correlationId: u32,
    }

    PcStall = [CUpti_PCSamplingStallReason] { pcSamplingStallReasonIndex: u32, samples: u32 }

    SassMetricParams = [CUpti_SassMetrics_GetProperties_Params] {
        structSize: usize, pPriv: usize, pChipName: usize, pMetricName: usize, metric: [u64; 3],
    }

    SassConfig = [CUpti_SassMetrics_Config] { metricId: u64, outputGranularity: u8 }

    SassConfigParams = [CUpti_SassMetricsSetConfig_Params] {
        structSize: usize, pPriv: usize, numOfMetricConfig: usize, pConfigs: usize, deviceIndex: u32,
    }

    SassUnsetParams = [CUpti_SassMetricsUnsetConfig_Params] { structSize: usize, pPriv: usize, deviceIndex: u32 }

    SassEnableParams = [CUpti_SassMetricsEnable_Params] {
        structSize: usize, pPriv: usize, ctx: usize, enableLazyPatching: u8,
    }

    SassDisableParams = [CUpti_SassMetricsDisable_Params] {
        structSize: usize, pPriv: usize, ctx: usize, numOfDroppedRecords: usize,
    }

    SassSizeParams = [CUpti_SassMetricsGetDataProperties_Params] {
        structSize: usize, pPriv: usize, ctx: usize, numOfPatchedInstructionRecords: usize, numOfInstances: usize,
    }

    SassFlushParams = [CUpti_SassMetricsFlushData_Params] {
        structSize: usize, pPriv: usize, ctx: usize, numOfPatchedInstructionRecords: usize, numOfInstances: usize,
        pMetricsData: usize,
    }

    SassRecord = [CUpti_SassMetrics_Data] {
        structSize: usize, pPriv: usize, cubinCrc: u32, functionIndex: u32, functionName: usize, pcOffset: u32,
        pInstanceValues: usize,
    }

    SassValue = [CUpti_SassMetrics_InstanceValue] { metricId: u64, value: u64 }
}
