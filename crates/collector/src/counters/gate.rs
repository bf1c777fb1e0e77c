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
pub struct Gate {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    sharers: usize,
    is_taken: bool,
    waiters: usize,
}

/// A shared or exclusive hold on the launch lock, which is released on drop.
pub struct Pass<'g> {
    gate: &'g Gate,
    is_sole: bool,
}

/// The exclusive launch lock, if the call's work is measured as it runs or has just been replayed.
pub type Measuring = Option<Pass<'static>>;

impl Gate {
    pub fn share(&self) -> Pass<'_> {
        self.wait_while(Duration::MAX, |state| state.is_taken).sharers += 1;
        Pass { gate: self, is_sole: false }
    }

    /// Takes the lock exclusively. Returns `None` if it is not free within `timeout`.
    pub fn take(&self, patience: Duration) -> Option<Pass<'_>> {
        let is_used = |state: &State| state.is_taken || state.sharers > 0;
        let mut state = self.wait_while(patience, is_used);
        (!is_used(&state)).then(|| {
            state.is_taken = true;
            Pass { gate: self, is_sole: true }
        })
    }

    fn wait_while(&self, patience: Duration, is_closed: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        if is_closed(&state) {
            state.waiters += 1;
            let waited = self.changed.wait_timeout_while(state, patience, |state| is_closed(state));
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            state.waiters -= 1;
        }
        state
    }
}

impl Pass<'_> {
    pub fn is_sole(&self) -> bool {
        self.is_sole
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.gate.state);
        match self.is_sole {
            true => state.is_taken = false,
            false => state.sharers -= 1,
        }
        // Waking is a system call, and most launches have nobody to wake.
        if state.waiters > 0 {
            self.gate.changed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nobody_is_alone_while_another_is_inside() {
        let gate = Gate::default();
        let (first, second) = (gate.share(), gate.share());
        drop(first);
        assert!(gate.take(Duration::from_millis(1)).is_none());
        drop(second);
        let sole = gate.take(Duration::ZERO);
        assert!(sole.is_some() && gate.take(Duration::ZERO).is_none());
    }
}
