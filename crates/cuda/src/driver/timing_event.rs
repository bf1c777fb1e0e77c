//! CUDA events that tell when the GPU has reached a point of a stream.

use super::{Driver, Stream, fetch};
use crate::library::call;
use crate::{Error, Result, sys};

/// An event with a timestamp. It is never destroyed, and becomes invalid with its context.
#[derive(Debug)]
pub struct TimingEvent(usize);

impl Driver {
    /// Makes an event in the current context.
    pub fn create_timing_event(&self) -> Result<TimingEvent> {
        // SAFETY: the result is a handle.
        unsafe { fetch!(self, cuEventCreate(0)) }.map(TimingEvent)
    }

    /// # Safety
    /// The event's context and the stream must still exist.
    pub unsafe fn record_event(&self, event: &TimingEvent, stream: Stream) -> Result<()> {
        // SAFETY: the caller vouches for the handles.
        unsafe { call!(self, cuEventRecord(event.0, stream.0)) }
    }

    /// Whether the GPU has reached the event. Fails if work before it has failed.
    ///
    /// # Safety
    /// The event's context must still exist.
    pub unsafe fn has_reached(&self, event: &TimingEvent) -> Result<bool> {
        // SAFETY: the caller vouches for the handle.
        match unsafe { call!(self, cuEventQuery(event.0)) } {
            Err(Error::Driver { code: sys::CUDA_ERROR_NOT_READY, .. }) => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// The nanoseconds from one event that the GPU has reached to another.
    ///
    /// # Safety
    /// The events' context must still exist.
    pub unsafe fn time_between(&self, first: &TimingEvent, second: &TimingEvent) -> Result<i64> {
        // SAFETY: the caller vouches for the handles, and the result is a float.
        unsafe { fetch!(self, cuEventElapsedTime(first.0, second.0)) }.map(|ms: f32| (f64::from(ms) * 1e6) as i64)
    }

    /// Lets the calling thread query events without invalidating a graph that another thread is capturing.
    pub fn ignore_captures_of_other_threads(&self) -> Result<()> {
        let mut mode = sys::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the argument points to a live integer.
        unsafe { call!(self, cuThreadExchangeStreamCaptureMode(&mut mode)) }
    }
}
