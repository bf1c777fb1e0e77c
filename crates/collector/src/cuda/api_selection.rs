//! Which API calls are traced by default. Frameworks make a dozen cheap queries for each launch, and tracing those
//! costs more than all the rest.

/// The prefixes of the traced functions, after `cu` or `cuda`. Matching by name also covers future releases.
#[rustfmt::skip]
const TIMELINE_CALLS: &[&str] = &[
    // Launches
    "Launch", "StreamAddCallback",
    // Copies and memsets
    "Memcpy", "Memset", "MemPrefetch", "MemDiscard", "MemBatch", "StreamBatchMemOp", "StreamWrite",
    // Synchronization and events
    "StreamWait", "EventCreate", "EventDestroy", "EventRecord", "CtxRecordEvent", "CtxWaitEvent", "SignalExternal",
    "WaitExternal",
    // Allocation
    "Malloc", "Free", "HostAlloc", "HostRegister", "HostUnregister", "MemAlloc", "MemFree", "MemHostAlloc",
    "MemHostRegister", "MemHostUnregister", "MemCreate", "MemRelease", "MemMap", "MemUnmap", "MemSetAccess",
    "MemAddress", "MemAdvise", "MemPoolCreate", "MemPoolDestroy", "MemPoolTrim", "ArrayCreate", "Array3DCreate",
    "ArrayDestroy", "IpcOpen", "IpcClose",
    // Graphs
    "GraphLaunch", "GraphInstantiate", "GraphUpload", "GraphCreate", "GraphClone", "GraphDestroy", "GraphAdd",
    "GraphExecUpdate", "GraphExecDestroy", "StreamBeginCapture", "StreamEndCapture",
    // Loading code
    "ModuleLoad", "ModuleUnload", "LibraryLoad", "LibraryUnload", "FuncLoad", "Link",
    // Contexts and streams
    "CtxCreate", "CtxDestroy", "GreenCtx", "DeviceReset", "StreamCreate", "StreamDestroy", "ProfilerSt",
];

/// Whether a function is traced without `--cuda-trace-all-apis`.
pub fn is_traced_by_default(function: &str) -> bool {
    let name = function.trim_start_matches('_');
    let name = name.strip_prefix("cuda").or_else(|| name.strip_prefix("cu")).unwrap_or(name);
    !name.contains("Get")
        && (name.contains("Synchronize") || TIMELINE_CALLS.iter().any(|start| name.starts_with(start)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_traced_and_queries_are_not() {
        for traced in ["cudaLaunchKernelExC_v11060", "cuLaunchKernelEx_ptsz", "cuCtxSynchronize", "cuMemAlloc_v2"] {
            assert!(is_traced_by_default(traced), "{traced}");
        }
        for query in ["cudaGetDevice_v3020", "cuKernelGetName", "cudaEventQuery_v3020", "cuGreenCtxGetDevResource"] {
            assert!(!is_traced_by_default(query), "{query}");
        }
    }
}
