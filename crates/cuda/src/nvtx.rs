//! The program's side of NVTX, for ranges that Python makes. With no profiler, every call does nothing.

use std::ffi::{CString, c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::sys;

/// For each of NVTX's modules, from number one, its functions. A tool fills in those that it wants.
const FUNCTION_COUNTS: [usize; 6] = [15, 8, 14, 6, 15, 6];
const SLOTS: usize = 17;
const VERSION_TABLE: u32 = 3;
const VERSION: usize = 3;

static FUNCTIONS: [[AtomicUsize; SLOTS]; 6] = [const { [const { AtomicUsize::new(0) }; SLOTS] }; 6];

unsafe extern "C" fn module_table(module: u32, table: *mut *const usize, size: *mut u32) -> c_int {
    let Some(index) = (module as usize).checked_sub(1).filter(|index| *index < FUNCTIONS.len()) else { return 0 };
    let count = FUNCTION_COUNTS[index];
    let slot = |id| if (1..=count).contains(&id) { FUNCTIONS[index][id].as_ptr() as usize } else { 0 };
    // SAFETY: the tool passes places for both, or null, and the table is leaked.
    unsafe {
        table.as_mut().into_iter().for_each(|table| *table = Vec::from_iter((0..SLOTS).map(slot)).leak().as_ptr());
        size.as_mut().into_iter().for_each(|size| *size = count as u32 + 1);
    }
    1
}

extern "C" fn export_table(id: u32) -> *const usize {
    extern "C" fn note_tools_version(_: u32) {}
    // Each starts with its size.
    let table = match id {
        sys::NVTX_ETID_CALLBACKS => vec![16, module_table as *const () as usize],
        VERSION_TABLE => vec![24, VERSION, note_tools_version as *const () as usize],
        _ => return std::ptr::null(),
    };
    table.leak().as_ptr()
}

fn load_tool() -> Option<()> {
    type Initialize = unsafe extern "C" fn(extern "C" fn(u32) -> *const usize) -> c_int;
    // SAFETY: the variable names a tool for NVTX, whose entry has this type. It is never unloaded.
    unsafe {
        let tool = Box::leak(Box::new(libloading::Library::new(std::env::var_os("NVTX_INJECTION64_PATH")?).ok()?));
        (tool.get::<Initialize>(c"InitializeInjectionNvtx2").ok()?(export_table) != 0).then_some(())
    }
}

/// # Safety
/// `F` must be the type of that function of the core module.
unsafe fn function<F>(id: u32) -> Option<F> {
    static TOOL: OnceLock<Option<()>> = OnceLock::new();
    (*TOOL.get_or_init(load_tool))?;
    let address = FUNCTIONS[0][id as usize].load(Ordering::Relaxed);
    // SAFETY: the caller vouches for the type.
    (address != 0).then(|| unsafe { std::mem::transmute_copy(&address) })
}

/// # Safety
/// The function must take a C string and return `R`.
unsafe fn call_with_text<R>(id: u32, text: &str) -> Option<R> {
    // SAFETY: the caller vouches for the type, and the string outlives the call.
    unsafe {
        let function = function::<unsafe extern "C" fn(*const c_char) -> R>(id)?;
        Some(function(CString::new(text.replace('\0', " ")).ok()?.as_ptr()))
    }
}

pub fn push(name: &str) {
    // SAFETY: that is its type.
    unsafe { call_with_text::<c_int>(sys::NVTX_CBID_CORE_RangePushA, name) };
}

pub fn pop() {
    // SAFETY: that is its type.
    unsafe { function::<extern "C" fn() -> c_int>(sys::NVTX_CBID_CORE_RangePop) }.map(|pop| pop());
}

/// Starts a range, and returns the id that [`end`] takes.
pub fn start(name: &str) -> u64 {
    // SAFETY: that is its type.
    unsafe { call_with_text(sys::NVTX_CBID_CORE_RangeStartA, name) }.unwrap_or(0)
}

pub fn end(range: u64) {
    // SAFETY: that is its type.
    unsafe { function::<extern "C" fn(u64)>(sys::NVTX_CBID_CORE_RangeEnd) }.inspect(|end| end(range));
}
