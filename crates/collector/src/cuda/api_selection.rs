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
    "WaitExternal", "ExecutionCtxRecordEvent", "ExecutionCtxWaitEvent",
    // Allocation
    "Malloc", "Free", "HostAlloc", "HostRegister", "HostUnregister", "MemAlloc", "MemFree", "MemHostAlloc",
    "MemHostRegister", "MemHostUnregister", "MemCreate", "MemRelease", "MemMap", "MemUnmap", "MemSetAccess",
    "MemAddress", "MemAdvise", "MemPoolCreate", "MemPoolDestroy", "MemPoolTrim", "ArrayCreate", "Array3DCreate",
    "ArrayDestroy", "IpcOpen", "IpcClose",
    // Graphs
    "GraphLaunch", "GraphInstantiate", "GraphUpload", "GraphCreate", "GraphClone", "GraphDestroy", "GraphAdd",
    "GraphExecUpdate", "GraphExecDestroy", "StreamBeginCapture", "StreamEndCapture", "StreamBeginRecapture",
    // Loading code
    "ModuleLoad", "ModuleUnload", "LibraryLoad", "LibraryUnload", "FuncLoad", "Link",
    // Contexts and streams
    "CtxCreate", "CtxDestroy", "GreenCtx", "DeviceReset", "StreamCreate", "StreamDestroy", "ProfilerSt",
    "ExecutionCtxDestroy", "ExecutionCtxStreamCreate",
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
    use gpuscope_cuda::{Operations, Wait, sys};
    use gpuscope_model::CallKind;

    use super::*;

    /// What the parts of gpuscope must make of a function, judging by the words in its name.
    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Family {
        Launch,
        Copy,
        Capture,
        /// The host waits.
        Synchronize,
        /// A stream or a context records an event or waits for one.
        Event,
        /// Other work in a stream. The analysis has no kind for it.
        OtherWork,
        /// A stream waits for, or signals, something outside CUDA's events.
        Semaphore,
    }

    fn family_of(name: &str) -> Option<Family> {
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        // These only read or edit the description of work, or the state of a capture.
        let describes = has(&["Node", "Get", "CopyAttributes", "CaptureDependencies", "CaptureMode", "RDMAWrites"]);
        Some(match () {
            _ if describes => return None,
            _ if has(&["HostFunc", "Prefetch", "Discard", "Decompress", "BatchMemOp", "Write"]) => Family::OtherWork,
            _ if has(&["Launch"]) => Family::Launch,
            _ if has(&["Memcpy", "Memset", "Copy"]) => Family::Copy,
            _ if has(&["Capture", "capture"]) => Family::Capture,
            _ if has(&["Synchronize"]) => Family::Synchronize,
            _ if has(&["Record", "WaitEvent"]) => Family::Event,
            _ if has(&["Wait", "Signal"]) => Family::Semaphore,
            _ => return None,
        })
    }

    fn is_classified(name: &str, family: Family) -> bool {
        let kind = CallKind::of(name);
        let is_analyzed = match family {
            Family::Launch => matches!(kind, CallKind::KernelLaunch | CallKind::GraphLaunch),
            Family::Copy => matches!(kind, CallKind::Copy { .. } | CallKind::Memset),
            Family::Capture => kind == CallKind::GraphCapture,
            Family::Synchronize => kind.is_sync(),
            Family::Event => matches!(kind, CallKind::EventRecord | CallKind::StreamWaitEvent),
            Family::OtherWork | Family::Semaphore => true,
        };
        // Callbacks are only on the driver's functions, which the runtime's call.
        let is_followed = match family {
            _ if name.trim_start_matches('_').starts_with("cuda") => true,
            Family::Launch | Family::Copy | Family::Capture | Family::OtherWork => Operations::is_work_function(name),
            Family::Synchronize => sys::CONSTANTS.concat().into_iter().any(|(constant, id)| {
                constant.strip_prefix("CUPTI_DRIVER_TRACE_CBID_") == Some(name) && Wait::FUNCTIONS.contains(&id)
            }),
            Family::Event | Family::Semaphore => true,
        };
        is_traced_by_default(name) && is_analyzed && is_followed
    }

    #[test]
    #[ignore = "needs GPUSCOPE_CUDA_WHEELS"]
    fn every_launch_copy_wait_and_capture_of_the_newest_headers_is_classified() {
        let headers = ["cupti_driver_cbid.h", "cupti_runtime_cbid.h"];
        let words = headers.map(|header| gpuscope_fixtures::cuda_header_words(gpuscope_fixtures::NEWEST_CUDA, header));
        let names = words.iter().flatten().filter_map(|word| Some(word.split_once("_TRACE_CBID_")?.1));
        let functions = Vec::from_iter(names.filter_map(|name| Some((name, family_of(name)?))));
        assert!(functions.len() > 300);
        let missed = Vec::from_iter(functions.into_iter().filter(|(name, family)| !is_classified(name, *family)));
        assert!(missed.is_empty(), "{missed:?}");
    }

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
