//! What a call to the driver does to the program's allocations, and to who else can use them.

use std::ops::Range;

use crate::{DriverCall, Stream, sys};

/// What kind of memory an allocation is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// Memory of the current context's GPU.
    Device,
    /// Unified memory, which the host can use while kernels run.
    Managed,
    /// Page-locked host memory.
    Pinned,
    /// Memory of another process or API.
    Imported,
    /// A variable of a module, whose address the program has asked for.
    Variable,
}

/// A change to the program's memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MemoryChange {
    /// An allocation starts at this address.
    Allocated(u64, MemoryKind),
    /// An allocation from a memory pool starts at this address.
    AllocatedInStream(u64, Stream),
    /// The program has pinned host memory of its own.
    Registered(Range<u64>),
    /// The allocations that start in this range are gone.
    Freed(Range<u64>),
    /// Another process or device may use the allocations that overlap this range from now on.
    Exported(Range<u64>),
    /// An array of another process or API has been mapped. Arrays have no addresses.
    ArrayImported,
    /// The program has reserved virtual addresses, to map physical memory into.
    Reserved(Range<u64>),
    /// The reservation that starts at this address is gone.
    Unreserved(u64),
    /// Physical memory has been made, to be mapped later.
    HandleCreated {
        handle: u64,
        is_on_host: bool,
    },
    /// Another process or device may use this physical memory from now on.
    HandleExported(u64),
    HandleReleased(u64),
    Mapped {
        range: Range<u64>,
        handle: u64,
    },
}

/// The driver functions that change memory, grouped by their effect and the layout of their arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemoryFunction {
    Allocate(MemoryKind),
    AllocateAsync,
    AllocateFromPool,
    Register,
    Free,
    ExportPointer,
    ExportRange,
    SetPointerAttribute,
    BindAddress,
    BindAddressOfDevice,
    BindAddressToEndpoint,
    ImportArray,
    Reserve,
    Unreserve,
    CreateHandle,
    ExportHandle,
    BindHandle,
    BindHandleOfDevice,
    ReleaseHandle,
    Map,
    Unmap,
}

