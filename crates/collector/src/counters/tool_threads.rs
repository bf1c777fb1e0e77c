//! Tells the program's threads from those of CUDA, CUPTI and gpuscope.
//!
//! CUPTI's threads have the name of the thread that made them. But if the program's only thread is inside CUDA or
//! inside our code, every thread that appears meanwhile is a tool's.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustc_hash::FxHashSet;

use crate::fork_local::ForkLocal;
use crate::locking::lock;
use crate::threads;

/// The threads of this process that never run the program's code.
#[derive(Default)]
pub struct ToolThreads {
    known: Mutex<FxHashSet<u32>>,
    /// Whether the program's only thread is between [`Self::enter_tool`] and [`Self::leave_tool`].
    is_adopting: AtomicBool,
}

impl ToolThreads {
    pub fn current() -> &'static Self {
        static CURRENT: ForkLocal<ToolThreads> = ForkLocal::new();
        CURRENT.get_or_init(Self::default)
    }

    /// Whether the calling thread is the only one that runs the program's code.
    pub fn is_program_single_threaded(&self) -> bool {
        self.is_adopting.load(Ordering::Acquire) || self.unknown().is_some_and(|mut others| others.next().is_none())
    }

    /// Call on a thread of the program, before tool code that may start threads.
    pub fn enter_tool(&self) {
        self.is_adopting.store(self.is_program_single_threaded(), Ordering::Release);
    }

    pub fn leave_tool(&self) {
        if self.is_adopting.swap(false, Ordering::AcqRel) {
            let started = Vec::from_iter(self.unknown().into_iter().flatten());
            lock(&self.known).extend(started);
        }
    }

    /// The other threads that may be the program's. `None` if they cannot be listed.
    fn unknown(&self) -> Option<impl Iterator<Item = u32>> {
        let tasks = std::fs::read_dir("/proc/self/task").ok()?;
        let tids = tasks.filter_map(|task| task.ok()?.file_name().to_str()?.parse().ok());
        Some(
            tids.filter(|tid| {
                *tid != threads::current_tid() && !lock(&self.known).contains(tid) && !has_tool_name(*tid)
            }),
        )
    }
}

/// The driver names its threads `cuda-EvtHandlr`, and `cuda` with hexadecimal digits.
fn has_tool_name(tid: u32) -> bool {
    let name = std::fs::read_to_string(format!("/proc/self/task/{tid}/comm")).unwrap_or_default();
    let is_numbered = |digits: &str| digits.len() > 8 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    matches!(name.trim_end(), threads::OWN_NAME | "cuda-EvtHandlr")
        || name.trim_end().strip_prefix("cuda").is_some_and(is_numbered)
}
