//! The calls of `man ptrace` that the tracer needs.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::libc;

const GET_SYSCALL_INFO: u32 = 0x420e;
const OPTIONS: c_int = libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK;
/// The bit for 64-bit programs in the kernel's `AUDIT_ARCH` value. A 32-bit program numbers its calls differently.
const IS_64_BIT: u64 = 1 << 63;

/// # Safety
/// `address` and `data` must be what the request takes.
unsafe fn request(request: u32, tid: u32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: the caller vouches for the arguments.
    match unsafe { libc::syscall(libc::SYS_ptrace, request, tid, address, data) } {
        ..0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// The socket pair through which a new process sends its pid to the tracer, and waits to be seized.
pub struct PtraceHandshake(UnixStream, UnixStream);

/// The new process's end of a [`PtraceHandshake`].
pub struct TraceeHandshake(UnixStream);

impl PtraceHandshake {
    pub fn new() -> io::Result<Self> {
        UnixStream::pair().map(|(tracer, tracee)| Self(tracer, tracee))
    }

    pub fn tracee_end(&self) -> io::Result<TraceeHandshake> {
        self.1.try_clone().map(TraceeHandshake)
    }

    /// Waits for the pid and seizes that process. The process continues whether or not that succeeds.
    pub fn seize(self) -> (u32, io::Result<()>) {
        let Self(mut tracer, tracee) = self;
        drop(tracee);
        let mut pid = [0; 4];
        let received = tracer.read_exact(&mut pid);
        let pid = u32::from_ne_bytes(pid);
        // SAFETY: this request takes the options.
        let seized = received.and_then(|()| unsafe { request(libc::PTRACE_SEIZE, pid, 0, OPTIONS as usize) });
        let _ = tracer.write_all(&[0]);
        (pid, seized)
    }
}

impl TraceeHandshake {
    /// Makes the command's process do the handshake just before its `exec`.
    pub fn install(self, command: &mut Command) {
        let handshake = move || {
            (&self.0).write_all(&std::process::id().to_ne_bytes()).and_then(|()| (&self.0).read_exact(&mut [0]))
        };
        // SAFETY: the closure makes three system calls and nothing else, which is allowed after `fork`.
        unsafe { command.pre_exec(handshake) };
    }
}

/// The reason why `waitpid` has reported a thread.
pub enum PtraceStop {
    /// The thread has exited with this wait status. It may be an untraced child of ours.
    Ended(c_int),
    /// The thread is entering or leaving a system call.
    Call,
    Exec {
        former_tid: u32,
    },
    /// The thread is about to get this signal.
    Signal(c_int),
    /// The thread is in a group stop, as after Ctrl-Z.
    Suspended,
    Other,
}

/// Waits for the next thread to stop or exit. Returns `None` when no process is left.
pub fn wait() -> Option<(u32, PtraceStop)> {
    let mut status = 0;
    let tid = loop {
        // SAFETY: the pointer is to a live integer.
        match unsafe { libc::waitpid(-1, &mut status, libc::__WALL) } {
            ..0 if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            tid => break u32::try_from(tid).ok()?,
        }
    };
    let stop = match (status >> 16, libc::WSTOPSIG(status)) {
        _ if !libc::WIFSTOPPED(status) => PtraceStop::Ended(status),
        (0, signal) if signal == libc::SIGTRAP | 0x80 => PtraceStop::Call,
        (0, signal) => PtraceStop::Signal(signal),
        (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => PtraceStop::Suspended,
        (libc::PTRACE_EVENT_EXEC, _) => {
            let mut former = u64::from(tid);
            // SAFETY: this request stores one word.
            let _ = unsafe { request(libc::PTRACE_GETEVENTMSG, tid, 0, &raw mut former as usize) };
            PtraceStop::Exec { former_tid: former as u32 }
        }
        _ => PtraceStop::Other,
    };
    Some((tid, stop))
}

/// The side of a system call at which a thread has stopped.
pub enum SyscallStop {
    Entry { number: u64, first_argument: u64 },
    Exit,
}

pub fn syscall_stop(tid: u32) -> Option<SyscallStop> {
    // The words are the kind of stop with the architecture, two registers, the call's number, and its first argument.
    let mut words = [0_u64; 5];
    // SAFETY: this request stores at most the size that it is given.
    unsafe { request(GET_SYSCALL_INFO, tid, size_of_val(&words), &raw mut words as usize) }.ok()?;
    match words[0] as u8 {
        1 if words[0] & IS_64_BIT != 0 => Some(SyscallStop::Entry { number: words[3], first_argument: words[4] }),
        2 => Some(SyscallStop::Exit),
        _ => None,
    }
}

/// The way in which a stopped thread continues.
pub enum ResumeMode {
    /// Continue with this signal, or with none for zero.
    With(c_int),
    WhenContinued,
    Untraced,
}

/// Resumes a stopped thread. One that was killed meanwhile is reported by the next [`wait`].
pub fn resume(tid: u32, how: ResumeMode) {
    let (kind, signal) = match how {
        ResumeMode::With(signal) => (libc::PTRACE_SYSCALL, signal),
        ResumeMode::WhenContinued => (libc::PTRACE_LISTEN, 0),
        ResumeMode::Untraced => (libc::PTRACE_DETACH, 0),
    };
    // SAFETY: these requests take a signal.
    let _ = unsafe { request(kind, tid, 0, signal as usize) };
}

pub fn has_capabilities(file: &Path) -> bool {
    let Ok(file) = CString::new(file.as_os_str().as_bytes()) else { return false };
    // SAFETY: both are C strings, and a size of zero only asks for the length.
    unsafe { libc::getxattr(file.as_ptr(), c"security.capability".as_ptr(), std::ptr::null_mut(), 0) > 0 }
}

/// Stops a thread, calls `inspect` with its general registers, and lets it go on. If the thread does not stop in time,
/// it stays seized until the calling thread ends.
pub fn while_stopped<T>(tid: u32, inspect: impl FnOnce(&[u64]) -> Option<T>) -> Option<T> {
    const TIMEOUT: Duration = Duration::from_millis(100);
    let mut registers = [0_u64; 34];
    let mut place = libc::iovec { iov_base: registers.as_mut_ptr().cast(), iov_len: size_of_val(&registers) };
    // SAFETY: the requests take plain values, but for one that fills `place`. Zero is a valid `siginfo_t`.
    unsafe {
        request(libc::PTRACE_SEIZE, tid, 0, 0).and_then(|()| request(libc::PTRACE_INTERRUPT, tid, 0, 0)).ok()?;
        let (deadline, mut stop) = (Instant::now() + TIMEOUT, std::mem::zeroed::<libc::siginfo_t>());
        // The status of a thread that has ended is left for its parent.
        let flags = libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
        while libc::waitid(libc::P_PID, tid, &mut stop, flags) == 0 && stop.si_pid() == 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(100));
        }
        (stop.si_pid() != 0 && stop.si_code == libc::CLD_TRAPPED).then_some(())?;
        let is_read = request(libc::PTRACE_GETREGSET, tid, libc::NT_PRSTATUS as usize, (&raw mut place).addr()).is_ok();
        let result = is_read.then(|| inspect(&registers)).flatten();
        // A stop that is no event of ours is for a signal, which the thread must still get.
        let signal = if stop.si_status() >> 8 == 0 { stop.si_status() } else { 0 };
        let _ = request(libc::PTRACE_DETACH, tid, 0, signal as usize);
        result
    }
}
