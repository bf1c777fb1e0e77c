//! A call of the program to the driver, as a callback sees it.

use std::ffi::{CStr, c_char, c_void};

use crate::{Context, EmptyGraph, sys};

/// A call of a driver function, on entry or on exit, as CUPTI passes it to a callback.
#[derive(Clone, Copy, Debug)]
pub struct DriverCall<'a> {
    /// CUPTI's number for the function.
    pub id: u32,
    data: &'a sys::CallbackData,
}

impl<'a> DriverCall<'a> {
    /// # Safety
    /// `data` must be null, or what CUPTI passed to a callback for this function that is still running.
    pub(crate) unsafe fn new(id: u32, data: *const c_void) -> Option<Self> {
        // SAFETY: the caller vouches for the pointer.
        Some(Self { id, data: unsafe { data.cast::<sys::CallbackData>().as_ref() }? })
    }

    pub fn is_entering(&self) -> bool {
        self.data.callbackSite == sys::CUPTI_API_ENTER
    }

    /// The correlation id, which the call's GPU work carries too.
    pub fn correlation(&self) -> u32 {
        self.data.correlationId
    }

    /// The name of the function, such as `cuMemcpyAsync`.
    pub fn function_name(&self) -> Option<&'a CStr> {
        // SAFETY: the name is null or a C string.
        (self.data.functionName != 0).then(|| unsafe { CStr::from_ptr(self.data.functionName as *const c_char) })
    }

    /// The thread's current context.
    pub fn context(&self) -> Option<Context> {
        (self.data.context != 0).then_some(Context(self.data.context))
    }

    /// Whether the call has returned `CUDA_SUCCESS`. It is false on entry.
    pub fn has_succeeded(&self) -> bool {
        self.result() == Some(sys::CUDA_SUCCESS)
    }

    /// What the call has returned, unless it is entering.
    pub fn result(&self) -> Option<u32> {
        let result = self.data.functionReturnValue as *const u32;
        // SAFETY: on leaving, CUPTI points this to the function's result.
        (!self.is_entering()).then(|| unsafe { result.as_ref() }.copied())?
    }

    /// Makes the call launch the empty graph, if the driver [honours the change](EmptyGraph::can_replace).
    ///
    /// # Safety
    /// The function must be one that launches a graph, and be entering.
    pub unsafe fn replace_graph(&self, empty_graph: EmptyGraph) {
        // SAFETY: the arguments are the driver's own copy, on its stack.
        if let Some(arguments) = unsafe { (self.data.functionParams as *mut sys::GraphLaunchParams).as_mut() } {
            arguments._graph = empty_graph.0.0;
        }
    }

    /// # Safety
    /// The function must be one that launches a kernel.
    pub(crate) unsafe fn kernel_name(&self) -> Option<&'a CStr> {
        // SAFETY: for those, the name is null or a C string.
        (self.data.symbolName != 0).then(|| unsafe { CStr::from_ptr(self.data.symbolName as *const c_char) })
    }

    /// # Safety
    /// The function's arguments must start like `T`.
    pub(crate) unsafe fn arguments<T: Copy>(&self) -> Option<T> {
        // SAFETY: the caller vouches for the type.
        unsafe { (self.data.functionParams as *const T).as_ref() }.copied()
    }
}
