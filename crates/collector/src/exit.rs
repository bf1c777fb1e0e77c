//! Getting the last records out when the program ends.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::import_table;
use crate::link::Link;

/// The worker may be stuck behind a lock that the exiting thread holds.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct ExitState {
    has_worker: AtomicBool,
    requested: AtomicBool,
    allowed: AtomicBool,
}

impl ExitState {
    pub fn is_requested(&self) -> bool {
        self.requested.load(Ordering::Acquire)
    }

    pub fn allow(&self) {
        self.allowed.store(true, Ordering::Release);
    }
}

pub fn hand_over_before_exit(link: &Link) {
    link.exit.has_worker.store(true, Ordering::Release);
    // SAFETY: both functions have the right types, and this library is never unloaded.
    unsafe {
        libc::atexit(wait_for_worker);
        // Python's forked workers leave through `_exit`, which runs no handlers.
        import_table::redirect(&[c"_exit", c"_Exit"].map(|name| (name, exit_immediately as *const ())));
    }
}

/// Safe in a signal handler and after `vfork`, as `_exit` is: the worker does the work.
extern "C" fn wait_for_worker() {
    let Some(link) = Link::current().filter(|link| link.pid == std::process::id()) else { return };
    if !link.exit.has_worker.load(Ordering::Acquire) {
        return;
    }
    link.exit.requested.store(true, Ordering::Release);
    link.control.wake();
    let deadline = Instant::now() + PATIENCE;
    while !link.exit.allowed.load(Ordering::Acquire) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_micros(200));
    }
}

extern "C" fn exit_immediately(status: c_int) -> ! {
    static LEAVING: AtomicBool = AtomicBool::new(false);
    wait_for_worker();
    // SAFETY: both calls end the process.
    unsafe {
        // In a program that is not position-independent, our own `_exit` can lead back here through its import table.
        if LEAVING.swap(true, Ordering::Relaxed) {
            libc::syscall(libc::SYS_exit_group, status);
        }
        libc::_exit(status)
    }
}
