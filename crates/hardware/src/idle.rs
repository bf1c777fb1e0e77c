//! Waits for the GPU, with a timeout.

use std::time::{Duration, Instant};

use gpuscope_cuda::{Context, Driver, WorkMarker};

const POLL_INTERVALS: (Duration, Duration) = (Duration::from_micros(10), Duration::from_millis(2));

/// Waits for a context's work, and returns a marker of it if it is unfinished at the timeout. No stream may be
/// capturing.
pub fn unfinished_after(
    driver: &'static Driver,
    context: Context,
    timeout: Duration,
) -> gpuscope_cuda::Result<Option<WorkMarker>> {
    driver.in_context(context, || {
        let marker = WorkMarker::record(driver, context)?;
        let start = Instant::now();
        while !marker.is_complete()? {
            if start.elapsed() > timeout {
                return Ok(Some(marker));
            }
            std::thread::sleep((start.elapsed() / 8).clamp(POLL_INTERVALS.0, POLL_INTERVALS.1));
        }
        // This makes the driver print what the kernels have printed. It waits only for what the marker does not cover.
        driver.synchronize().map(|()| None)
    })?
}
