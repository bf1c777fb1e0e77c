//! Gets the caller's process and thread ids without the two system calls that would be most of a record's cost.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering};

/// A cache of the process id that stays right after `fork`.
#[derive(Debug)]
pub(crate) struct Identity {
    /// The pid, in a page that `fork` clears. Kernels before 4.14 have no such pages.
    pid: Option<&'static AtomicU32>,
}

impl Identity {
    /// Maps a page that is never freed.
    pub fn new() -> Self {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: the kernel picks a free address and zeroes the page, which is never unmapped.
        let pid = unsafe {
            let page = libc::mmap(std::ptr::null_mut(), size_of::<AtomicU32>(), access, flags, -1, 0);
            let is_wiped =
                page != libc::MAP_FAILED && libc::madvise(page, size_of::<AtomicU32>(), libc::MADV_WIPEONFORK) == 0;
            NonNull::new(page.cast::<AtomicU32>()).filter(|_| is_wiped).map(|pid| pid.as_ref())
        };
        Self { pid }
    }

    /// The process and the thread. Until its `exec`, a child of `vfork` may pass for the thread that it has borrowed.
    pub fn get(&self) -> [u32; 2] {
        let kept = self.pid.zip(thread_known_to_libc());
        if let Some((pid, tid)) = kept
            && let pid @ 1.. = pid.load(Ordering::Relaxed)
        {
            return [pid, tid];
        }
        // SAFETY: neither call has arguments or can fail.
        let [pid, tid] = [libc::SYS_getpid, libc::SYS_gettid].map(|call| unsafe { libc::syscall(call) } as u32);
        // The C library does not learn of a bare `clone`.
        if let Some((kept_pid, _)) = kept.filter(|(_, known)| *known == tid) {
            kept_pid.store(pid, Ordering::Relaxed);
        }
        [pid, tid]
    }
}

/// Linux makes the id of a thread's CPU clock from the thread's own.
fn thread_known_to_libc() -> Option<u32> {
    let mut clock = 0;
    // SAFETY: the thread is alive, and the pointer is to a live value. It only reads the thread's descriptor.
    let failure = unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
    (failure == 0).then_some(!(clock >> 3) as u32)
}

#[cfg(test)]
mod tests {
    use nix::sys::wait::{WaitStatus, waitpid};
    use nix::unistd::{Pid, getpid, gettid};

    use super::*;

    fn is_right(identity: &Identity) -> bool {
        [identity.get(), identity.get()] == [[getpid(), gettid()].map(|id| id.as_raw() as u32); 2]
    }

    #[test]
    fn threads_and_children_are_told_apart() {
        let identity = Identity::new();
        assert!(is_right(&identity));
        assert!(std::thread::scope(|scope| scope.spawn(|| is_right(&identity)).join().unwrap()));
        // SAFETY: a child makes system calls only.
        let ways: [fn() -> i32; 2] =
            unsafe { [|| libc::fork(), || libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) as i32] };
        for start in ways {
            match start() {
                // SAFETY: it ends the child at once.
                0 => unsafe { libc::_exit(is_right(&identity).into()) },
                child => assert!(matches!(waitpid(Pid::from_raw(child), None), Ok(WaitStatus::Exited(_, 1)))),
            }
        }
    }
}