impl MemoryFunction {
    /// Classifies a function by its name without `cu` and without the suffix for per-thread streams.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "MemAlloc_v2" | "MemAllocPitch_v2" => Self::Allocate(MemoryKind::Device),
            "MemAllocManaged" | "LibraryGetManaged" => Self::Allocate(MemoryKind::Managed),
            "MemHostAlloc" | "MemAllocHost_v2" => Self::Allocate(MemoryKind::Pinned),
            "IpcOpenMemHandle"
            | "IpcOpenMemHandle_v2"
            | "MemPoolImportPointer"
            | "ExternalMemoryGetMappedBuffer"
            | "GraphicsResourceGetMappedPointer_v2" => Self::Allocate(MemoryKind::Imported),
            "ModuleGetGlobal_v2" | "LibraryGetGlobal" => Self::Allocate(MemoryKind::Variable),
            "MemAllocAsync" => Self::AllocateAsync,
            "MemAllocFromPoolAsync" => Self::AllocateFromPool,
            "MemHostRegister_v2" => Self::Register,
            "MemFree_v2" | "MemFreeAsync" | "MemFreeHost" | "MemHostUnregister" | "IpcCloseMemHandle" => Self::Free,
            "IpcGetMemHandle" | "MemPoolExportPointer" => Self::ExportPointer,
            "MemGetHandleForAddressRange" => Self::ExportRange,
            "PointerSetAttribute" => Self::SetPointerAttribute,
            "MulticastBindAddr" => Self::BindAddress,
            "MulticastBindAddr_v2" => Self::BindAddressOfDevice,
            "LogicalEndpointBindAddr" => Self::BindAddressToEndpoint,
            "ExternalMemoryGetMappedMipmappedArray"
            | "GraphicsSubResourceGetMappedArray"
            | "GraphicsResourceGetMappedMipmappedArray" => Self::ImportArray,
            "MemAddressReserve" => Self::Reserve,
            "MemAddressFree" => Self::Unreserve,
            "MemCreate" => Self::CreateHandle,
            "MemExportToShareableHandle" => Self::ExportHandle,
            "MulticastBindMem" | "LogicalEndpointBindMem" => Self::BindHandle,
            "MulticastBindMem_v2" => Self::BindHandleOfDevice,
            "MemRelease" => Self::ReleaseHandle,
            "MemMap" => Self::Map,
            "MemUnmap" => Self::Unmap,
            _ => return None,
        })
    }

    /// Whether this callback is the one at which the change counts. A release counts as the call enters, because once
    /// it returns another thread may get the same address or handle.
    pub fn takes_effect(self, call: &DriverCall) -> bool {
        match self {
            Self::Free | Self::Unreserve | Self::ReleaseHandle | Self::Unmap => call.is_entering(),
            _ => call.has_succeeded(),
        }
    }

    /// # Safety
    /// This must be the call's function, and a call that returns something through a pointer must have succeeded.
    pub unsafe fn decode(self, call: &DriverCall, null_is_per_thread: bool) -> Option<MemoryChange> {
        let span = |start: u64, bytes: usize| start..start.saturating_add(bytes.max(1) as u64);
        // SAFETY: the function says what the arguments are.
        unsafe {
            let first = call.arguments::<sys::AddressParams>()?.dptr;
            let returned = || (first as *const u64).as_ref().copied();
            let in_stream =
                |stream| Some(MemoryChange::AllocatedInStream(returned()?, Stream::new(stream, null_is_per_thread)));
            Some(match self {
                Self::Allocate(kind) => MemoryChange::Allocated(returned()?, kind),
                Self::AllocateAsync => in_stream(call.arguments::<sys::AllocAsyncParams>()?.hStream)?,
                Self::AllocateFromPool => in_stream(call.arguments::<sys::AllocFromPoolParams>()?.hStream)?,
                Self::Register => {
                    MemoryChange::Registered(span(first, call.arguments::<sys::RegisterParams>()?.bytesize))
                }
                Self::Free => MemoryChange::Freed(span(first, 1)),
                Self::ExportPointer => {
                    MemoryChange::Exported(span(call.arguments::<sys::ExportPointerParams>()?.dptr, 1))
                }
                Self::ExportRange => {
                    let arguments: sys::ExportRangeParams = call.arguments()?;
                    MemoryChange::Exported(span(arguments.dptr, arguments.size))
                }
                // Its one attribute, SYNC_MEMOPS, is set before a buffer is given to a network card or a disk.
                Self::SetPointerAttribute => {
                    MemoryChange::Exported(span(call.arguments::<sys::SetPointerAttributeParams>()?.ptr, 1))
                }
                Self::BindAddress => {
                    let arguments: sys::BindAddressParams = call.arguments()?;
                    MemoryChange::Exported(span(arguments.memptr, arguments.size))
                }
                Self::BindAddressOfDevice => {
                    let arguments: sys::BindAddressOfDeviceParams = call.arguments()?;
                    MemoryChange::Exported(span(arguments.memptr, arguments.size))
                }
                Self::BindAddressToEndpoint => {
                    let arguments: sys::BindEndpointAddressParams = call.arguments()?;
                    MemoryChange::Exported(span(arguments.ptr, arguments.size))
                }
                Self::ImportArray => MemoryChange::ArrayImported,
                Self::Reserve => MemoryChange::Reserved(span(returned()?, call.arguments::<sys::RangeParams>()?.size)),
                Self::Unreserve => MemoryChange::Unreserved(first),
                Self::CreateHandle => {
                    let properties = call.arguments::<sys::CreateHandleParams>()?.prop;
                    let [location, _] = (properties as *const sys::AllocationProperties).as_ref()?.location;
                    let is_on_host = location != sys::CU_MEM_LOCATION_TYPE_DEVICE;
                    MemoryChange::HandleCreated { handle: returned()?, is_on_host }
                }
                Self::ExportHandle => MemoryChange::HandleExported(call.arguments::<sys::ExportHandleParams>()?.handle),
                Self::BindHandle => MemoryChange::HandleExported(call.arguments::<sys::BindHandleParams>()?.memHandle),
                Self::BindHandleOfDevice => {
                    MemoryChange::HandleExported(call.arguments::<sys::BindHandleOfDeviceParams>()?.memHandle)
                }
                Self::ReleaseHandle => MemoryChange::HandleReleased(call.arguments::<sys::HandleParams>()?.handle),
                Self::Map => {
                    let arguments: sys::MapParams = call.arguments()?;
                    MemoryChange::Mapped { range: span(first, arguments.size), handle: arguments.handle }
                }
                Self::Unmap => MemoryChange::Freed(span(first, call.arguments::<sys::RangeParams>()?.size)),
            })
        }
    }
}
