//! Finds out, without blocking, whether a context's work has finished.

use super::{Context, Driver, fetch};
use crate::library::call;
use crate::{Error, Result, sys};

/// An event that completes when all work that a context had at one moment has finished.
#[derive(Debug)]
pub struct WorkMarker {
    driver: &'static Driver,
    event: usize,
}

impl WorkMarker {
    /// Records the marker. The context must be current, and none of its streams may be capturing. With a driver before
    /// CUDA 12.5 it goes into the legacy null stream, and so does not wait for non-blocking streams.
    pub fn record(driver: &'static Driver, context: Context) -> Result<Self> {
        // SAFETY: the result is a handle, and the driver checks the context.
        unsafe {
            let marker = Self { driver, event: fetch!(driver, cuEventCreate(sys::CU_EVENT_DISABLE_TIMING))? };
            match call!(driver, cuCtxRecordEvent(context.0, marker.event)) {
                Err(Error::Missing(_)) => call!(driver, cuEventRecord(marker.event, 0)),
                result => result,
            }
            .map(|()| marker)
        }
    }

    /// Whether the work has finished. Fails if the work has failed.
    pub fn is_complete(&self) -> Result<bool> {
        // SAFETY: the event is ours.
        match unsafe { call!(self.driver, cuEventQuery(self.event)) } {
            Err(Error::Driver { code: sys::CUDA_ERROR_NOT_READY, .. }) => Ok(false),
            result => result.map(|()| true),
        }
    }
}

impl Drop for WorkMarker {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and the driver keeps it until it has completed.
        let _ = unsafe { call!(self.driver, cuEventDestroy_v2(self.event)) };
    }
}
