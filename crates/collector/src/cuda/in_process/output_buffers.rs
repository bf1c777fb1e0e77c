//! Fills the in-process profiler's activity buffers, as CUPTI would.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use gpuscope_cuda::{BufferComplete, BufferCompleteV2, BufferRequest, BufferRequestV2, RawRecord, sys};

use crate::locking::lock;

const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// The profiler's functions that lend a buffer and take it back, in either of CUPTI's two forms.
#[derive(Clone, Copy)]
pub enum BufferCallbacks {
    V1(BufferRequest, BufferComplete),
    V2(BufferRequestV2, BufferCompleteV2),
}

impl BufferCallbacks {
    /// An address in the profiler's code.
    pub fn address(self) -> usize {
        match self {
            Self::V1(request, _) => request as usize,
            Self::V2(request, _) => request as usize,
        }
    }
}

struct Buffer {
    start: usize,
    size: usize,
    used: usize,
    /// The most records that the buffer may hold, or zero for no limit.
    max_records: usize,
    records: usize,
    callbacks: BufferCallbacks,
}

impl Buffer {
    fn has_room_for(&self, record: &RawRecord) -> bool {
        record.size() <= self.size - self.used && (self.max_records == 0 || self.records < self.max_records)
    }

    fn deliver(self) {
        let Self { start, size, used, .. } = self;
        let mut info =
            sys::BufferCompleteInfo { structSize: size_of::<sys::BufferCompleteInfo>(), ..Default::default() };
        // SAFETY: this is the profiler's own buffer, which goes back once, through the function that it gave for that.
        unsafe {
            match self.callbacks {
                BufferCallbacks::V1(_, complete) => complete(0, 0, start as *mut u8, size, used),
                BufferCallbacks::V2(_, complete) => complete(start as *mut u8, size, used, &mut info),
            }
        }
    }
}

/// The in-process profiler's buffers. Its callbacks may call the collector again, so no lock is held while they run.
#[derive(Default)]
pub struct OutputBuffers {
    functions: Mutex<Option<BufferCallbacks>>,
    /// The buffers that no thread is filling. They are kept until they are full, as PyTorch stops after a few dozen.
    open: Mutex<Vec<Buffer>>,
    /// Once the process is exiting, the profiler and its buffers may be gone, so records wait here in case it flushes.
    deferred: Mutex<Option<Vec<Vec<u8>>>>,
    threads_filling: AtomicUsize,
    dropped: AtomicUsize,
}

impl OutputBuffers {
    /// # Safety
    /// The functions must be as CUPTI wants them.
    pub unsafe fn register(&self, functions: BufferCallbacks) {
        *lock(&self.functions) = Some(functions);
    }

    fn request(&self) -> Option<Buffer> {
        let callbacks = (*lock(&self.functions))?;
        let (mut start, mut size, mut max_records) = (std::ptr::null_mut(), 0, 0);
        let mut info = sys::BufferRequestInfo { structSize: size_of::<sys::BufferRequestInfo>() };
        // SAFETY: it gets three places to fill.
        unsafe {
            match callbacks {
                BufferCallbacks::V1(request, _) => request(&mut start, &mut size, &mut max_records),
                BufferCallbacks::V2(request, _) => request(&mut start, &mut size, &mut max_records, &mut info),
            }
        }
        let buffer = Buffer { start: start as usize, size, used: 0, max_records, records: 0, callbacks };
        (!start.is_null()).then_some(buffer)
    }

    /// Makes sure that one buffer is open. PyTorch flushes only if CUPTI holds one of its buffers, and the records may
    /// all still be in the collector's.
    pub fn keep_one_open(&self) {
        if lock(&self.open).is_empty()
            && let Some(buffer) = self.request()
        {
            lock(&self.open).push(buffer);
        }
    }

    pub fn put(&self, records: &[RawRecord], convert_time: impl Fn(u64) -> u64) {
        let mut deferred = lock(&self.deferred);
        if let Some(deferred) = &mut *deferred {
            return deferred.extend(records.iter().map(|record| {
                let mut copy = vec![0; record.size()];
                record.copy_to(&mut copy, &convert_time);
                copy
            }));
        }
        self.threads_filling.fetch_add(1, Ordering::AcqRel);
        drop(deferred);
        self.fill(records, convert_time);
        self.threads_filling.fetch_sub(1, Ordering::AcqRel);
    }

    fn fill(&self, records: &[RawRecord], convert_time: impl Fn(u64) -> u64) {
        let mut current = lock(&self.open).pop();
        for record in records {
            if !current.as_ref().is_some_and(|buffer| buffer.has_room_for(record)) {
                std::mem::replace(&mut current, self.request()).into_iter().for_each(Buffer::deliver);
            }
            let Some(buffer) = current.as_mut().filter(|buffer| buffer.has_room_for(record)) else {
                self.count_dropped(1);
                continue;
            };
            // SAFETY: the profiler has lent us this memory, and only this thread has the buffer.
            let destination =
                unsafe { std::slice::from_raw_parts_mut((buffer.start + buffer.used) as *mut u8, record.size()) };
            record.copy_to(destination, &convert_time);
            (buffer.used, buffer.records) = (buffer.used + record.size(), buffer.records + 1);
        }
        lock(&self.open).extend(current);
    }

    pub fn count_dropped(&self, records: usize) {
        self.dropped.fetch_add(records, Ordering::Relaxed);
    }

    pub fn take_dropped_count(&self) -> usize {
        self.dropped.swap(0, Ordering::Relaxed)
    }

    pub fn defer_deliveries(&self) {
        lock(&self.deferred).get_or_insert_default();
        let deadline = Instant::now() + EXIT_TIMEOUT;
        while self.threads_filling.load(Ordering::Acquire) > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    /// Delivers all buffers. Call this only when the profiler asks for it, which shows that it still exists.
    pub fn deliver(&self) {
        let deferred = lock(&self.deferred).as_mut().map(std::mem::take).unwrap_or_default();
        self.fill(&deferred.iter().filter_map(|bytes| RawRecord::new(bytes)).collect::<Vec<_>>(), |time| time);
        let open = std::mem::take(&mut *lock(&self.open));
        open.into_iter().for_each(Buffer::deliver);
    }
}
