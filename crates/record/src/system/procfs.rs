//! Reads the state of processes and threads from `/proc`.

use std::fs;

use rustc_hash::FxHashMap;

/// Some fields of the `stat` file of a process or thread.
#[derive(Debug, PartialEq, Eq)]
pub struct TaskStat {
    pub name: String,
    pub parent: u32,
    /// For an ordinary thread, the priority is 20 plus the nice value.
    pub priority: i64,
    pub is_running: bool,
}

impl TaskStat {
    pub fn process(pid: u32) -> Option<Self> {
        Self::thread(pid, pid)
    }

    pub fn thread(pid: u32, tid: u32) -> Option<Self> {
        Self::parse(&read(&format!("/proc/{pid}/task/{tid}/stat"))?)
    }

    fn parse(stat: &str) -> Option<Self> {
        // The name may itself hold spaces and parentheses.
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        // A process whose first thread has ended shows as a zombie while the others run.
        let is_running = !matches!(*fields.first()?, "Z" | "X") || fields.get(17)?.parse::<u32>().ok()? > 1;
        Some(Self {
            name: name.to_owned(),
            parent: fields.get(1)?.parse().ok()?,
            priority: fields.get(15)?.parse().ok()?,
            is_running,
        })
    }
}

pub fn read(path: &str) -> Option<String> {
    fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// Returns the pid of a thread. For a thread that has exited, it returns the tid.
pub fn process_of(tid: u32) -> u32 {
    let status = read(&format!("/proc/{tid}/status")).unwrap_or_default();
    status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok()).unwrap_or(tid)
}

/// Returns whether a process exists and has a thread that has not exited.
pub fn is_running(pid: u32) -> bool {
    TaskStat::process(pid).is_some_and(|task| task.is_running)
}

fn ids_in(folder: &str) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn thread_ids(pid: u32) -> impl Iterator<Item = u32> {
    ids_in(&format!("/proc/{pid}/task"))
}

pub fn process_ids() -> impl Iterator<Item = u32> {
    ids_in("/proc")
}

pub fn processes() -> impl Iterator<Item = (u32, TaskStat)> {
    process_ids().filter_map(|pid| Some((pid, TaskStat::process(pid)?))).filter(|(_, task)| task.is_running)
}

/// Returns the processes that our other threads have started for their own work, such as nvdisasm. The kernel reparents
/// orphans to the main thread, so they are not among these.
pub fn helpers() -> Vec<u32> {
    let ours = [std::process::id(), nix::unistd::gettid().as_raw() as u32];
    let others = ids_in("/proc/self/task").filter(|tid| !ours.contains(tid));
    let lists = Vec::from_iter(others.filter_map(|tid| read(&format!("/proc/self/task/{tid}/children"))));
    lists.iter().flat_map(|list| list.split_whitespace()).filter_map(|pid| pid.parse().ok()).collect()
}

/// Returns the running descendants of this process, without its helpers, the `excluded` processes, and the descendants
/// of either.
pub fn descendants(excluded: &[u32]) -> Vec<(u32, TaskStat)> {
    // The helpers are listed second, so that one that has only just started is not taken for part of the program.
    let all = Vec::from_iter(processes());
    let helpers = helpers();
    let mut children: FxHashMap<u32, Vec<(u32, TaskStat)>> = FxHashMap::default();
    for (pid, task) in all.into_iter().filter(|(pid, _)| !excluded.contains(pid) && !helpers.contains(pid)) {
        children.entry(task.parent).or_default().push((pid, task));
    }
    let mut found = children.remove(&std::process::id()).unwrap_or_default();
    let mut next = 0;
    while let Some((pid, _)) = found.get(next) {
        found.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    found
}

/// Returns a bit mask of this process from `/proc/self/status`, such as `SigIgn` or `CapEff`.
pub fn own_mask(name: &str) -> Option<u64> {
    let status = read("/proc/self/status")?;
    let mask = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}

/// Returns whether a process has a CUDA context, which maps the unified-memory device, and has not loaded `library`.
pub fn uses_cuda_without(pid: u32, library: &str) -> bool {
    read(&format!("/proc/{pid}/maps")).is_some_and(|maps| maps.contains("/dev/nvidia-uvm") && !maps.contains(library))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_anything() {
        let task = TaskStat::parse("7 (a) Z (b) S 3 7 7 0 -1 0 0 0 0 0 0 0 0 0 25 5 1 0 99").unwrap();
        assert_eq!(task, TaskStat { name: "a) Z (b".into(), parent: 3, priority: 25, is_running: true });
    }
}
