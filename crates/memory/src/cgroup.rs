//! Reads the memory limits of the process's cgroups, in version 1 or 2.

use std::fs;
use std::path::Path;

/// A cgroup that has a limit on memory. Both numbers are bytes.
pub(crate) struct Cgroup {
    pub limit: u64,
    pub used: Option<u64>,
}

impl Cgroup {
    /// The cgroups that limit this process, with their ancestors.
    pub fn of_process() -> Vec<Self> {
        Self::read(Path::new("/sys/fs/cgroup"), &fs::read_to_string("/proc/self/cgroup").unwrap_or_default())
    }

    /// `membership` lists cgroups as `/proc/self/cgroup` does.
    fn read(mount: &Path, membership: &str) -> Vec<Self> {
        let groups_of = |line: &str| {
            let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
            let (root, limit, used) = match controllers {
                "" => (mount.to_owned(), "memory.max", "memory.current"),
                _ if controllers.split(',').any(|name| name == "memory") => {
                    (mount.join("memory"), "memory.limit_in_bytes", "memory.usage_in_bytes")
                }
                _ => return None,
            };
            let read = |group: &Path| {
                let number = |file| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse().ok();
                Some(Self { limit: number(limit)?, used: number(used) })
            };
            Some(Vec::from_iter(Path::new(group.trim_start_matches('/')).ancestors().filter_map(read)))
        };
        membership.lines().filter_map(groups_of).flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_is_limited_by_its_ancestors_in_either_version() {
        let mount = tempfile::tempdir().unwrap();
        for (file, value) in [
            ("job/memory.max", "2000\n"),
            ("job/memory.current", "1500\n"),
            ("memory/memory.usage_in_bytes", "100\n"),
            ("job/step/memory.max", "max\n"),
            ("job/step/task/memory.max", "3000\n"),
            ("memory/memory.limit_in_bytes", "500\n"),
        ] {
            let path = mount.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, value).unwrap();
        }
        let groups = |membership| {
            Vec::from_iter(Cgroup::read(mount.path(), membership).iter().map(|group| (group.limit, group.used)))
        };
        assert_eq!(groups("0::/job/step/task\n"), [(3000, None), (2000, Some(1500))]);
        // A container sees its own cgroup at the root of the mount, and its path from the host.
        assert_eq!(groups("5:cpu:/job\n4:memory:/docker/1f\n0::/\n"), [(500, Some(100))]);
        assert_eq!(groups("5:cpu:/job\n0::/\n"), []);
    }
}
