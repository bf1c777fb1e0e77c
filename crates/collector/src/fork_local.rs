//! Global state that a forked child does not inherit.
//!
//! The child's copies of the collector's locks may be held by threads that do not exist there. So all state with a lock
//! lives in a [`ForkLocal`], which is empty again after `fork`.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering};

/// The number of forks between the process that loaded this library and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// A `OnceLock` that each process initializes for itself. Its values are leaked.
pub struct ForkLocal<T>(AtomicPtr<Slot<T>>);

struct Slot<T> {
    /// The value of [`FORKS`] in the process that made the slot.
    forks: u32,
    value: OnceLock<T>,
}

impl<T: Send + Sync + 'static> ForkLocal<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    /// The value, if this very process has initialized it. This is safe in a signal handler.
    pub fn get(&self) -> Option<&'static T> {
        Self::own_slot(self.0.load(Ordering::Acquire))?.value.get()
    }

    pub fn get_or_init(&self, init: impl FnOnce() -> T) -> &'static T {
        let mut current = self.0.load(Ordering::Acquire);
        loop {
            if let Some(slot) = Self::own_slot(current) {
                return slot.value.get_or_init(init);
            }
            count_forks();
            let fresh = Box::into_raw(Box::new(Slot { forks: FORKS.load(Ordering::Acquire), value: OnceLock::new() }));
            let exchanged = self.0.compare_exchange(current, fresh, Ordering::AcqRel, Ordering::Acquire);
            current = exchanged.map_or_else(|winner| winner, |_| fresh);
        }
    }

    fn own_slot(slot: *mut Slot<T>) -> Option<&'static Slot<T>> {
        // SAFETY: the pointer is null or to a leaked slot.
        unsafe { slot.as_ref() }.filter(|slot| slot.forks == FORKS.load(Ordering::Acquire))
    }
}

/// Registers the fork handler, once. A child inherits the registration.
fn count_forks() {
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::AcqRel);
    }
    if !IS_REGISTERED.swap(true, Ordering::AcqRel) {
        // SAFETY: the handler only adds to an atomic, and this library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forked_child_starts_empty_and_the_parent_keeps_its_value() {
        static VALUE: ForkLocal<u32> = ForkLocal::new();
        assert_eq!(VALUE.get_or_init(|| 1), &1);
        let mut status = 0;
        // SAFETY: the child takes no lock but the allocator's, which `fork` resets, and leaves through `_exit`.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(if VALUE.get().is_none() && *VALUE.get_or_init(|| 2) == 2 { 7 } else { 1 }),
                child => libc::waitpid(child, &mut status, 0),
            }
        };
        assert_eq!(libc::WEXITSTATUS(status), 7);
        assert_eq!(VALUE.get_or_init(|| 3), &1);
    }
}
