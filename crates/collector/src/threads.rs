//! Identifies the program's threads, and starts the collector's own.

use std::cell::Cell;
use std::ffi::CStr;
use std::io;

use gpuscope_wire::records::Thread;

use crate::connection::Connection;

/// The name of the threads that we start.
pub const OWN_NAME: &str = "gpuscope";

thread_local! {
    /// The generation of the connection on which this thread was registered, and the thread's id at that time.
    static KNOWN: Cell<(u32, u32)> = const { Cell::new((0, 0)) };
}

pub fn current_tid() -> u32 {
    // SAFETY: this call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Returns this thread's id. The first call also sends its name, as the thread may end before the launcher can read it.
pub fn register_current(connection: &Connection) -> u32 {
    let (generation, tid) = KNOWN.get();
    if generation == connection.generation {
        return tid;
    }
    let tid = current_tid();
    KNOWN.set((connection.generation, tid));
    let mut name = [0_u8; 17];
    // SAFETY: the kernel writes at most 16 bytes of name; the other call takes plain values.
    let nice = unsafe {
        libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
        libc::getpriority(libc::PRIO_PROCESS, tid)
    };
    connection.send(&Thread { tid, nice }, CStr::from_bytes_until_nul(&name).unwrap_or_default().to_bytes());
    tid
}

/// Starts a thread that never receives the program's signals.
pub fn spawn_without_signals(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    without_signals(|| std::thread::Builder::new().name(OWN_NAME.into()).stack_size(8 << 20).spawn(work)).map(drop)
}

/// Calls `spawn` with all signals blocked, which the threads that it starts inherit.
pub fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: the sets are live, zero is a valid one, and the caller's mask is restored.
    unsafe {
        let (mut all, mut previous) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut previous);
        let spawned = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, std::ptr::null_mut());
        spawned
    }
}
