//! Turns transparent huge pages off in the launcher while a program is recorded.
//!
//! Our allocator asks for huge pages. Clearing one occupies a core that the program may need, in a virtual machine for
//! tens of milliseconds, and the rings overflow meanwhile.

use nix::sys::prctl::{get_thp_disable, set_thp_disable};

/// A guard that keeps huge pages off in this process until it is dropped. The program does not inherit the setting.
pub struct HugePagesOff(());

impl HugePagesOff {
    /// Returns `None` if huge pages are off already, or cannot be turned off.
    pub fn new() -> Option<Self> {
        (get_thp_disable() == Ok(false) && set_thp_disable(true).is_ok()).then(|| Self(()))
    }
}

impl Drop for HugePagesOff {
    fn drop(&mut self) {
        let _ = set_thp_disable(false);
    }
}
