//! The tightest of the limits on the memory of the process.

use std::fmt;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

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
            let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
            let limits = [
                (number_after("/proc/meminfo", "MemTotal:").map(|kibibytes| kibibytes << 10), "the machine's memory"),
                (number_after("/proc/self/limits", "Max address space"), "ulimit -v"),
                (number_after("/proc/self/limits", "Max data size"), "ulimit -d"),
                (cgroup_limit(Path::new("/sys/fs/cgroup"), &cgroups), "the cgroup of the container or job"),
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

/// The lowest limit of the cgroups that `membership` lists as `/proc/self/cgroup` does, and of their ancestors.
fn cgroup_limit(mount: &Path, membership: &str) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse::<u64>().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    membership.lines().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_has_the_lowest_limit_among_its_ancestors_in_either_version() {
        let mount = tempfile::tempdir().unwrap();
        for (file, value) in [
            ("job/memory.max", "2000\n"),
            ("job/step/memory.max", "max\n"),
            ("job/step/task/memory.max", "3000\n"),
            ("memory/memory.limit_in_bytes", "500\n"),
        ] {
            let path = mount.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, value).unwrap();
        }
        assert_eq!(cgroup_limit(mount.path(), "0::/job/step/task\n"), Some(2000));
        // A container sees its own cgroup at the root of the mount, and its path from the host.
        assert_eq!(cgroup_limit(mount.path(), "5:cpu:/job\n4:memory:/docker/1f\n0::/\n"), Some(500));
        assert_eq!(cgroup_limit(mount.path(), "5:cpu:/job\n0::/\n"), None);
    }
}
