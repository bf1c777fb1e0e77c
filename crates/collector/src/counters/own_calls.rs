//! Tells the collector's own driver calls from the program's, as both cause callbacks.

use std::cell::Cell;

use gpuscope_cuda::CallbackEvent;

thread_local! {
    /// Whether the driver calls that this thread is making are the collector's own.
    static IS_OURS: Cell<bool> = const { Cell::new(false) };
}

/// While this guard lives, the callbacks treat this thread's driver calls as the collector's own.
pub struct OwnCalls(bool);

impl OwnCalls {
    pub fn are_in_progress() -> bool {
        IS_OURS.get()
    }

    pub fn begin() -> Self {
        Self(IS_OURS.replace(true))
    }
}

impl Drop for OwnCalls {
    fn drop(&mut self) {
        IS_OURS.set(self.0);
    }
}

/// Whether a callback is for a driver call that the collector itself is making.
pub fn is_own_call(event: &CallbackEvent) -> bool {
    matches!(event, CallbackEvent::Call(_)) && IS_OURS.get()
}
