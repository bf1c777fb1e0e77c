//! Takes the Python and native stacks of a process's threads once, without any effect that the process could notice.

use std::fs::File;
use std::os::unix::fs::FileExt;

use gpuscope_wire::stacks::Frame;
use syscalls::Sysno;

use super::cpu_sampling::{AddressSpace, BinaryCache, REGISTERS, StackSnapshot};
use super::python_sampling;
use super::system_calls::ptrace;
use crate::system::procfs;

const STACK_BYTES: usize = 512 << 10;
/// The system calls that go on unnoticed after their thread was stopped. Others, such as `epoll_wait`, would fail.
const RESTARTED_CALLS: [&str; 11] = [
    "futex",
    "nanosleep",
    "clock_nanosleep",
    "poll",
    "ppoll",
    "select",
    "pselect6",
    "wait4",
    "waitid",
    "sched_yield",
    "restart_syscall",
];

/// One function on a stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StackFrame {
    pub function: String,
    /// A Python file or a library.
    pub file: String,
    /// `None` for native code.
    pub line: Option<u32>,
}

impl StackFrame {
    /// Returns `None` for a native frame.
    pub fn of_python(frame: Frame) -> Option<Self> {
        let Frame::Python { function, file, line } = frame else { return None };
        Some(Self { function, file, line: Some(line) })
    }
}

/// The frames of one thread, from the innermost.
pub struct ThreadStack {
    pub tid: u32,
    pub frames: Vec<StackFrame>,
}

/// The Python stack of each thread that has one.
pub fn python_stacks(pid: u32) -> Vec<ThreadStack> {
    let stacks = python_sampling::stacks_of(pid).into_iter();
    Vec::from_iter(stacks.map(|(tid, frames)| ThreadStack {
        tid,
        frames: frames.into_iter().filter_map(StackFrame::of_python).collect(),
    }))
}

/// Unwinds native stacks, and keeps the tables of the libraries that it has read.
#[derive(Default)]
pub struct NativeStacks(BinaryCache);

impl NativeStacks {
    /// The stacks of the wanted threads of a process. A thread that cannot be read is left out.
    ///
    /// This must run on the thread that waits for the program, which would otherwise take a stop for the program's end.
    pub fn of(&mut self, pid: u32, is_wanted: impl Fn(u32) -> bool) -> Vec<ThreadStack> {
        let Ok(memory) = File::open(format!("/proc/{pid}/mem")) else { return Vec::new() };
        let tids = Vec::from_iter(procfs::thread_ids(pid).filter(|tid| is_wanted(*tid)));
        // The end of a tracing thread releases every thread that it has failed to detach from.
        let snapshots = std::thread::scope(|scope| {
            let take = || Vec::from_iter(tids.iter().filter_map(|tid| Some((*tid, snapshot(pid, *tid, &memory)?))));
            std::thread::Builder::new().spawn_scoped(scope, take).ok()?.join().ok()
        });
        let mut space = address_space(pid);
        let unwind = |(tid, snapshot): (u32, StackSnapshot)| {
            let frames = space.unwind(&snapshot, &mut self.0).into_iter().map(|frame| StackFrame {
                function: frame.function.map_or_else(|| format!("{:#x}", frame.address), |name| name.to_string()),
                file: frame.module.to_string(),
                line: None,
            });
            ThreadStack { tid, frames: frames.collect() }
        };
        snapshots.into_iter().flatten().map(unwind).collect()
    }
}

fn address_space(pid: u32) -> AddressSpace {
    let mut space = AddressSpace::default();
    for line in procfs::read(&format!("/proc/{pid}/maps")).unwrap_or_default().lines() {
        let hexadecimal = |text| u64::from_str_radix(text, 16).ok();
        if let [range, access, offset, _, _, path] = Vec::from_iter(line.splitn(6, ' '))[..]
            && access.contains('x')
            && let Some((Some(start), Some(end))) =
                range.split_once('-').map(|(start, end)| (hexadecimal(start), hexadecimal(end)))
        {
            space.map(start, end - start, hexadecimal(offset).unwrap_or(0), path.trim_start());
        }
    }
    space
}

/// Copies a thread's registers and stack. It is stopped for that only if it is running or in a call that restarts.
fn snapshot(pid: u32, tid: u32, memory: &File) -> Option<StackSnapshot> {
    let state = procfs::read(&format!("/proc/{pid}/task/{tid}/syscall"))?;
    let words = Vec::from_iter(state.split_whitespace());
    let call = words.first()?.parse().ok().and_then(Sysno::new);
    let with_stack = |registers: [u64; REGISTERS.len()]| {
        let mut stack = vec![0; STACK_BYTES];
        let length = memory.read_at(&mut stack, registers[REGISTERS.len() - 2]).ok()?;
        stack.truncate(length);
        Some(StackSnapshot { cpu: 0, period_ns: 0, is_in_kernel: false, registers, stack })
    };
    let may_stop = words == ["running"] || call.is_some_and(|call| RESTARTED_CALLS.contains(&call.name()));
    let stopped = may_stop.then(|| ptrace::while_stopped(tid, |all| with_stack(sampled_registers(all)))).flatten();
    stopped.or_else(|| {
        // The kernel shows only the stack pointer and the program counter, so code with frame pointers ends the stack.
        let mut registers = [0; REGISTERS.len()];
        for (register, word) in registers.iter_mut().rev().zip(words.iter().rev().take(2)) {
            *register = u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()?;
        }
        with_stack(registers)
    })
}

/// Picks [`REGISTERS`] from the general registers as `ptrace` gives them.
fn sampled_registers(all: &[u64]) -> [u64; REGISTERS.len()] {
    #[cfg(target_arch = "x86_64")]
    const INDICES: [usize; 3] = [4, 19, 16];
    #[cfg(target_arch = "aarch64")]
    const INDICES: [usize; 4] = [29, 30, 31, 32];
    INDICES.map(|index| all[index])
}
