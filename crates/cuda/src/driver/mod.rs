//! The CUDA driver API, loaded at run time.

mod context;
mod empty_graph;
mod graph;
mod kernel;
mod memory;
mod timing_event;
mod work_marker;

use std::ffi::{CStr, c_char};
use std::fmt;
use std::path::Path;

pub use context::{Context, Stream};
pub use empty_graph::EmptyGraph;
pub use graph::{Graph, GraphCopy, GraphExec, NodeEdit, NodeKind, NodeWork, Transfer};
pub(crate) use kernel::shape_of;
pub use kernel::{Function, Kernel, Launch};
pub use memory::{DeviceMemory, MemoryPool};
pub use timing_event::TimingEvent;
pub use work_marker::WorkMarker;

use crate::library::{Library, c_text, call, functions};
use crate::{Error, Result, sys};

/// A release of CUDA, such as 12.6.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CudaVersion {
    pub major: u32,
    pub minor: u32,
}

impl fmt::Display for CudaVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.major, self.minor)
    }
}

functions! {
    Functions {
        cuGetErrorName(u32, *mut *const c_char);
        cuDriverGetVersion(*mut u32);
        cuInit(u32);
        cuDeviceGetCount(*mut u32);
        cuDeviceGetName(*mut c_char, u32, u32);
        cuDeviceGetPCIBusId(*mut c_char, u32, u32);
        cuDeviceGetUuid_v2(*mut [u8; 16], u32);
        cuDeviceTotalMem_v2(*mut usize, u32);
        cuDeviceGetAttribute(*mut i32, u32, u32);
        cuDevicePrimaryCtxRetain(*mut usize, u32);
        cuDevicePrimaryCtxRelease_v2(u32);
        cuDevicePrimaryCtxGetState(u32, *mut u32, *mut i32);
        cuCtxGetCurrent(*mut usize);
        cuCtxSetCurrent(usize);
        cuCtxSynchronize();
        cuMemAlloc_v2(*mut u64, usize);
        cuMemsetD8_v2(u64, u8, usize);

        cuCtxGetDevice(*mut u32);
        cuCtxGetLimit(*mut usize, u32);
        cuCtxPushCurrent_v2(usize);
        cuCtxPopCurrent_v2(*mut usize);
        cuCtxRecordEvent(usize, usize);
        cuEventCreate(*mut usize, u32);
        cuEventRecord(usize, usize);
        cuEventQuery(usize);
        cuEventElapsedTime(*mut f32, usize, usize);
        cuThreadExchangeStreamCaptureMode(*mut u32);
        cuEventDestroy_v2(usize);
        cuStreamGetCtx(usize, *mut usize);
        cuStreamIsCapturing(usize, *mut u32);
        cuStreamGetGreenCtx(usize, *mut usize);
        cuGreenCtxGetDevResource(usize, *mut sys::DeviceResource, u32);

        cuMemFree_v2(u64);
        cuMemGetInfo_v2(*mut usize, *mut usize);
        cuDeviceGetMemPool(*mut usize, u32);
        cuMemPoolGetAttribute(usize, u32, *mut u64);
        cuMemGetAddressRange_v2(*mut u64, *mut usize, u64);
        cuPointerGetAttribute(*mut u64, u32, u64);
        cuMemcpy(u64, u64, usize);
        cuMemcpy3D_v2(*const sys::CopyNode);
        cuMemsetD16_v2(u64, u16, usize);
        cuMemsetD32_v2(u64, u32, usize);

        cuModuleLoadData(*mut usize, *const c_char);
        cuModuleUnload(usize);
        cuModuleGetFunction(*mut usize, usize, *const c_char);
        cuModuleGetGlobal_v2(*mut u64, *mut usize, usize, *const c_char);
        cuKernelGetFunction(*mut usize, usize);
        cuFuncLoad(usize);
        cuFuncGetAttribute(*mut u32, u32, usize);
        cuFuncGetModule(*mut usize, usize);
        cuFuncGetName(*mut *const c_char, usize);
        cuFuncGetParamInfo(usize, usize, *mut usize, *mut usize);
        cuOccupancyMaxPotentialClusterSize(*mut u32, usize, *const sys::LaunchConfig);
        cuOccupancyMaxActiveClusters(*mut u32, usize, *const sys::LaunchConfig);
        cuLaunchKernelEx(*const sys::LaunchConfig, usize, usize, usize);

        cuGraphCreate(*mut usize, u32);
        cuGraphAddHostNode(*mut usize, usize, *const usize, usize, *const sys::HostNode);
        cuGraphInstantiateWithFlags(*mut usize, usize, u64);
        cuGraphExecDestroy(usize);
        cuGraphClone(*mut usize, usize);
        cuGraphDestroy(usize);
        cuGraphGetNodes(usize, *mut usize, *mut usize);
        cuGraphGetEdges(usize, *mut usize, *mut usize, *mut usize);
        cuGraphGetEdges_v2(usize, *mut usize, *mut usize, *mut u64, *mut usize);
        cuGraphNodeGetType(usize, *mut u32);
        cuGraphKernelNodeGetParams_v2(usize, *mut sys::KernelNode);
        cuGraphKernelNodeGetAttribute(usize, u32, *mut [u64; 8]);
        cuGraphMemcpyNodeGetParams(usize, *mut sys::CopyNode);
        cuGraphMemsetNodeGetParams(usize, *mut sys::MemsetNode);
        cuGraphChildGraphNodeGetGraph(usize, *mut usize);
        cuGraphNodeFindInClone(*mut usize, usize, usize);
        cuGraphKernelNodeSetParams_v2(usize, usize);
        cuGraphMemcpyNodeSetParams(usize, usize);
        cuGraphMemsetNodeSetParams(usize, usize);
        cuGraphLaunch(usize, usize);
    }
}

