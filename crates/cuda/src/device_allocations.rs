//! The driver calls that change how much of a GPU's memory a process holds, with their sizes and their failures.

use std::ops::Range;

use crate::capture_call::CaptureCall;
use crate::{ApiDomain, Cupti, DriverCall, MemoryPool, sys};

/// What a call that has returned did to the GPU's memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AllocationCall {
    Allocated {
        address: u64,
        bytes: u64,
    },
    /// Without a pool, the block is from the current pool of the GPU.
    AllocatedFromPool {
        address: u64,
        bytes: u64,
        pool: Option<MemoryPool>,
    },
    /// The allocations that start in this range are gone.
    Freed(Range<u64>),
    /// Physical memory has been made on a GPU, to be mapped later.
    HandleCreated {
        handle: u64,
        device: u32,
    },
    HandleReleased(u64),
    Mapped {
        address: u64,
        bytes: u64,
        handle: u64,
    },
    /// A request for this many bytes has failed.
    OutOfMemory(u64),
    /// The same for a request to a pool.
    PoolOutOfMemory(u64),
    PoolTrimmed,
    PoolDestroyed(MemoryPool),
    CaptureBegan,
    CaptureEnded,
    GraphInstantiated,
    StreamCreated,
    /// A limit has been set, such as the size of each thread's stack.
    LimitSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Function {
    Allocate,
    AllocatePitched,
    AllocateAsync,
    AllocateFromPool,
    Free,
    CreateHandle,
    ReleaseHandle,
    Map,
    Unmap,
    TrimPool,
    DestroyPool,
    BeginCapture,
    EndCapture,
    Instantiate,
    CreateStream,
    SetLimit,
}

impl Function {
    fn named(name: &str) -> Option<Self> {
        Some(match name.strip_prefix("cu")?.trim_end_matches("_ptsz") {
            "MemAlloc_v2" => Self::Allocate,
            "MemAllocPitch_v2" => Self::AllocatePitched,
            "MemAllocAsync" => Self::AllocateAsync,
            "MemAllocFromPoolAsync" => Self::AllocateFromPool,
            "MemFree_v2" | "MemFreeAsync" => Self::Free,
            "MemCreate" => Self::CreateHandle,
            "MemRelease" => Self::ReleaseHandle,
            "MemMap" => Self::Map,
            "MemUnmap" => Self::Unmap,
            "MemPoolTrimTo" => Self::TrimPool,
            "MemPoolDestroy" => Self::DestroyPool,
            "StreamCreate" | "StreamCreateWithPriority" => Self::CreateStream,
            "CtxSetLimit" => Self::SetLimit,
            name if CaptureCall::named(name) == Some(CaptureCall::Begin) => Self::BeginCapture,
            name if CaptureCall::named(name) == Some(CaptureCall::End) => Self::EndCapture,
            name if name.starts_with("GraphInstantiate") => Self::Instantiate,
            _ => return None,
        })
    }
}

/// The table that decodes driver calls into [`AllocationCall`]s.
#[derive(Debug)]
pub struct AllocationCalls(Vec<Option<Function>>);

impl AllocationCalls {
    pub fn new(cupti: &Cupti) -> Self {
        let mut functions = Vec::new();
        for (id, name) in cupti.api_functions(ApiDomain::Driver) {
            functions.resize(id as usize, None);
            functions.push(Function::named(name));
        }
        Self(functions)
    }

    pub fn function_ids(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.0).filter_map(|(id, function)| function.map(|_| id))
    }

    pub fn contains(&self, call: &DriverCall) -> bool {
        self.function(call).is_some()
    }

    fn function(&self, call: &DriverCall) -> Option<Function> {
        *self.0.get(call.id as usize)?
    }

    /// Returns `None` for a call that is entering, and for one that has changed nothing.
    pub fn decode(&self, call: &DriverCall) -> Option<AllocationCall> {
        let function = self.function(call)?;
        // SAFETY: the function comes from the call's name, and so says what its arguments are.
        unsafe {
            match call.result()? {
                // A capture that has failed ends all the same.
                _ if function == Function::EndCapture => Some(AllocationCall::CaptureEnded),
                sys::CUDA_SUCCESS => decode_success(call, function),
                sys::CUDA_ERROR_OUT_OF_MEMORY
                    if matches!(function, Function::AllocateAsync | Function::AllocateFromPool) =>
                {
                    requested_bytes(call, function).map(AllocationCall::PoolOutOfMemory)
                }
                sys::CUDA_ERROR_OUT_OF_MEMORY => requested_bytes(call, function).map(AllocationCall::OutOfMemory),
                _ => None,
            }
        }
    }
}

