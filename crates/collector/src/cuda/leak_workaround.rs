//! Keeps [CUPTI's leak](LaunchLeak) from growing the program, or warns of it.
//!
//! CUPTI's imports of `malloc` and `free` are patched. Outside the driver's graph functions, the leaking call gets the next
//! block of a small ring. Those blocks stay valid for ever, and all other calls are passed on.

use std::arch::naked_asm;
use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpuscope_cuda::{ApiDomain, CudaVersion, CuptiClient, CuptiSwitch, DriverCall, LaunchLeak, LeakingCall, sys};
use gpuscope_wire::records::problem;

use super::Tracer;
use crate::got_patching::patch_imports_of;

/// CUPTI keeps a launch's block until the next launch replaces it. A block is used again after this many launches.
const RING_BLOCKS: usize = 1 << 14;

/// What the leaking call gets, with the alignment that `malloc` gives.
#[repr(align(16))]
struct MallocBlock(UnsafeCell<[u8; LaunchLeak::BLOCK_BYTES]>);

// SAFETY: only CUPTI reads and writes a block.
unsafe impl Sync for MallocBlock {}

static RING: [MallocBlock; RING_BLOCKS] =
    [const { MallocBlock(UnsafeCell::new([0; LaunchLeak::BLOCK_BYTES])) }; RING_BLOCKS];
static USED_BLOCKS: AtomicUsize = AtomicUsize::new(0);
static LEAKING_RETURN_ADDRESS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Whether the thread is in a function that can make the blocks of a graph's nodes, which must last.
    static IS_IN_GRAPH_FUNCTION: Cell<bool> = const { Cell::new(false) };
}

/// What is done about the leak of this process's CUPTI.
pub enum LeakWorkaround {
    ReusesBlocks,
    /// The leaking call of this build is not known, so the first graph of a long run gives a warning.
    Warns {
        release: CudaVersion,
        warning: Once,
    },
}

impl LeakWorkaround {
    /// Returns `None` if there is nothing to do. Replays of kernels make graphs inside callbacks, so they are left alone.
    pub fn start(tracer: &Tracer) -> Option<Self> {
        let settings = tracer.connection.settings();
        let LaunchLeak { release, call_site } = LaunchLeak::of(tracer.cupti).filter(|_| settings.counters.is_none())?;
        if call_site.is_some_and(|call_site| reuse_blocks(tracer, &call_site)) {
            return Some(Self::ReusesBlocks);
        }
        let is_long_run = settings.monitor || settings.on_demand;
        (is_long_run && watch(tracer, |name| name.starts_with("cuGraphInstantiate")))
            .then(|| Self::Warns { release, warning: Once::new() })
    }

    /// Handles the callback of a graph function.
    pub fn observe(&self, tracer: &Tracer, call: &DriverCall) {
        match self {
            Self::ReusesBlocks => IS_IN_GRAPH_FUNCTION.set(call.is_entering()),
            Self::Warns { release, warning } => {
                warning.call_once(|| tracer.connection.report(problem::CUPTI_LEAKS, &release.to_string()))
            }
        }
    }
}

/// Asks for the callbacks of the chosen driver functions, and returns whether all of them will come.
fn watch(tracer: &Tracer, is_chosen: fn(&str) -> bool) -> bool {
    let functions = tracer.cupti.api_functions(ApiDomain::Driver);
    functions.into_iter().filter(|(_, name)| is_chosen(name)).all(|(id, _)| {
        let callback = CuptiSwitch::Callback { domain: sys::CUPTI_CB_DOMAIN_DRIVER_API, id };
        tracer.subscription.switch(CuptiClient::LeakWorkaround, callback, true).is_ok()
    })
}

/// Returns whether the leaking call now gets blocks of the ring.
fn reuse_blocks(tracer: &Tracer, LeakingCall { library, return_address }: &LeakingCall) -> bool {
    let is_graph_function =
        |name: &str| name.starts_with("cuGraph") && !name.starts_with("cuGraphics") && !name.contains("Get");
    // SAFETY: each replacement has the type of the function of its name.
    let patch = |name, replacement| unsafe { patch_imports_of(library, &[(name, replacement)]) } > 0;
    let is_ready =
        watch(tracer, is_graph_function) && patch(c"free", free as *const ()) && patch(c"malloc", malloc as *const ());
    if is_ready {
        LEAKING_RETURN_ADDRESS.store(*return_address, Ordering::Relaxed);
    }
    is_ready
}

/// Jumps to [`allocate`], with the caller's return address as the second argument.
#[unsafe(naked)]
extern "C" fn malloc(bytes: usize) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("mov rsi, [rsp]", "jmp {}", sym allocate);
    #[cfg(target_arch = "aarch64")]
    naked_asm!("mov x1, x30", "b {}", sym allocate);
}

extern "C" fn allocate(bytes: usize, return_address: usize) -> *mut c_void {
    if return_address == LEAKING_RETURN_ADDRESS.load(Ordering::Relaxed)
        && bytes == LaunchLeak::BLOCK_BYTES
        && !IS_IN_GRAPH_FUNCTION.get()
    {
        return RING[USED_BLOCKS.fetch_add(1, Ordering::Relaxed) % RING_BLOCKS].0.get().cast();
    }
    // SAFETY: any size is valid.
    unsafe { libc::malloc(bytes) }
}

/// CUPTI frees the last launch's block when its context ends.
unsafe extern "C" fn free(block: *mut c_void) {
    if !RING.as_ptr_range().contains(&block.cast_const().cast()) {
        // SAFETY: this is CUPTI's own argument, and not one of our blocks.
        unsafe { libc::free(block) };
    }
}
