//! What CUPTI's activity records say of a kernel. These are the serial ones, which add no instruction to it.

use std::collections::VecDeque;
use std::sync::Mutex;

use gpuscope_cuda::{Activity, ActivityReader, Cupti, Result, sys};
use gpuscope_wire::counters::KernelActivity;

use crate::guarded;
use crate::link::{Link, lock};

const BUFFER_WORDS: usize = 8 << 10;

/// With each kernel's start and name.
#[derive(Default)]
pub struct Traces(Mutex<Vec<(u64, String, KernelActivity)>>);

/// The kernels that ran, in order.
#[derive(Default)]
pub struct Traced(VecDeque<(u64, String, KernelActivity)>);

impl Traces {
    /// Beside a timeline, the records come through its buffers instead.
    pub fn prepare(cupti: &Cupti) -> Result<()> {
        // SAFETY: `request` hands out zeroed, aligned memory that only `complete` takes back.
        unsafe { cupti.register_zeroed_buffers(request, complete) }
    }

    /// Returns whether the record is one of these.
    pub fn take(&self, record: &Activity) -> bool {
        let Activity::Kernel(kernel @ sys::KernelRecord { kind: sys::CUPTI_ACTIVITY_KIND_KERNEL, .. }, name) = record
        else {
            return false;
        };
        let trace = KernelActivity {
            nanoseconds: kernel.end.saturating_sub(kernel.start),
            shared_memory_per_sm: kernel.sharedMemoryExecuted,
            cache_preference: kernel.cacheConfig & 0xf,
        };
        lock(&self.0).extend((kernel.start != 0).then(|| (kernel.start, name.to_string_lossy().into_owned(), trace)));
        true
    }

    pub fn start(&self, cupti: &Cupti) -> Result<()> {
        cupti.set_kind(sys::CUPTI_ACTIVITY_KIND_KERNEL, true)
    }

    /// Call once the GPU is idle.
    pub fn finish(&self, cupti: &Cupti) -> Traced {
        let _ = (cupti.flush_forced(), cupti.set_kind(sys::CUPTI_ACTIVITY_KIND_KERNEL, false));
        let mut kernels = std::mem::take(&mut *lock(&self.0));
        kernels.sort_by_key(|(start, ..)| *start);
        Traced(kernels.into())
    }
}

impl Traced {
    pub fn next_of(&mut self, kernel: &str) -> Option<KernelActivity> {
        let at = self.0.iter().position(|(_, name, _)| name == kernel)?;
        self.0.drain(..=at).next_back().map(|(.., trace)| trace)
    }
}

unsafe extern "C" fn request(start: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    let buffer = vec![0_u64; BUFFER_WORDS].into_boxed_slice();
    // SAFETY: CUPTI passes three places to fill.
    unsafe { (*size, *max_records, *start) = (size_of_val(&*buffer), 0, Box::into_raw(buffer).cast()) };
}

unsafe extern "C" fn complete(_context: usize, _stream: u32, start: *mut u8, size: usize, used: usize) {
    guarded(|| {
        let profiler = Link::current()?.profiler.get().filter(|_| size == BUFFER_WORDS * size_of::<u64>())?;
        // SAFETY: CUPTI is delivering the buffer, and has filled this much of it.
        let records = unsafe { ActivityReader::new(profiler.cupti, std::slice::from_raw_parts(start, used.min(size))) };
        records.for_each(|record| _ = profiler.traces.take(&record));
        // SAFETY: this is the box that `request` gave away.
        drop(unsafe { Box::from_raw(std::ptr::slice_from_raw_parts_mut(start.cast::<u64>(), BUFFER_WORDS)) });
        Some(())
    });
}