/// # Safety
/// `function` must be that of the call.
unsafe fn requested_bytes(call: &DriverCall, function: Function) -> Option<u64> {
    // SAFETY: the function says what the arguments are.
    let bytes = unsafe {
        match function {
            Function::Allocate | Function::AllocateAsync | Function::AllocateFromPool => {
                call.arguments::<sys::SizeParams>()?.bytesize
            }
            Function::AllocatePitched => {
                let arguments: sys::PitchParams = call.arguments()?;
                let pitch = call.has_succeeded().then(|| *(arguments.pPitch as *const usize));
                pitch.unwrap_or(arguments.WidthInBytes).saturating_mul(arguments.Height)
            }
            Function::CreateHandle => handle_device(call).and(call.arguments::<sys::HandleSizeParams>())?.size,
            _ => return None,
        }
    };
    Some(bytes as u64)
}

/// The GPU on which a call makes physical memory, unless it does so on the host.
///
/// # Safety
/// The call must be one of `cuMemCreate`.
unsafe fn handle_device(call: &DriverCall) -> Option<u32> {
    // SAFETY: the program keeps the properties during its call.
    let properties =
        unsafe { (call.arguments::<sys::CreateHandleParams>()?.prop as *const sys::AllocationProperties).as_ref() };
    let [location, device] = properties?.location;
    (location == sys::CU_MEM_LOCATION_TYPE_DEVICE).then_some(device)
}

/// # Safety
/// `function` must be that of the call, which must have succeeded.
unsafe fn decode_success(call: &DriverCall, function: Function) -> Option<AllocationCall> {
    // SAFETY: the function says what the arguments are, and the driver has filled those that are results.
    unsafe {
        let first = || call.arguments::<sys::AddressParams>().map(|arguments| arguments.dptr);
        let returned = || (first()? as *const u64).as_ref().copied();
        let bytes = || requested_bytes(call, function).filter(|bytes| *bytes > 0);
        let span = |bytes: usize| first().map(|start| start..start.saturating_add(bytes as u64));
        Some(match function {
            Function::Allocate | Function::AllocatePitched => {
                AllocationCall::Allocated { bytes: bytes()?, address: returned()? }
            }
            Function::AllocateAsync => {
                AllocationCall::AllocatedFromPool { bytes: bytes()?, address: returned()?, pool: None }
            }
            Function::AllocateFromPool => {
                let pool = Some(MemoryPool(call.arguments::<sys::FromPoolParams>()?.pool));
                AllocationCall::AllocatedFromPool { bytes: bytes()?, address: returned()?, pool }
            }
            Function::Free => AllocationCall::Freed(span(1)?),
            Function::Unmap => AllocationCall::Freed(span(call.arguments::<sys::RangeParams>()?.size)?),
            Function::CreateHandle => {
                AllocationCall::HandleCreated { handle: returned()?, device: handle_device(call)? }
            }
            Function::ReleaseHandle => AllocationCall::HandleReleased(first()?),
            Function::Map => {
                let sys::MapParams { ptr, size, handle, .. } = call.arguments()?;
                AllocationCall::Mapped { address: ptr, bytes: size as u64, handle }
            }
            Function::TrimPool => AllocationCall::PoolTrimmed,
            Function::DestroyPool => AllocationCall::PoolDestroyed(MemoryPool(first()? as usize)),
            Function::BeginCapture => AllocationCall::CaptureBegan,
            Function::EndCapture => AllocationCall::CaptureEnded,
            Function::Instantiate => AllocationCall::GraphInstantiated,
            Function::CreateStream => AllocationCall::StreamCreated,
            Function::SetLimit => AllocationCall::LimitSet,
        })
    }
}
