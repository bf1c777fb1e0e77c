//! Chooses the hooks that suit the loaded CUPTI.

use super::{hooks, hooks_v2};
use crate::cuda::Tracer;

/// Patches the CUPTI imports of all code that is loaded now.
pub fn install_hooks() {
    hooks::install();
    // A profiler may test its weak imports to find out whether CUPTI has these, so they must then stay null.
    if Tracer::current().is_some_and(|tracer| tracer.cupti.has_v2_activity_functions()) {
        hooks_v2::install();
    }
}
