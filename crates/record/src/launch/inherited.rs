//! The process state that gpuscope was started with, which the program must inherit unchanged.
//!
//! Rust's runtime ignores `SIGPIPE` and opens closed standard descriptors, the launcher handles signals and switches
//! huge pages off, and libraries such as the CUDA driver may raise limits or open files. So the state is saved before
//! any of that, and restored between `fork` and `exec`.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_ulong};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use nix::libc::{self, STDERR_FILENO, STDIN_FILENO, STDOUT_FILENO};
use nix::sys::resource::{Resource, setrlimit};

const LAST_SIGNAL: c_int = 64;
/// The kernel's `RLIM_NLIMITS`.
const RESOURCES: usize = 16;

/// The kernel's `struct sigaction`, which starts with the handler. The C library's functions hide two signals.
type KernelSigaction = [usize; 4];

static STATE: OnceLock<InheritedState> = OnceLock::new();
/// The inherited descriptors that this process still holds for a program.
static DESCRIPTORS: Mutex<Vec<Descriptor>> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
struct InheritedState {
    /// The ignored signals. Bit `n - 1` stands for signal `n`, as in `blocked`.
    ignored: u64,
    blocked: u64,
    limits: [Option<libc::rlimit>; RESOURCES],
    umask: libc::mode_t,
    allows_huge_pages: bool,
    is_subreaper: bool,
}

#[derive(Clone, Copy)]
struct Descriptor {
    number: RawFd,
    /// The initial file offset, if the file is open for reading only.
    input_offset: Option<libc::off_t>,
}

/// The part of [`save_inherited_state`] that must come before Rust's runtime starts. It allocates nothing.
///
/// It also prepares this process: `SIGCHLD` gets its default action, so that children can be waited for, `SIGPIPE` is
/// ignored, and closed standard descriptors are reserved, so that no file of ours takes their place.
pub extern "C" fn save_state_before_main() {
    STATE.get_or_init(|| {
        let state = InheritedState::read();
        set_ignored(libc::SIGCHLD, false);
        set_ignored(libc::SIGPIPE, true);
        for number in [STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO] {
            // SAFETY: the path is a C string. `open` takes the lowest free number, and `exec` closes it again.
            unsafe {
                if libc::fcntl(number, libc::F_GETFD) < 0 {
                    libc::open(c"/dev/null".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC);
                }
            }
        }
        state
    });
}

/// Saves the state that a launched program will inherit. Call it once, before the process has changed anything.
pub fn save_inherited_state() {
    save_state_before_main();
    *descriptors() = open_descriptors().into_iter().filter_map(Descriptor::if_inherited).collect();
    hide_descriptors_from_children();
}

/// Returns whether the program starts with this signal neither ignored nor blocked.
pub(crate) fn is_delivered(signal: c_int) -> bool {
    STATE.get().is_none_or(|state| (state.ignored | state.blocked) & bit(signal) == 0)
}

/// Ignores again the signals that were ignored at the start, such as `SIGHUP` under `nohup`. The launcher has handled
/// them in order to forward them.
pub(crate) fn ignore_signals_again() {
    let ignored = STATE.get().map_or(0, |state| state.ignored) & !bit(libc::SIGCHLD);
    // The C library has its own handlers for the first real-time signals.
    (1..=libc::SIGSYS).filter(|signal| ignored & bit(*signal) != 0).for_each(|signal| set_ignored(signal, true));
}

/// Makes the command's process start with the saved state, if there is one.
pub(crate) fn restore_in(command: &mut Command) {
    let Some(&state) = STATE.get() else { return };
    hide_descriptors_from_children();
    // We need several descriptors for each CPU, and the program gets its own limit back.
    if let Some(limit) = state.limits[libc::RLIMIT_NOFILE as usize] {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, limit.rlim_max, limit.rlim_max);
    }
    let numbers: Vec<RawFd> = descriptors().iter().map(|descriptor| descriptor.number).collect();
    let restore = move || {
        numbers.iter().for_each(|number| set_close_on_exec(*number, false));
        state.apply();
        Ok(())
    };
    // SAFETY: the closure only makes system calls, which is allowed after `fork`.
    unsafe { command.pre_exec(restore) };
}

/// Returns a path to each file that the program inherits as an open descriptor.
pub(crate) fn descriptor_paths() -> Vec<PathBuf> {
    descriptors().iter().map(|descriptor| format!("/proc/self/fd/{}", descriptor.number).into()).collect()
}

/// Moves inherited input files back to where they were, so that another run reads what the first one did.
pub(crate) fn rewind_inputs() {
    for Descriptor { number, input_offset } in descriptors().iter() {
        // SAFETY: the call takes only integers.
        input_offset.map(|offset| unsafe { libc::lseek(*number, offset, libc::SEEK_SET) });
    }
}

