//! Keeps [CUPTI's leak](LaunchLeak) from growing the program, or warns of it.
//!
//! CUPTI's imports of `malloc` and `free` are patched. Outside the driver's graph functions, the leaking call gets the next
//! block of a small ring. Those blocks stay valid for ever, and all other calls are passed on.

use std::arch::naked_asm;
use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpuscope_cuda::{
    ApiDomain, CallbackEvent, CudaVersion, Cupti, CuptiClient, CuptiSwitch, LaunchLeak, LeakingCall, Subscription, sys,
};
use gpuscope_wire::records::problem;

use crate::connection::Connection;
use crate::fork_local::ForkLocal;
use crate::got_patching::patch_imports_of;

/// CUPTI keeps a launch's block until the next launch replaces it. A block is used again after this many launches.
const RING_BLOCKS: usize = 1 << 14;

/// What the leaking call gets, with the alignment that `malloc` gives.
#[repr(align(16))]
struct MallocBlock(UnsafeCell<[u8; LaunchLeak::BLOCK_BYTES]>);

// SAFETY: only CUPTI reads and writes a block.
unsafe impl Sync for MallocBlock {}

static CURRENT: ForkLocal<LeakWorkaround> = ForkLocal::new();
static RING: [MallocBlock; RING_BLOCKS] =
    [const { MallocBlock(UnsafeCell::new([0; LaunchLeak::BLOCK_BYTES])) }; RING_BLOCKS];
static USED_BLOCKS: AtomicUsize = AtomicUsize::new(0);
static LEAKING_RETURN_ADDRESS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// How many nested calls the thread is in that can make the blocks of a graph's nodes, which must last.
    static GRAPH_CALL_DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// What is done about the leak of this process's CUPTI.
pub enum LeakWorkaround {
    ReusesBlocks,
    /// The leaking call of this build is not known, so the first graph of a long run gives a warning.
    Warns {
        connection: &'static Connection,
        release: CudaVersion,
        warning: Once,
    },
}

impl LeakWorkaround {
    /// The workaround of this process, if it needs one.
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    pub fn init(connection: &'static Connection, cupti: &Cupti, subscription: &Subscription) {
        let Some(LaunchLeak { release, call_site }) = LaunchLeak::of(cupti) else { return };
        let is_long_run = connection.settings().monitor || connection.settings().on_demand;
        if call_site.is_some_and(|call_site| reuse_blocks(cupti, subscription, &call_site)) {
            CURRENT.get_or_init(|| Self::ReusesBlocks);
        } else if is_long_run && watch(cupti, subscription, |name| name.starts_with("cuGraphInstantiate")) {
            CURRENT.get_or_init(|| Self::Warns { connection, release, warning: Once::new() });
        }
    }

    /// Handles one of CUPTI's callbacks.
    pub fn handle(&self, event: &CallbackEvent) {
        let CallbackEvent::ForLeakWorkaround(call) = event else { return };
        match self {
            Self::ReusesBlocks => GRAPH_CALL_DEPTH
                .set(GRAPH_CALL_DEPTH.get().saturating_add_signed(if call.is_entering() { 1 } else { -1 })),
            Self::Warns { connection, release, warning } => {
                warning.call_once(|| connection.report(problem::CUPTI_LEAKS, &release.to_string()))
            }
        }
    }
}

/// Asks for the callbacks of the chosen driver functions, and returns whether all of them will come.
fn watch(cupti: &Cupti, subscription: &Subscription, is_chosen: fn(&str) -> bool) -> bool {
    cupti.api_functions(ApiDomain::Driver).into_iter().filter(|(_, name)| is_chosen(name)).all(|(id, _)| {
        let callback = CuptiSwitch::Callback { domain: sys::CUPTI_CB_DOMAIN_DRIVER_API, id };
        subscription.switch(CuptiClient::LeakWorkaround, callback, true).is_ok()
    })
}

/// Returns whether the leaking call now gets blocks of the ring.
fn reuse_blocks(
    cupti: &Cupti,
    subscription: &Subscription,
    LeakingCall { library, return_address }: &LeakingCall,
) -> bool {
    let is_graph_function =
        |name: &str| name.starts_with("cuGraph") && !name.starts_with("cuGraphics") && !name.contains("Get");
    // SAFETY: each replacement has the type of the function of its name.
    let patch = |name, replacement| unsafe { patch_imports_of(library, &[(name, replacement)]) } > 0;
    let is_ready = watch(cupti, subscription, is_graph_function)
        && patch(c"free", free as *const ())
        && patch(c"malloc", malloc as *const ());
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
        && GRAPH_CALL_DEPTH.get() == 0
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