/// Calls a function whose first argument is the place for its result, and returns that.
macro_rules! fetch {
    ($driver:expr, $name:ident($($argument:expr),*)) => {{
        let mut result = Default::default();
        call!($driver, $name(&raw mut result $(, $argument)*)).map(|()| result)
    }};
}
use fetch;

/// The loaded driver. Devices are named by their CUDA ordinals.
#[derive(Debug)]
pub struct Driver {
    functions: Functions,
}

impl Driver {
    /// Loads the library without starting CUDA.
    pub fn load() -> Result<Self> {
        Ok(Self { functions: Functions::find(&Self::library()?) })
    }

    fn library() -> Result<Library> {
        Library::open(Path::new("libcuda.so.1"))
    }

    /// Whether the installed driver has no function of this name.
    pub(crate) fn lacks(function: &str) -> bool {
        // SAFETY: the function is not called.
        Self::library().is_ok_and(|library| unsafe { library.function::<unsafe extern "C" fn()>(function) }.is_none())
    }

    fn check(&self, call: &'static str, code: u32) -> Result<()> {
        if code == sys::CUDA_SUCCESS {
            return Ok(());
        }
        let mut name = std::ptr::null();
        // SAFETY: the driver leaves `name` null or points it to a static string.
        let name = unsafe { self.functions.cuGetErrorName.map(|get| get(code, &mut name)).and(c_text(name)) };
        Err(Error::Driver { call, code, name: name.unwrap_or_else(|| format!("error {code}")) })
    }

    /// The newest CUDA release that the driver supports.
    pub fn version(&self) -> Result<CudaVersion> {
        let mut version = 0;
        // SAFETY: the argument points to a live integer.
        unsafe { call!(self, cuDriverGetVersion(&mut version)) }?;
        Ok(CudaVersion { major: version / 1000, minor: version % 1000 / 10 })
    }

    pub fn init(&self) -> Result<()> {
        // SAFETY: the argument is a plain value.
        unsafe { call!(self, cuInit(0)) }
    }

    pub fn device_count(&self) -> Result<u32> {
        // SAFETY: the result is an integer.
        unsafe { fetch!(self, cuDeviceGetCount()) }
    }

    pub fn device_name(&self, device: u32) -> Result<String> {
        // SAFETY: the driver writes at most `len` bytes.
        read_text(|text, len| unsafe { call!(self, cuDeviceGetName(text, len, device)) })
    }

    pub fn device_bus_location(&self, device: u32) -> Result<String> {
        // SAFETY: the driver writes at most `len` bytes.
        read_text(|text, len| unsafe { call!(self, cuDeviceGetPCIBusId(text, len, device)) })
    }

    pub fn device_uuid(&self, device: u32) -> Result<[u8; 16]> {
        // SAFETY: a `CUuuid` is 16 bytes.
        unsafe { fetch!(self, cuDeviceGetUuid_v2(device)) }
    }

    pub fn device_memory(&self, device: u32) -> Result<u64> {
        // SAFETY: the result is an integer.
        unsafe { fetch!(self, cuDeviceTotalMem_v2(device)) }.map(|bytes: usize| bytes as u64)
    }

    pub fn device_attribute(&self, device: u32, attribute: u32) -> Result<i32> {
        // SAFETY: the result is an integer.
        unsafe { fetch!(self, cuDeviceGetAttribute(attribute, device)) }
    }

    /// Runs one small memset: the least work that shows up in a trace. The context and memory are never released.
    pub fn run_trial_memset(&self, device: u32) -> Result<()> {
        const BYTES: usize = 4096;
        let mut context = 0;
        let mut memory = 0;
        // SAFETY: each call gets live integers to fill, or handles that the calls before it returned.
        unsafe {
            call!(self, cuDevicePrimaryCtxRetain(&mut context, device))?;
            call!(self, cuCtxSetCurrent(context))?;
            call!(self, cuMemAlloc_v2(&mut memory, BYTES))?;
            call!(self, cuMemsetD8_v2(memory, 0, BYTES))?;
            call!(self, cuCtxSynchronize())
        }
    }
}

fn read_text(fill: impl FnOnce(*mut c_char, u32) -> Result<()>) -> Result<String> {
    let mut bytes = [0_u8; 257];
    fill(bytes.as_mut_ptr().cast(), 256)?;
    Ok(CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into_owned())
}
