//! The pool of activity buffers into which CUPTI writes its records.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustc_hash::FxHashMap;

use crate::locking::lock;

/// CUPTI holds a buffer back until all its work has finished, so a slow thread gets small ones and a fast one large.
const MIN_BYTES: usize = 8 << 10;
const MAX_BYTES: usize = 512 << 10;
const GROW_BELOW_NS: u64 = 20_000_000;
const SHRINK_ABOVE_NS: u64 = 200_000_000;
/// Recycled buffers spare the program's threads their page faults.
const POOL_BYTES: usize = 8 << 20;
/// With this many bytes in unread buffers, records are dropped rather than piled up in the program's memory.
const BACKLOG_BYTES: usize = 48 << 20;

thread_local! {
    /// When this thread last asked for a buffer, and the size that it got.
    static LAST_REQUEST: Cell<(u64, usize)> = const { Cell::new((0, MIN_BYTES)) };
}

/// The activity buffers that are free, and those that CUPTI holds.
#[derive(Default)]
pub struct BufferPool {
    pool: Mutex<Vec<Box<[u64]>>>,
    /// The address of each buffer that CUPTI holds, with its sequence number.
    lent: Mutex<FxHashMap<usize, usize>>,
    lent_so_far: AtomicUsize,
    lent_bytes: AtomicUsize,
    /// The address of the buffer that the background thread has, or zero.
    worker_buffer: AtomicUsize,
}

impl BufferPool {
    pub fn are_all_back(&self) -> bool {
        self.lent_bytes.load(Ordering::Acquire) == 0
    }

    pub fn lent_so_far(&self) -> usize {
        self.lent_so_far.load(Ordering::Acquire)
    }

    /// Whether any of the first `count` buffers that were lent has yet to be read.
    pub fn is_any_out_of(&self, count: usize) -> bool {
        lock(&self.lent).values().any(|earlier| *earlier < count)
    }

    pub fn worker_has_one(&self) -> bool {
        self.worker_buffer.load(Ordering::Acquire) != 0
    }

    pub fn has_backlog(&self) -> bool {
        self.lent_bytes.load(Ordering::Relaxed) > BACKLOG_BYTES
    }

    pub fn has_lent(&self, address: usize) -> bool {
        lock(&self.lent).contains_key(&address)
    }

    /// Returns a zeroed buffer for the calling thread.
    pub fn lend(&self, is_worker: bool) -> Box<[u64]> {
        let bytes = next_size();
        self.lent_bytes.fetch_add(bytes, Ordering::AcqRel);
        let recycled = {
            let mut pool = lock(&self.pool);
            pool.iter().rposition(|buffer| size_of_val(&**buffer) == bytes).map(|at| pool.remove(at))
        };
        let buffer = recycled.unwrap_or_else(|| zeroed(bytes));
        lock(&self.lent).insert(buffer.as_ptr().addr(), self.lent_so_far.fetch_add(1, Ordering::AcqRel));
        if is_worker {
            self.worker_buffer.store(buffer.as_ptr().addr(), Ordering::Release);
        }
        buffer
    }

    pub fn take_back(&self, mut buffer: Box<[u64]>) {
        let _ = self.worker_buffer.compare_exchange(buffer.as_ptr().addr(), 0, Ordering::AcqRel, Ordering::Relaxed);
        lock(&self.lent).remove(&buffer.as_ptr().addr());
        buffer.fill(0);
        self.lent_bytes.fetch_sub(size_of_val(&*buffer), Ordering::AcqRel);
        let mut pool = lock(&self.pool);
        pool.push(buffer);
        while pool.iter().map(|buffer| size_of_val(&**buffer)).sum::<usize>() > POOL_BYTES {
            pool.remove(0);
        }
    }
}

/// A buffer that belongs to no pool, for a process that has none.
pub fn unpooled() -> Box<[u64]> {
    zeroed(MIN_BYTES)
}

fn zeroed(bytes: usize) -> Box<[u64]> {
    vec![0; bytes / size_of::<u64>()].into_boxed_slice()
}

fn next_size() -> usize {
    let (then, previous) = LAST_REQUEST.get();
    let now = gpuscope_wire::now();
    let size = match now - then {
        ..GROW_BELOW_NS => (previous * 4).min(MAX_BYTES),
        GROW_BELOW_NS..SHRINK_ABOVE_NS => previous,
        SHRINK_ABOVE_NS.. => MIN_BYTES,
    };
    LAST_REQUEST.set((now, size));
    size
}
