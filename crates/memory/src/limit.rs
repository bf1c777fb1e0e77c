//! The tightest of the limits on the memory of the process.

use std::fmt;
use std::sync::LazyLock;

use crate::cgroup::Cgroup;
use crate::number_after;

/// A limit on memory, and what sets it.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub bytes: u64,
    source: &'static str,
}

impl Limit {
    /// The lowest of `ulimit -v`, `ulimit -d`, the limits of the process's cgroups and the machine's memory.
    pub fn of_process() -> Self {
        static LIMIT: LazyLock<Limit> = LazyLock::new(|| {
            let cgroups = Cgroup::of_process();
            let limits = [
                (number_after("/proc/meminfo", "MemTotal:").map(|kibibytes| kibibytes << 10), "the machine's memory"),
                (number_after("/proc/self/limits", "Max address space"), "ulimit -v"),
                (number_after("/proc/self/limits", "Max data size"), "ulimit -d"),
                (cgroups.iter().map(|group| group.limit).min(), "the cgroup of the container or job"),
            ];
            let known = limits.into_iter().filter_map(|(bytes, source)| Some(Limit { bytes: bytes?, source }));
            known.min_by_key(|limit| limit.bytes).unwrap_or(Limit { bytes: u64::MAX, source: "the address space" })
        });
        *LIMIT
    }

    pub(crate) fn is_ulimit(self) -> bool {
        self.source.starts_with("ulimit")
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the limit of {} MiB ({})", self.bytes >> 20, self.source)
    }
}
