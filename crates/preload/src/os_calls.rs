//! Wrappers of the C library's functions that can block.
//!
//! All take integers and pointers, seven at most, which travel in the same places, also to a variadic function. So one
//! signature passes them all on; a function with fewer gets a word of its caller's stack that it never reads. A
//! cancelled thread unwinds through a wrapper, which therefore has no destructors.

use std::sync::atomic::{AtomicBool, Ordering};

use gpuscope_wire::host::OsCall;
use gpuscope_wire::now;

use crate::producer;
use crate::symbols::Symbol;

type Arguments = [usize; 7];
type Function = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize, usize) -> isize;

struct WrappedFunction {
    name: &'static [u8],
    real: Symbol,
    /// Whether the result is an `int`, in which case the upper half of the register is undefined.
    returns_int: bool,
    /// The `trylock` form of a lock function. Locks are mostly free, and trying costs less than reading the clock.
    try_lock: Option<Symbol>,
}

unsafe fn call(function: &Symbol, [a, b, c, d, e, f, g]: Arguments) -> isize {
    // SAFETY: the caller vouches for the arguments, and every thread has an `errno`.
    unsafe {
        let Some(address) = function.address() else {
            *libc::__errno_location() = libc::ENOSYS;
            return -1;
        };
        std::mem::transmute::<usize, Function>(address)(a, b, c, d, e, f, g)
    }
}

/// Whether an uncontended lock is too quick to be recorded.
static SKIPS_FREE_LOCKS: AtomicBool = AtomicBool::new(false);

/// Tries to take a lock, and returns the result if it was free.
#[inline(always)]
unsafe fn try_lock(function: &WrappedFunction, lock: usize) -> Option<isize> {
    let address = function.try_lock.as_ref().filter(|_| SKIPS_FREE_LOCKS.load(Ordering::Relaxed))?.address()?;
    // SAFETY: the caller vouches for the lock, which is all that an attempt takes.
    let result = unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(usize) -> i32>(address)(lock) };
    matches!(result, 0 | libc::EOWNERDEAD).then_some(result as isize)
}

#[inline(never)]
unsafe fn forward(function: &WrappedFunction, arguments: Arguments) -> isize {
    // SAFETY: the arguments are the program's own for this function.
    let run = || unsafe { call(&function.real, arguments) };
    let wanted = producer::if_capturing().and_then(|producer| Some((producer, producer.control.settings().os_calls?)));
    let Some((producer, threshold)) = wanted else { return run() };
    let start = now();
    let result = run();
    let end = now();
    if end - start >= threshold && producer.control.state().is_capturing() {
        let result = if function.returns_int { result as i32 as i64 } else { result as i64 };
        producer.send(&OsCall { start, end, result }, function.name);
    }
    result
}

/// A fortified function, such as `__read_chk`, goes by its plain name.
const fn plain_name(symbol: &str) -> &[u8] {
    match symbol.as_bytes() {
        [b'_', b'_', name @ .., b'_', b'c', b'h', b'k'] | [b'_', b'_', name @ .., b'_', b'2'] | name => name,
    }
}

macro_rules! wrappers {
    ($($returns_int:literal: $($name:ident $([$try_lock:ident])?)+;)+) => {
        $($(
            mod $name {
                use super::*;

                pub static WRAPPED: WrappedFunction = WrappedFunction {
                    name: plain_name(stringify!($name)),
                    real: Symbol::new(stringify!($name), true),
                    returns_int: $returns_int,
                    try_lock: wrappers!(@try_lock $($try_lock)?),
                };

                wrappers!(@function $name $($try_lock)?);
            }
        )+)+

        static ALL: &[&WrappedFunction] = &[$($(&$name::WRAPPED),+),+];
    };
    (@function $name:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(
            a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize,
        ) -> isize {
            // SAFETY: the program calls this as the function of that name.
            unsafe { forward(&WRAPPED, [a, b, c, d, e, f, g]) }
        }
    };
    // A lock has one argument, so a free one need not keep the other registers.
    (@function $name:ident $try_lock:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(lock: usize) -> isize {
            // SAFETY: the program calls this as the function of that name.
            unsafe { try_lock(&WRAPPED, lock).unwrap_or_else(|| forward(&WRAPPED, [lock, 0, 0, 0, 0, 0, 0])) }
        }
    };
    (@try_lock) => { None };
    (@try_lock $name:ident) => { Some(Symbol::new(stringify!($name), true)) };
}

/// Resolves all wrapped functions now. A lookup takes the loader's lock, which a signal handler or a forked child must
/// not.
pub fn prepare(threshold: u64) {
    for symbol in ALL.iter().flat_map(|function| function.try_lock.iter().chain([&function.real])) {
        symbol.address();
    }
    SKIPS_FREE_LOCKS.store(threshold > 0, Ordering::Relaxed);
}

wrappers! {
    true:
        sleep usleep nanosleep clock_nanosleep pause sigwait sigwaitinfo sigtimedwait sigsuspend
        pthread_mutex_lock [pthread_mutex_trylock] pthread_mutex_timedlock pthread_mutex_clocklock
        pthread_rwlock_rdlock [pthread_rwlock_tryrdlock] pthread_rwlock_wrlock [pthread_rwlock_trywrlock]
        pthread_rwlock_timedrdlock pthread_rwlock_timedwrlock pthread_spin_lock [pthread_spin_trylock]
        pthread_cond_wait pthread_cond_timedwait pthread_cond_clockwait pthread_cond_signal pthread_cond_broadcast
        pthread_barrier_wait pthread_create pthread_join pthread_timedjoin_np
        sem_wait sem_timedwait sem_clockwait sem_open semop semtimedop
        wait waitpid waitid wait3 wait4 system pclose
        poll __poll_chk ppoll select pselect epoll_wait epoll_pwait epoll_ctl
        socket bind listen connect accept accept4 shutdown getaddrinfo getnameinfo sendmmsg recvmmsg
        open open64 __open_2 __open64_2 openat openat64 __openat_2 __openat64_2 creat creat64 close pipe pipe2 mkfifo
        ioctl fcntl fcntl64 flock lockf fsync fdatasync msync ftruncate ftruncate64 fallocate posix_fallocate
        stat stat64 lstat lstat64 fstat fstat64 fstatat fstatat64 rename unlink mkdir
        munmap mprotect mlock shmget shmdt shm_open
        fclose fflush;
    false:
        read __read_chk readv pread pread64 __pread_chk __pread64_chk preadv preadv64
        write writev pwrite pwrite64 pwritev pwritev64 sendfile sendfile64 splice
        recv __recv_chk recvfrom __recvfrom_chk recvmsg send sendto sendmsg process_vm_readv process_vm_writev
        mmap mmap64 mremap shmat
        fopen fopen64 fdopen popen fread __fread_chk fwrite fgets __fgets_chk getline getdelim;
}
