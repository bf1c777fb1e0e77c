//! Classifies the calls of CUDA's and HIP's runtimes and drivers by what they do.

/// What a call does, as far as an analysis of a timeline must tell calls apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CallKind {
    KernelLaunch,
    GraphLaunch,
    /// The call begins or ends the capture of a graph, or instantiates one.
    GraphCapture,
    Copy {
        is_async: bool,
    },
    Memset,
    /// The host waits for all work of the device or context.
    DeviceSync,
    StreamSync,
    EventSync,
    /// The host asks whether a stream or an event is done, without waiting.
    Query,
    EventRecord,
    StreamWaitEvent,
    /// The call allocates, frees, registers or maps memory.
    Allocation {
        is_async: bool,
    },
    /// The call loads or links GPU code.
    ModuleLoad,
    Other,
}

/// The prefixes of the APIs, the longer before the shorter. ROCm's `hipExt` and `hipModule` calls launch kernels too.
const API_PREFIXES: [&str; 4] = ["cuda", "cu", "hipExt", "hip"];

impl CallKind {
    /// Classifies a call by its name, such as `cudaMemcpyAsync_v3020`, `cuLaunchKernelEx` or `hipStreamSynchronize`.
    pub fn of(name: &str) -> Self {
        let verb = API_PREFIXES.iter().find_map(|prefix| name.trim_start_matches('_').strip_prefix(prefix));
        // Libraries such as cuBLAS and hipBLAS share the prefixes, and go on in lower case.
        let Some(verb) = verb.filter(|verb| verb.starts_with(|c: char| c.is_ascii_uppercase())) else {
            return Self::Other;
        };
        let starts = |words: &[&str]| words.iter().any(|word| verb.starts_with(word));
        let has = |words: &[&str]| words.iter().any(|word| verb.contains(word));
        let is_async = has(&["Async"]);
        match () {
            _ if starts(&["GraphLaunch"]) => Self::GraphLaunch,
            _ if starts(&["StreamBeginCapture", "StreamBeginRecapture", "StreamEndCapture", "GraphInstantiate"]) => {
                Self::GraphCapture
            }
            _ if starts(&["Memcpy"]) => Self::Copy { is_async },
            _ if has(&["Graph", "Attribute", "HostFunc"]) => Self::Other,
            _ if starts(&["Launch"]) || has(&["LaunchKernel", "LaunchCooperativeKernel"]) => Self::KernelLaunch,
            _ if starts(&["StreamSynchronize"]) => Self::StreamSync,
            _ if starts(&["EventSynchronize"]) => Self::EventSync,
            _ if has(&["Synchronize"]) => Self::DeviceSync,
            _ if starts(&["StreamQuery", "EventQuery"]) => Self::Query,
            _ if starts(&["EventRecord"]) || has(&["CtxRecordEvent"]) => Self::EventRecord,
            _ if starts(&["StreamWaitEvent"]) || has(&["CtxWaitEvent"]) => Self::StreamWaitEvent,
            _ if has(&["Memcpy"]) => Self::Copy { is_async },
            _ if has(&["Memset"]) => Self::Memset,
            _ if has(&["Granularity", "Properties"]) => Self::Other,
            _ if has(&["Malloc", "Alloc", "Free", "HostRegister", "HostUnregister", "MemCreate", "MemMap"]) => {
                Self::Allocation { is_async }
            }
            _ if starts(&["ModuleLoad", "LibraryLoad", "LinkComplete", "LinkAdd"]) => Self::ModuleLoad,
            _ => Self::Other,
        }
    }

    /// Whether the host waits for the GPU in such a call.
    pub fn is_sync(self) -> bool {
        matches!(self, Self::DeviceSync | Self::StreamSync | Self::EventSync)
    }
}

#[cfg(test)]
mod tests {
    use super::CallKind::{self, *};

    #[test]
    fn the_calls_of_both_vendors_have_the_same_kinds() {
        for (names, kind) in [
            ("cudaLaunchKernel_v7000 cuLaunchKernelEx hipLaunchKernel hipExtModuleLaunchKernel", KernelLaunch),
            ("cudaGraphLaunch_v10000 cuGraphLaunch hipGraphLaunch", GraphLaunch),
            ("cudaStreamBeginCapture cudaGraphInstantiateWithFlags hipStreamEndCapture", GraphCapture),
            ("cudaMemcpyAsync cuMemcpyDtoHAsync_v2 hipMemcpyAsync", Copy { is_async: true }),
            ("cudaMemcpy_v3020 hipMemcpyWithStream hipMemcpyDtoH", Copy { is_async: false }),
            ("cudaDeviceSynchronize cuCtxSynchronize hipDeviceSynchronize", DeviceSync),
            ("cudaStreamSynchronize_ptsz hipStreamSynchronize", StreamSync),
            (
                "cudaMalloc cudaFreeHost cuMemAlloc_v2 hipHostMalloc hipExtMallocWithFlags",
                Allocation { is_async: false },
            ),
            ("cuModuleLoadData cuLibraryLoadData hipModuleLoad", ModuleLoad),
            ("cublasSetStream hipblasGemmEx cudaGraphAddMemcpyNode cuMemGetAllocationGranularity malloc", Other),
        ] {
            names.split(' ').for_each(|name| assert_eq!(CallKind::of(name), kind, "{name}"));
        }
    }
}
