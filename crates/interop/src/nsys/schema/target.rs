//! The mapping of the processes and hardware that were recorded.

use gpuscope_model::tables::{context, cuda_device, gpu, process, stream, thread};
use gpuscope_model::{Col, ProcessId};

use crate::nsys::mapping::FillValue::{Constant, CopyOf, Null, NullText, PidOf};
use crate::nsys::mapping::{ColumnMap, ColumnMeaning, KeptRows, TableMap, extra, same};

pub(super) fn tables() -> Vec<TableMap> {
    vec![
        TableMap::new("PROCESSES", process::TABLE)
            .exists_if_empty()
            .kept_rows(KeptRows::LastFor(process::PROCESS.name))
            .with([
                same("globalPid", process::PROCESS),
                extra("pid", PidOf(process::PROCESS.name)),
                same("name", process::NAME),
            ]),
        TableMap::new("ThreadNames", thread::TABLE)
            .exists_if_empty()
            .kept_rows(KeptRows::LastFor(thread::THREAD.name))
            .with([
                same("nameId", thread::NAME),
                same("priority", thread::PRIORITY),
                same("globalTid", thread::THREAD),
            ]),
        gpus(),
        TableMap::new("TARGET_INFO_CUDA_DEVICE", cuda_device::TABLE).with([
            same("gpuId", cuda_device::DEVICE),
            same("cudaId", cuda_device::CUDA_ORDINAL),
            pid_of("pid", cuda_device::PROCESS),
        ]),
        contexts(),
        streams(),
    ]
}

/// `hwId` and `vmId`, the two bytes above the PID.
pub(super) fn machine_of(process: Col<ProcessId>) -> [ColumnMap; 2] {
    let byte = |name, shift| ColumnMap::new(name, ColumnMeaning::Bits { of: process.name, shift, width: 8 });
    [byte("hwId", 56), byte("vmId", 48)]
}

pub(super) fn pid_of(name: &'static str, process: Col<ProcessId>) -> ColumnMap {
    ColumnMap::new(name, ColumnMeaning::Bits { of: process.name, shift: 24, width: 24 })
}

fn gpus() -> TableMap {
    use gpu::*;
    TableMap::new("TARGET_INFO_GPU", TABLE).exists_if_empty().with([
        extra("vmId", Constant(ProcessId::LOCAL_MACHINE)),
        same("id", DEVICE).formerly("deviceId"),
        same("name", NAME),
        same("busLocation", BUS_LOCATION),
        same("isDiscrete", DISCRETE),
        same("l2CacheSize", L2_CACHE),
        same("totalMemory", TOTAL_MEMORY),
        same("memoryBandwidth", MEMORY_BANDWIDTH),
        same("clockRate", CLOCK_RATE),
        same("smCount", SM_COUNT),
        extra("pwGpuId", Null),
        same("uuid", UUID),
        extra("luid", Null),
        same("chipName", CHIP),
        extra("cuDevice", CopyOf(DEVICE.name)),
        extra("ctxswDevPath", NullText),
        extra("ctrlDevPath", NullText),
        extra("revision", Null),
        extra("nodeMask", Null),
        same("constantMemory", CONSTANT_MEMORY),
        extra("maxIPC", Null),
        same("maxRegistersPerBlock", MAX_REGISTERS_PER_BLOCK),
        same("maxShmemPerBlock", MAX_SHARED_MEMORY_PER_BLOCK),
        same("maxShmemPerBlockOptin", MAX_SHARED_MEMORY_PER_BLOCK_OPT_IN),
        same("maxShmemPerSm", MAX_SHARED_MEMORY_PER_SM),
        same("maxRegistersPerSm", MAX_REGISTERS_PER_SM),
        same("threadsPerWarp", THREADS_PER_WARP),
        same("asyncEngines", COPY_ENGINES),
        same("maxWarpsPerSm", MAX_WARPS_PER_SM),
        same("maxBlocksPerSm", MAX_BLOCKS_PER_SM),
        same("maxThreadsPerBlock", MAX_THREADS_PER_BLOCK),
        same("maxBlockDimX", MAX_BLOCK_X),
        same("maxBlockDimY", MAX_BLOCK_Y),
        same("maxBlockDimZ", MAX_BLOCK_Z),
        same("maxGridDimX", MAX_GRID_X),
        same("maxGridDimY", MAX_GRID_Y),
        same("maxGridDimZ", MAX_GRID_Z),
        same("computeMajor", COMPUTE_MAJOR),
        same("computeMinor", COMPUTE_MINOR),
        extra("smMajor", CopyOf(COMPUTE_MAJOR.name)),
        extra("smMinor", CopyOf(COMPUTE_MINOR.name)),
    ])
}

fn contexts() -> TableMap {
    use context::*;
    TableMap::new("TARGET_INFO_CUDA_CONTEXT_INFO", TABLE)
        .exists_if_empty()
        .formerly("TARGET_INFO_CUDA_NULL_STREAM", "streamId")
        .with([same("nullStreamId", NULL_STREAM).formerly("streamId")])
        .with(machine_of(PROCESS))
        .with([
            pid_of("processId", PROCESS),
            same("deviceId", DEVICE),
            same("contextId", CONTEXT),
            same("parentContextId", PARENT_CONTEXT),
            same("isGreenContext", GREEN),
            same("numMultiprocessors", SM_COUNT),
        ])
}

fn streams() -> TableMap {
    use stream::*;
    TableMap::new("TARGET_INFO_CUDA_STREAM", TABLE).with([same("streamId", STREAM)]).with(machine_of(PROCESS)).with([
        pid_of("processId", PROCESS),
        same("contextId", CONTEXT),
        same("priority", PRIORITY),
        same("flag", FLAG),
    ])
}
