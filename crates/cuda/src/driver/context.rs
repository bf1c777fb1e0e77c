//! Contexts and streams.

use super::{Driver, fetch};
use crate::library::call;
use crate::{Result, sys};

/// A `CUcontext`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context(pub(crate) usize);

/// A `CUstream`. The default is the legacy null stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stream(pub(crate) usize);

const PER_THREAD: usize = 2;

impl Stream {
    /// A number that differs from that of every other stream of the process, for a stream that this thread uses.
    pub fn identity(self, context: Context, tid: u32) -> u64 {
        let owner = if self.0 == PER_THREAD { u64::from(tid) << 2 } else { 0 };
        (context.0 as u64).rotate_left(32) ^ self.0 as u64 ^ owner
    }

    /// We call the functions for which null means the legacy stream, so a per-thread null stream needs its own handle.
    pub(crate) fn new(handle: usize, null_is_per_thread: bool) -> Self {
        Self(if handle == 0 && null_is_per_thread { PER_THREAD } else { handle })
    }
}

impl Driver {
    /// Runs `work` with another context current.
    pub fn in_context<T>(&self, context: Context, work: impl FnOnce() -> T) -> Result<T> {
        // SAFETY: the driver checks the handle.
        unsafe { call!(self, cuCtxPushCurrent_v2(context.0)) }?;
        let result = work();
        // SAFETY: the result is a handle.
        unsafe { fetch!(self, cuCtxPopCurrent_v2()) }.map(|_: usize| result)
    }

    /// The calling thread's context. Fails if CUDA has not started.
    pub fn current_context(&self) -> Result<Option<Context>> {
        // SAFETY: the result is a handle.
        unsafe { fetch!(self, cuCtxGetCurrent()) }.map(|context: usize| (context != 0).then_some(Context(context)))
    }

    /// The primary context of a device, if the program has created it. This creates none.
    pub fn active_primary_context(&self, device: u32) -> Result<Option<Context>> {
        let mut flags = 0;
        let mut is_active = 0;
        // SAFETY: the results are integers, and the program's own reference keeps the context alive.
        unsafe {
            call!(self, cuDevicePrimaryCtxGetState(device, &mut flags, &mut is_active))?;
            if is_active == 0 {
                return Ok(None);
            }
            let context = fetch!(self, cuDevicePrimaryCtxRetain(device))?;
            call!(self, cuDevicePrimaryCtxRelease_v2(device)).map(|()| Some(Context(context)))
        }
    }

    pub fn current_device(&self) -> Result<u32> {
        // SAFETY: the result is an integer.
        unsafe { fetch!(self, cuCtxGetDevice()) }
    }

    /// Waits for all work of the current context.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: there are no arguments.
        unsafe { call!(self, cuCtxSynchronize()) }
    }

    pub fn context_limit(&self, limit: u32) -> Result<u64> {
        // SAFETY: the result is an integer.
        unsafe { fetch!(self, cuCtxGetLimit(limit)) }.map(|value: usize| value as u64)
    }

    pub fn context_of(&self, stream: Stream) -> Result<Context> {
        let mut context = 0;
        // SAFETY: the driver checks the handle, and the last argument points to a live integer.
        unsafe { call!(self, cuStreamGetCtx(stream.0, &mut context)) }.map(|()| Context(context))
    }

    /// Whether work that goes into this stream becomes part of a graph, or fails, in place of running.
    pub fn is_capturing(&self, stream: Stream) -> bool {
        let mut status = 0;
        // SAFETY: the driver checks the handle, and the last argument points to a live integer.
        let asked = unsafe { call!(self, cuStreamIsCapturing(stream.0, &mut status)) };
        asked.is_err() || status != sys::CU_STREAM_CAPTURE_STATUS_NONE
    }

    /// The SMs of the green context that a stream belongs to, if it does.
    pub fn green_sm_count(&self, stream: Stream) -> Option<u32> {
        let mut green = 0;
        let mut resource = sys::DeviceResource::default();
        // SAFETY: the driver checks the handles, and fills places that are large enough.
        unsafe {
            call!(self, cuStreamGetGreenCtx(stream.0, &mut green)).ok().filter(|()| green != 0)?;
            call!(self, cuGreenCtxGetDevResource(green, &mut resource, sys::CU_DEV_RESOURCE_TYPE_SM)).ok()?;
        }
        Some(resource.smCount)
    }
}
