//! Tells the collector's own driver calls from the program's, as both cause callbacks.

use std::cell::Cell;
use std::collections::hash_map::Entry;
use std::sync::Mutex;

use gpuscope_cuda::{CallbackEvent, DriverCall};
use rustc_hash::FxHashMap;

use crate::cuda::Tracer;
use crate::fork_local::ForkLocal;
use crate::locking::lock;

/// The size limit of [`AWAITED_RECORDS`]. A lost record leaves an entry that nothing removes.
const MAX_AWAITED_RECORDS: usize = 1 << 16;

/// The number of own calls whose activity records have not come yet, by function id and correlation id. Calls within one
/// call of the runtime can share a correlation id.
static AWAITED_RECORDS: ForkLocal<Mutex<FxHashMap<(u32, u32), u32>>> = ForkLocal::new();

thread_local! {
    /// Whether the driver calls that this thread is making are the collector's own.
    static IS_OURS: Cell<bool> = const { Cell::new(false) };
}

/// While this guard lives, the callbacks treat this thread's driver calls as the collector's own.
pub struct OwnCalls(bool);

impl OwnCalls {
    pub fn are_in_progress() -> bool {
        IS_OURS.get()
    }

    pub fn begin() -> Self {
        Self(IS_OURS.replace(true))
    }
}

impl Drop for OwnCalls {
    fn drop(&mut self) {
        IS_OURS.set(self.0);
    }
}

/// Whether a callback is for a driver call that the collector itself is making.
pub fn is_own_call(event: &CallbackEvent) -> bool {
    matches!(event, CallbackEvent::Call(_)) && IS_OURS.get()
}

/// Enables the callback of each driver function that the timeline shows, so that no own call of it goes unnoticed.
pub fn watch_traced_functions(tracer: &Tracer) {
    // CUPTI names some functions for which it has no callback.
    tracer.traced_driver_functions().for_each(|id| _ = tracer.subscription.watch_driver_function(id, true));
}

/// Notes an own call that is entering, if the timeline would show it.
pub fn note_for_timeline(call: &DriverCall) {
    if Tracer::current().is_some_and(|tracer| tracer.is_tracing_driver_function(call.id)) {
        let mut awaited = lock(AWAITED_RECORDS.get_or_init(Mutex::default));
        if awaited.len() == MAX_AWAITED_RECORDS {
            awaited.clear();
        }
        *awaited.entry((call.id, call.correlation())).or_default() += 1;
    }
}

/// Whether the activity record of a driver call is that of an own call. Each record may be asked about once.
pub fn is_own_record(function: u32, correlation: u32) -> bool {
    let Some(mut awaited) = AWAITED_RECORDS.get().map(lock) else { return false };
    let Entry::Occupied(mut count) = awaited.entry((function, correlation)) else { return false };
    *count.get_mut() -= 1;
    if *count.get() == 0 {
        count.remove();
    }
    true
}
