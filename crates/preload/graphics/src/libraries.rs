//! Finds the real functions in the libraries that the program has loaded.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

type Lookup = unsafe extern "C" fn(*mut c_void, *const c_char) -> usize;

/// The version under which every glibc for this architecture has `dlsym`.
const DLSYM_VERSION: &CStr = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };

/// The C library's `dlsym`. Sanitizers and allocators get here before anything is set up, so it takes no lock.
pub fn real_dlsym() -> usize {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    if ADDRESS.load(Ordering::Relaxed) == 0 {
        // SAFETY: both are C strings.
        let found = unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), DLSYM_VERSION.as_ptr()) };
        ADDRESS.store(found as usize, Ordering::Relaxed);
    }
    ADDRESS.load(Ordering::Relaxed)
}

/// # Safety
/// `library` must be a handle that `dlsym` takes.
#[inline(never)]
pub unsafe fn symbol(library: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the caller vouches for the handle. `RTLD_NEXT` counts from the caller, so this must be no tail call.
    let found = unsafe { std::mem::transmute::<usize, Lookup>(real_dlsym())(library, name.as_ptr()) };
    Some(std::hint::black_box(found)).filter(|address| *address != 0)
}

/// The file that holds an address, and where it is loaded.
fn library_at(address: usize) -> Option<libc::Dl_info> {
    // SAFETY: zeros are a valid struct, which the call fills.
    unsafe {
        let mut info = std::mem::zeroed();
        (libc::dladdr(address as *const c_void, &mut info) != 0).then_some(info)
    }
}

pub fn is_ours(address: usize) -> bool {
    let base = |address| library_at(address).map(|library| library.dli_fbase);
    base(address) == base(is_ours as *const () as usize)
}

/// Looks a name up in a loaded library and those that it needs. If it is found, the library stays loaded for good.
unsafe fn symbol_in(path: *const c_char, name: &CStr) -> Option<usize> {
    // SAFETY: the caller vouches for the path, and the call loads nothing.
    unsafe {
        let library = Some(libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD)).filter(|own| !own.is_null())?;
        let found = symbol(library, name).filter(|address| !is_ours(*address));
        if found.is_none() {
            libc::dlclose(library);
        }
        found
    }
}

/// Looks a name up in the library that holds `address`.
pub fn symbol_beside(address: usize, name: &CStr) -> Option<usize> {
    // SAFETY: the loader's path is a C string.
    unsafe { symbol_in(library_at(address)?.dli_fname, name) }
}

/// Finds the function that one of our exports hides. It may be in a library that was opened privately, as Python opens
/// those of its modules.
pub fn find_real(name: &CStr) -> Option<usize> {
    unsafe extern "C" fn add(object: *mut libc::dl_phdr_info, _size: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader describes a loaded object, and passes our list back.
        unsafe { (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr((*object).dlpi_name).to_owned()) };
        0
    }
    // SAFETY: this is a handle of `dlsym`, the list outlives the call, and the paths are C strings.
    unsafe {
        if let Some(next) = symbol(libc::RTLD_NEXT, name) {
            return symbol_beside(next, name).or(Some(next));
        }
        let mut paths = Vec::<CString>::new();
        libc::dl_iterate_phdr(Some(add), (&raw mut paths).cast());
        // The libraries before ours have had the call already.
        let own = CStr::from_ptr(library_at(is_ours as *const () as usize)?.dli_fname);
        paths.iter().skip_while(|path| path.as_c_str() != own).skip(1).find_map(|path| symbol_in(path.as_ptr(), name))
    }
}
