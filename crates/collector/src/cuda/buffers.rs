//! The memory into which CUPTI writes its records.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpuscope_cuda::ActivityReader;
use rustc_hash::FxHashMap;

use super::Tracer;
use crate::link::{Link, lock};
use crate::{guarded, threads};

/// CUPTI holds a buffer back until all its work has finished, so a slow thread gets small ones and a fast one large.
const SMALLEST: usize = 8 << 10;
const LARGEST: usize = 512 << 10;
const GROW_BELOW_NS: u64 = 20_000_000;
const SHRINK_ABOVE_NS: u64 = 200_000_000;
/// Recycled buffers spare the program's threads their page faults.
const POOL_BYTES: usize = 8 << 20;
/// With this much waiting, records are dropped rather than piled up in the program's memory.
const BACKLOG_BYTES: usize = 48 << 20;

thread_local! {
    /// When this thread last asked for a buffer, and the size that it got.
    static LAST_REQUEST: Cell<(u64, usize)> = const { Cell::new((0, SMALLEST)) };
}

#[derive(Default)]
pub struct Buffers {
    pool: Mutex<Vec<Box<[u64]>>>,
    /// The addresses of the buffers that are out, each with how many had been lent before it.
    lent: Mutex<FxHashMap<usize, usize>>,
    lent_so_far: AtomicUsize,
    lent_bytes: AtomicUsize,
    /// The address of the buffer that the worker thread has, or zero.
    workers: AtomicUsize,
}

impl Buffers {
    pub fn are_all_back(&self) -> bool {
        self.lent_bytes.load(Ordering::Acquire) == 0
    }

    pub fn lent_so_far(&self) -> usize {
        self.lent_so_far.load(Ordering::Acquire)
    }

    /// Whether any of the first `count` that were lent has yet to be read.
    pub fn is_any_out_of(&self, count: usize) -> bool {
        lock(&self.lent).values().any(|earlier| *earlier < count)
    }

    pub fn worker_has_one(&self) -> bool {
        self.workers.load(Ordering::Acquire) != 0
    }

    pub fn has_backlog(&self) -> bool {
        self.lent_bytes.load(Ordering::Relaxed) > BACKLOG_BYTES
    }

    fn lend(&self, tracer: &Tracer) -> Box<[u64]> {
        let bytes = next_size();
        self.lent_bytes.fetch_add(bytes, Ordering::AcqRel);
        let recycled = {
            let mut pool = lock(&self.pool);
            pool.iter().rposition(|buffer| size_of_val(&**buffer) == bytes).map(|at| pool.remove(at))
        };
        let buffer = recycled.unwrap_or_else(|| zeroed(bytes));
        lock(&self.lent).insert(buffer.as_ptr().addr(), self.lent_so_far.fetch_add(1, Ordering::AcqRel));
        if tracer.is_worker(threads::current_tid()) {
            self.workers.store(buffer.as_ptr().addr(), Ordering::Release);
        } else {
            threads::introduce(tracer.link);
        }
        buffer
    }

    fn take_back(&self, mut buffer: Box<[u64]>) {
        let _ = self.workers.compare_exchange(buffer.as_ptr().addr(), 0, Ordering::AcqRel, Ordering::Relaxed);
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

fn zeroed(bytes: usize) -> Box<[u64]> {
    vec![0; bytes / size_of::<u64>()].into_boxed_slice()
}

fn next_size() -> usize {
    let (then, previous) = LAST_REQUEST.get();
    let now = gpuscope_wire::now();
    let size = match now - then {
        ..GROW_BELOW_NS => (previous * 4).min(LARGEST),
        GROW_BELOW_NS..SHRINK_ABOVE_NS => previous,
        SHRINK_ABOVE_NS.. => SMALLEST,
    };
    LAST_REQUEST.set((now, size));
    size
}

pub(super) fn tracer() -> Option<&'static Tracer> {
    Link::current()?.tracer.get()
}

/// A refusal would make CUPTI drop records, so even a forked child, which has no tracer, gets a buffer.
pub unsafe extern "C" fn request(start: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    let buffer = guarded(|| tracer().map(|tracer| tracer.buffers.lend(tracer))).unwrap_or_else(|| zeroed(SMALLEST));
    // SAFETY: CUPTI passes three places to fill.
    unsafe { (*size, *max_records, *start) = (size_of_val(&*buffer), 0, Box::into_raw(buffer).cast()) };
}

pub unsafe extern "C" fn complete(_context: usize, _stream: u32, start: *mut u8, size: usize, used: usize) {
    guarded(|| {
        // A tool that had CUPTI before us may have left buffers of its own in it.
        let tracer = tracer().filter(|tracer| lock(&tracer.buffers.lent).contains_key(&start.addr()))?;
        // SAFETY: CUPTI is delivering the buffer, and has filled this much of it.
        let mut reader =
            unsafe { ActivityReader::new(tracer.cupti, std::slice::from_raw_parts(start, used.min(size))) };
        // Reading calls CUPTI, so it happens before the translator is locked.
        let profiler = tracer.link.profiler.get();
        let records: Vec<_> = match tracer.guest.has_come() {
            true => tracer.guest.share(tracer, std::iter::from_fn(|| reader.next_with_bytes()).collect()),
            false => reader.by_ref().filter(|record| !profiler.is_some_and(|own| own.traces.take(record))).collect(),
        };
        tracer.count_dropped(reader.unread());
        lock(&tracer.translator).forward(tracer, &records);
        // SAFETY: this is the box that `request` gave away.
        tracer.buffers.take_back(unsafe { Box::from_raw(std::ptr::slice_from_raw_parts_mut(start.cast(), size / 8)) });
        Some(())
    });
}
