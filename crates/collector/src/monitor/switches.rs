//! Turns the callbacks of driver functions on and off while the program is between two calls.
//!
//! If a callback is switched while its function runs, CUPTI can miss one end of that call. It then gives all later calls of
//! the thread the same correlation id.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::cuda::Tracer;
use crate::exit;
use crate::locking::lock;

/// How long the program gets to return from a call. After that it is probably idle.
const TIMEOUT: Duration = Duration::from_millis(500);

/// The changes that wait for a thread of the program.
#[derive(Default)]
pub struct CallbackSwitches {
    /// The id of each function, with whether it is to have a callback.
    pending: Mutex<Vec<(u32, bool)>>,
    has_pending: AtomicBool,
}

impl CallbackSwitches {
    /// Hands changes to the next call that returns, and waits until they are made.
    pub fn request(&self, tracer: &Tracer, changes: Vec<(u32, bool)>) {
        *lock(&self.pending) = changes;
        self.has_pending.store(true, Ordering::Release);
        let deadline = Instant::now() + TIMEOUT;
        while self.has_pending.load(Ordering::Acquire) && Instant::now() < deadline && !exit::is_requested() {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.apply(tracer);
    }

    /// Makes the pending changes. A thread of the program calls this as a call returns.
    pub fn apply(&self, tracer: &Tracer) {
        if self.has_pending.load(Ordering::Acquire) {
            let mut pending = lock(&self.pending);
            pending.drain(..).for_each(|(id, is_on)| _ = tracer.subscription.watch_driver_function(id, is_on));
            self.has_pending.store(false, Ordering::Release);
        }
    }
}
