//! Finds out whether this user may read the GPU's hardware counters.

use super::procfs;

/// The advice that every message about forbidden counters ends with.
pub const PERMISSION_FIX: &str = "Use sudo, start the container with `--cap-add=SYS_ADMIN`, or set `options nvidia \
    NVreg_RestrictProfilingToAdminUsers=0` in /etc/modprobe.d and reboot";

const CAP_SYS_ADMIN: u64 = 1 << 21;

const CAP_PERFMON: u64 = 1 << 38;

/// Returns whether the driver restricts the counters to administrators, if it says so, and whether we are one.
pub fn counter_rights() -> (Option<bool>, bool) {
    let parameters = procfs::read("/proc/driver/nvidia/params").unwrap_or_default();
    let admin_only = parameters.lines().find_map(|line| line.strip_prefix("RmProfilingAdminOnly:"));
    let is_admin =
        procfs::own_mask("CapEff").is_some_and(|capabilities| capabilities & (CAP_SYS_ADMIN | CAP_PERFMON) != 0);
    (admin_only.map(|value| value.trim() == "1"), is_admin)
}

/// Returns whether the driver is known to refuse the counters to this process.
pub fn counters_are_forbidden() -> bool {
    counter_rights() == (Some(true), false)
}
