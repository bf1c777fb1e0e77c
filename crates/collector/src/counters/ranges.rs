//! Tracks the open NVTX ranges, and the replay range that one of them or `cudaProfilerStart` has begun.
//!
//! Both may exist before CUDA starts.

use std::cell::RefCell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use gpuscope_wire::counters::OpenRange;

use crate::connection::Connection;
use crate::fork_local::ForkLocal;
use crate::locking::lock;
use crate::threads;

/// An entry of a thread's stack of NVTX ranges.
struct StackedRange {
    domain: u32,
    range: OpenRange,
}

thread_local! {
    static PUSHED: RefCell<Vec<StackedRange>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work` on this thread's stack of pushed ranges. Returns `None` while the thread is being torn down.
fn with_stack<T>(work: impl FnOnce(&mut Vec<StackedRange>) -> Option<T>) -> Option<T> {
    PUSHED.try_with(|stack| work(&mut *stack.try_borrow_mut().ok()?)).ok()?
}

fn pushed_opener(connection: &Connection, stack: &[StackedRange], domain: u32) -> RangeOpener {
    RangeOpener::Pushed {
        tid: threads::register_current(connection),
        domain,
        depth: stack.iter().filter(|open| open.domain == domain).count(),
    }
}

/// The call that began a replay range. Only its counterpart ends the range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RangeOpener {
    ProfilerStart,
    Pushed { tid: u32, domain: u32, depth: usize },
    Started(u64),
}

/// The open start/end ranges of the process, and the range that range replay is measuring.
#[derive(Default)]
pub struct RangeTracker {
    started: Mutex<Vec<OpenRange>>,
    /// The current replay range, with the NVTX ranges that were open when it began.
    replay_range: Mutex<Option<(RangeOpener, Vec<OpenRange>)>>,
    awaits_work: AtomicBool,
}

impl RangeTracker {
    pub fn current() -> &'static Self {
        static CURRENT: ForkLocal<RangeTracker> = ForkLocal::new();
        CURRENT.get_or_init(Self::default)
    }

    /// Adds a range to the calling thread's stack.
    pub fn push(connection: &Connection, domain: u32, range: OpenRange) -> Option<RangeOpener> {
        with_stack(|stack| {
            let opener = pushed_opener(connection, stack, domain);
            stack.push(StackedRange { domain, range });
            Some(opener)
        })
    }

    /// Removes the calling thread's innermost range of a domain, and returns what its [`push`](Self::push) returned.
    pub fn pop(connection: &Connection, domain: u32) -> Option<RangeOpener> {
        with_stack(|stack| {
            stack.remove(stack.iter().rposition(|open| open.domain == domain)?);
            Some(pushed_opener(connection, stack, domain))
        })
    }

    pub fn start(&self, range: OpenRange) -> RangeOpener {
        let opener = RangeOpener::Started(range.id.unwrap_or_default());
        lock(&self.started).push(range);
        opener
    }

    pub fn end(&self, id: u64) -> RangeOpener {
        lock(&self.started).retain(|range| range.id != Some(id));
        RangeOpener::Started(id)
    }

    /// The call that began the current replay range, if there is one.
    pub fn opener(&self) -> Option<RangeOpener> {
        lock(&self.replay_range).as_ref().map(|(opener, _)| *opener)
    }

    pub fn clear_replay_range(&self) {
        *lock(&self.replay_range) = None;
    }

    /// The calling thread's pushed ranges, and then the process's start/end ranges.
    pub fn open_ranges(&self) -> Vec<OpenRange> {
        let mut ranges: Vec<OpenRange> =
            with_stack(|stack| Some(stack.iter().map(|open| open.range.clone()).collect())).unwrap_or_default();
        ranges.extend(lock(&self.started).iter().cloned());
        ranges
    }

    /// Begins a replay range. Replay ranges do not nest, so only the outermost counts.
    pub fn begin_replay_range(&self, opener: RangeOpener) {
        let ranges = self.open_ranges();
        let mut replay_range = lock(&self.replay_range);
        if replay_range.is_none() {
            *replay_range = Some((opener, ranges));
            self.awaits_work.store(true, Ordering::Release);
        }
    }

    /// Whether a replay range has had no work yet. Measuring starts at its first work, which identifies the GPU.
    pub fn awaits_work(&self) -> bool {
        self.awaits_work.load(Ordering::Acquire)
    }

    pub fn ranges_at_begin(&self) -> Vec<OpenRange> {
        lock(&self.replay_range).as_ref().map(|(_, ranges)| ranges.clone()).unwrap_or_default()
    }

    pub fn stop_awaiting_work(&self) {
        self.awaits_work.store(false, Ordering::Release);
    }
}
