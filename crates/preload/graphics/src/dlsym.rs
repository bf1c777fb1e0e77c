//! Gives the program our wrappers when it looks a function up with `dlsym`.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_void};

use crate::exports::wrapped;
use crate::libraries::{find_real, is_ours, real_dlsym, symbol};
use crate::{opengl, video};

/// Jumps to the function that [`choose_lookup`] returns. The real `dlsym` thus sees the program's return address, on
/// which the meaning of `RTLD_NEXT` and `RTLD_DEFAULT` depends.
#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn dlsym() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("push rdi", "push rsi", "push rax", "call {}", "pop rsi", "pop rsi", "pop rdi", "jmp rax", sym choose_lookup);
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        "stp x0, x1, [sp, #-32]!",
        "str x30, [sp, #16]",
        "bl {}",
        "mov x16, x0",
        "ldr x30, [sp, #16]",
        "ldp x0, x1, [sp], #32",
        "br x16",
        sym choose_lookup,
    );
}

unsafe extern "C" fn choose_lookup(library: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: the name is a C string, and its bytes are compared only up to the first that differs.
    let starts_with = |start: &[u8]| start.iter().enumerate().all(|(at, byte)| unsafe { *name.add(at) } as u8 == *byte);
    if name.is_null() || ![&b"gl"[..], b"egl", b"cuvid", b"NvEncode"].into_iter().any(starts_with) {
        return real_dlsym();
    }
    // SAFETY: as above.
    let name = unsafe { CStr::from_ptr(name) };
    let depends_on_caller = library == libc::RTLD_DEFAULT || library == libc::RTLD_NEXT;
    let is_known = opengl::is_known(name.to_bytes()) || video::observer(name.to_bytes()).is_some();
    if !is_known || depends_on_caller && find_real(name).is_some() {
        real_dlsym()
    } else {
        lookup as *const () as usize
    }
}

/// Answers `dlsym` for a function that we know. Our own export is found only if the real function exists.
unsafe extern "C" fn lookup(library: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: these are the program's own arguments.
    unsafe {
        let name = CStr::from_ptr(name);
        let wrapping = opengl::wrapping(name.to_bytes()).or_else(|| video::wrapping(name.to_bytes()));
        match symbol(library, name) {
            // This search fails too, and leaves the message for `dlerror`.
            Some(found) if is_ours(found) && find_real(name).is_none() => symbol(libc::RTLD_NEXT, name).unwrap_or(0),
            Some(found) if is_ours(found) => found,
            found => found.map_or(0, |real| wrapped(name, real, wrapping)),
        }
    }
}