/// Closes our copies of the program's input and extra descriptors, so that a pipe or a lock ends when the program
/// closes it. No program can be launched properly afterwards.
///
/// With `standard_output`, that goes too if it is a pipe or a socket, and anything we print goes to standard error.
pub(crate) fn release_descriptors(standard_output: bool) {
    let Ok(null) = File::open("/dev/null") else { return };
    for Descriptor { number, .. } in descriptors().drain(..) {
        let replacement = match number {
            STDOUT_FILENO if standard_output && is_pipe_or_socket(number) => STDERR_FILENO,
            STDOUT_FILENO | STDERR_FILENO => continue,
            _ => null.as_raw_fd(),
        };
        // SAFETY: the number stays open, so nothing that refers to it can come to mean a file of ours.
        unsafe { libc::dup3(replacement, number, if number > STDERR_FILENO { libc::O_CLOEXEC } else { 0 }) };
    }
}

impl InheritedState {
    fn read() -> Self {
        let ignored = (1..=LAST_SIGNAL).filter(|signal| is_ignored(*signal)).map(bit).sum();
        let mut blocked = 0_u64;
        let mut subreaper: c_int = 0;
        // SAFETY: each pointer is to a live value of the size that its call stores.
        unsafe {
            libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_BLOCK, null::<u64>(), &raw mut blocked, size_of::<u64>());
            libc::prctl(libc::PR_GET_CHILD_SUBREAPER, &raw mut subreaper);
            let limits = std::array::from_fn(|resource| {
                let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
                (libc::getrlimit(resource as _, &mut limit) == 0).then_some(limit)
            });
            let umask = libc::umask(0);
            libc::umask(umask);
            let allows_huge_pages = prctl(libc::PR_GET_THP_DISABLE, 0) == 0;
            Self { ignored, blocked, limits, umask, allows_huge_pages, is_subreaper: subreaper != 0 }
        }
    }

    fn apply(&self) {
        (1..=LAST_SIGNAL).for_each(|signal| set_ignored(signal, self.ignored & bit(signal) != 0));
        // SAFETY: each pointer is to a live value of the size that its call reads.
        unsafe {
            for (resource, limit) in self.limits.iter().enumerate() {
                limit.as_ref().map(|limit| libc::setrlimit(resource as _, limit));
            }
            libc::umask(self.umask);
            if self.allows_huge_pages {
                prctl(libc::PR_SET_THP_DISABLE, 0);
            }
            prctl(libc::PR_SET_CHILD_SUBREAPER, self.is_subreaper.into());
            let mask = &raw const self.blocked;
            let size = size_of::<u64>();
            libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, mask, null_mut::<u64>(), size);
        }
    }
}

impl Descriptor {
    /// Returns `None` for a descriptor that is closed on `exec`, as it cannot have been inherited through one.
    fn if_inherited(number: RawFd) -> Option<Self> {
        // SAFETY: these calls take only integers.
        unsafe {
            let is_input = libc::fcntl(number, libc::F_GETFL) & libc::O_ACCMODE == libc::O_RDONLY;
            let input_offset = Some(libc::lseek(number, 0, libc::SEEK_CUR)).filter(|offset| is_input && *offset >= 0);
            (libc::fcntl(number, libc::F_GETFD) == 0).then_some(Self { number, input_offset })
        }
    }
}

fn descriptors() -> MutexGuard<'static, Vec<Descriptor>> {
    DESCRIPTORS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn open_descriptors() -> Vec<RawFd> {
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Helper processes must not hold the program's pipes, and the program must not get the files of our libraries.
fn hide_descriptors_from_children() {
    for number in open_descriptors().into_iter().filter(|number| *number > STDERR_FILENO) {
        set_close_on_exec(number, true);
    }
}

fn set_close_on_exec(number: RawFd, closes: bool) {
    // SAFETY: the call takes only integers.
    unsafe { libc::fcntl(number, libc::F_SETFD, if closes { libc::FD_CLOEXEC } else { 0 }) };
}

fn is_pipe_or_socket(number: RawFd) -> bool {
    fs::metadata(format!("/proc/self/fd/{number}"))
        .is_ok_and(|file| file.file_type().is_fifo() || file.file_type().is_socket())
}

fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

fn is_ignored(signal: c_int) -> bool {
    let mut action = KernelSigaction::default();
    // SAFETY: the kernel stores one action.
    unsafe {
        libc::syscall(libc::SYS_rt_sigaction, signal, null::<KernelSigaction>(), &raw mut action, size_of::<u64>())
    };
    action[0] == libc::SIG_IGN
}

fn set_ignored(signal: c_int, is_ignored: bool) {
    let action: KernelSigaction = [if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL }, 0, 0, 0];
    // SAFETY: the kernel reads one action, which names no function.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigaction,
            signal,
            &raw const action,
            null_mut::<KernelSigaction>(),
            size_of::<u64>(),
        )
    };
}

/// Calls `prctl` with an option that takes one integer.
fn prctl(option: c_int, value: c_ulong) -> c_int {
    // SAFETY: the arguments are integers, and the unused ones are zero, as the kernel demands.
    unsafe { libc::prctl(option, value, 0 as c_ulong, 0 as c_ulong, 0 as c_ulong) }
}
