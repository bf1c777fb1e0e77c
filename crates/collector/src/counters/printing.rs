//! Keeps the `printf` output of replayed kernels out of the program's standard output.
//!
//! The driver prints it to C's `stdout`, on whichever thread first sees that the kernel has ended. During a replay `stdout`
//! is a stream of ours, which drops the text of the replaying thread and of the driver, and passes on all other text.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use libc::FILE;

use super::work::LoadedKernel;
use crate::code_location;

#[repr(C)]
struct CookieFunctions {
    read: usize,
    write: unsafe extern "C" fn(*mut c_void, *const c_char, usize) -> isize,
    seek: usize,
    close: usize,
}

unsafe extern "C" {
    safe static stdout: AtomicPtr<FILE>;
    fn fopencookie(cookie: *mut c_void, mode: *const c_char, functions: CookieFunctions) -> *mut FILE;
}

static PROGRAM_STDOUT: AtomicPtr<FILE> = AtomicPtr::new(std::ptr::null_mut());

thread_local! {
    static IS_MUTED: Cell<bool> = const { Cell::new(false) };
}

/// While this lives, what the current thread or the driver prints to C's `stdout` is dropped. Only the thread that holds the
/// launch lock exclusively may create one, and only while the GPU is idle.
pub struct MutedStdout(());

impl MutedStdout {
    /// Mutes this thread if any of the kernels prints. Returns `None` if none does, or if the thread is already muted.
    pub fn if_any_prints(kernels: &[&LoadedKernel]) -> Option<Self> {
        let needed = kernels.iter().any(|loaded| loaded.code.prints) && !IS_MUTED.get();
        let filter = needed.then(filter).filter(|filter| !filter.is_null())?;
        IS_MUTED.set(true);
        PROGRAM_STDOUT.store(stdout.load(Ordering::Acquire), Ordering::Release);
        stdout.store(filter, Ordering::Release);
        Some(Self(()))
    }
}

impl Drop for MutedStdout {
    fn drop(&mut self) {
        stdout.store(PROGRAM_STDOUT.load(Ordering::Acquire), Ordering::Release);
        IS_MUTED.set(false);
    }
}

/// The stream that replaces `stdout`. It is never closed, as another thread may still hold it.
fn filter() -> *mut FILE {
    static FILTER: OnceLock<AtomicPtr<FILE>> = OnceLock::new();
    // SAFETY: the stream needs no cookie, and without a buffer it writes on the thread that prints.
    let open = || unsafe {
        let stream =
            fopencookie(std::ptr::null_mut(), c"w".as_ptr(), CookieFunctions { read: 0, write, seek: 0, close: 0 });
        if !stream.is_null() {
            libc::setvbuf(stream, std::ptr::null_mut(), libc::_IONBF, 0);
        }
        AtomicPtr::new(stream)
    };
    FILTER.get_or_init(open).load(Ordering::Relaxed)
}

unsafe extern "C" fn write(_cookie: *mut c_void, text: *const c_char, bytes: usize) -> isize {
    if IS_MUTED.get() {
        return bytes as isize;
    }
    if code_location::caller_of_libc().is_some_and(|file| file.starts_with("libcuda.so")) {
        log::debug!("the driver has printed a replayed kernel's text on another thread");
        return bytes as isize;
    }
    let stream = PROGRAM_STDOUT.load(Ordering::Acquire);
    // SAFETY: these are the bytes that a thread meant for that very stream. Its own `fflush` would reach only ours.
    unsafe {
        let written = libc::fwrite(text.cast(), 1, bytes, stream);
        libc::fflush(stream);
        written as isize
    }
}
