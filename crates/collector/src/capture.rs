//! Capture windows that the program opens and closes itself.

use std::sync::atomic::Ordering;

use crate::connection::Connection;
use crate::cuda::Tracer;

/// The value of [`Connection::held_window`] while the process is asking for a window.
const ASKING: u32 = u32::MAX;

/// Opens a capture window, or joins the open one. Returns whether this call made the process hold it. Tracing is on by
/// the time that it returns.
pub fn begin(connection: &Connection) -> bool {
    let state = connection.control.state();
    // The launcher may have closed the window that this process last held.
    let is_free = |held| held != ASKING && (held != state.windows || state.holders == 0 || held == 0);
    if connection
        .held_window
        .fetch_update(Ordering::AcqRel, Ordering::Acquire, |held| is_free(held).then_some(ASKING))
        .is_err()
    {
        return false;
    }
    let held = switch(|| connection.control.hold_window());
    connection.held_window.store(held.unwrap_or(0), Ordering::Release);
    match held {
        Some(window) => log::debug!("the program's trigger holds capture window {window}"),
        None => log::debug!("ignoring the program's trigger, as no more capture windows are allowed"),
    }
    held.is_some()
}

/// Releases the window that this process holds, unless the user has asked to ignore the end of the trigger.
pub fn end(connection: &Connection) {
    if !connection.settings().ignore_trigger_end
        && let Some(window) = take_window(connection)
    {
        switch(|| connection.control.release_window(window));
        log::debug!("the end of the program's trigger released capture window {window}");
    }
}

/// Releases the window of an exiting process, so that the others do not record forever. The last holder keeps it, as
/// closing the window would shut down a program that never asked to stop.
pub fn release_at_exit(connection: &Connection) {
    if connection.control.state().holders > 1
        && let Some(window) = take_window(connection)
    {
        connection.control.release_window(window);
    }
}

fn take_window(connection: &Connection) -> Option<u32> {
    connection
        .held_window
        .fetch_update(Ordering::AcqRel, Ordering::Acquire, |held| (held != 0 && held != ASKING).then_some(0))
        .ok()
}

fn switch<T>(change: impl FnOnce() -> T) -> T {
    match Tracer::current() {
        Some(tracer) => tracer.sync_with_control_after(change),
        None => change(),
    }
}
