//! Our allocator asks for huge pages. Clearing one holds a core that the program may need, in a virtual machine for
//! tens of milliseconds, and rings overflow meanwhile.

use nix::sys::prctl::{get_thp_disable, set_thp_disable};

/// While it lives, this process gets no huge pages. The program does not inherit that.
pub struct SmallPages(());

impl SmallPages {
    /// `None` if that is so already, or cannot be changed.
    pub fn insist() -> Option<Self> {
        (get_thp_disable() == Ok(false) && set_thp_disable(true).is_ok()).then(|| Self(()))
    }
}

impl Drop for SmallPages {
    fn drop(&mut self) {
        let _ = set_thp_disable(false);
    }
}
