//! The launch lock, which keeps the program's other threads off the GPU while one thread measures.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::locking::lock;

/// A readers-writer lock that prefers readers. Calls that launch, copy or allocate hold it shared, and a measurement
/// holds it exclusively.
///
/// A waiting writer does not block new readers: the readers that it waits for may themselves be waiting, on the GPU,
/// for work that another thread has yet to launch.
#[derive(Default)]
pub struct LaunchLock {
    state: Mutex<LockState>,
    changed: Condvar,
}

#[derive(Default)]
struct LockState {
    readers: usize,
    has_writer: bool,
    waiters: usize,
}

/// A shared or exclusive hold on the launch lock, which is released on drop.
pub struct LaunchGuard<'g> {
    launch_lock: &'g LaunchLock,
    is_exclusive: bool,
}

/// The exclusive launch lock, if the call's work is measured as it runs or has just been replayed.
pub type ExclusiveGuard = Option<LaunchGuard<'static>>;

impl LaunchLock {
    pub fn lock_shared(&self) -> LaunchGuard<'_> {
        self.wait_while(Duration::MAX, |state| state.has_writer).readers += 1;
        LaunchGuard { launch_lock: self, is_exclusive: false }
    }

    /// Takes the lock exclusively. Returns `None` if it is not free within `timeout`.
    pub fn lock_exclusive(&self, timeout: Duration) -> Option<LaunchGuard<'_>> {
        let is_used = |state: &LockState| state.has_writer || state.readers > 0;
        let mut state = self.wait_while(timeout, is_used);
        (!is_used(&state)).then(|| {
            state.has_writer = true;
            LaunchGuard { launch_lock: self, is_exclusive: true }
        })
    }

    fn wait_while(&self, timeout: Duration, is_blocked: impl Fn(&LockState) -> bool) -> MutexGuard<'_, LockState> {
        let mut state = lock(&self.state);
        if is_blocked(&state) {
            state.waiters += 1;
            let waited = self.changed.wait_timeout_while(state, timeout, |state| is_blocked(state));
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            state.waiters -= 1;
        }
        state
    }
}

impl LaunchGuard<'_> {
    pub fn is_exclusive(&self) -> bool {
        self.is_exclusive
    }
}

impl Drop for LaunchGuard<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.launch_lock.state);
        match self.is_exclusive {
            true => state.has_writer = false,
            false => state.readers -= 1,
        }
        // Waking is a system call, and most launches have nobody to wake.
        if state.waiters > 0 {
            self.launch_lock.changed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exclusive_lock_waits_for_every_other_holder() {
        let launch_lock = LaunchLock::default();
        let (first, second) = (launch_lock.lock_shared(), launch_lock.lock_shared());
        drop(first);
        assert!(launch_lock.lock_exclusive(Duration::from_millis(1)).is_none());
        drop(second);
        let exclusive = launch_lock.lock_exclusive(Duration::ZERO);
        assert!(exclusive.is_some() && launch_lock.lock_exclusive(Duration::ZERO).is_none());
    }
}
