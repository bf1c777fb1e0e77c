//! The driver calls that wait for the GPU, or make a stream wait.

use crate::{Context, DriverCall, Stream, sys};

/// The program's handle of a CUDA event. Another event may get it once this one is destroyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EventHandle(usize);

/// What a synchronization call waits for.
#[derive(Clone, Copy, Debug)]
pub enum Wait {
    ForContext(Context),
    ForStream(Stream),
    ForEvent(EventHandle),
    StreamForEvent(Stream, EventHandle),
}

impl Wait {
    /// The ids of the functions that wait, and of the one that destroys events.
    pub const FUNCTIONS: [u32; 8] = [
        sys::CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize,
        sys::CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize_v2,
        sys::CUPTI_DRIVER_TRACE_CBID_cuEventSynchronize,
        sys::CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize,
        sys::CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize_ptsz,
        sys::CUPTI_DRIVER_TRACE_CBID_cuStreamWaitEvent,
        sys::CUPTI_DRIVER_TRACE_CBID_cuStreamWaitEvent_ptsz,
        sys::CUPTI_DRIVER_TRACE_CBID_cuEventDestroy_v2,
    ];
}

impl DriverCall<'_> {
    pub fn wait(&self) -> Option<Wait> {
        let per_thread = [
            sys::CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize_ptsz,
            sys::CUPTI_DRIVER_TRACE_CBID_cuStreamWaitEvent_ptsz,
        ];
        let stream = |handle| Stream::new(handle, per_thread.contains(&self.id));
        // SAFETY: each arm reads the arguments of its own functions.
        unsafe {
            Some(match self.id {
                sys::CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize => Wait::ForContext(self.context()?),
                sys::CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize_v2 => match self.arguments::<sys::ContextParams>()?.ctx {
                    0 => Wait::ForContext(self.context()?),
                    named => Wait::ForContext(Context(named)),
                },
                sys::CUPTI_DRIVER_TRACE_CBID_cuEventSynchronize => {
                    Wait::ForEvent(EventHandle(self.arguments::<sys::EventParams>()?.hEvent))
                }
                sys::CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize
                | sys::CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize_ptsz => {
                    Wait::ForStream(stream(self.arguments::<sys::StreamParams>()?.hStream))
                }
                sys::CUPTI_DRIVER_TRACE_CBID_cuStreamWaitEvent
                | sys::CUPTI_DRIVER_TRACE_CBID_cuStreamWaitEvent_ptsz => {
                    let arguments: sys::StreamWaitParams = self.arguments()?;
                    Wait::StreamForEvent(stream(arguments.hStream), EventHandle(arguments.hEvent))
                }
                _ => return None,
            })
        }
    }

    pub fn destroyed_event(&self) -> Option<EventHandle> {
        (self.id == sys::CUPTI_DRIVER_TRACE_CBID_cuEventDestroy_v2).then_some(())?;
        // SAFETY: these are that function's arguments.
        unsafe { self.arguments::<sys::EventParams>() }.map(|arguments| EventHandle(arguments.hEvent))
    }
}
