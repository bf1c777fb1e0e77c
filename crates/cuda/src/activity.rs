//! Reads the activity records in a buffer that CUPTI has filled.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use bytemuck::AnyBitPattern;

use crate::{ApiDomain, Cupti, sys};

const MAX_RECORD_BYTES: usize = 256;

/// One activity record. Fields that the loaded release of CUPTI lacks are zero.
#[derive(Debug)]
pub enum Activity<'a> {
    Api(ApiDomain, sys::ApiRecord),
    Kernel(sys::KernelRecord, &'a CStr),
    Memcpy(sys::MemcpyRecord),
    PeerMemcpy(sys::PeerMemcpyRecord),
    Memset(sys::MemsetRecord),
    Memory(sys::MemoryRecord, &'a CStr),
    Synchronization(sys::SynchronizationRecord),
    Event(sys::EventRecord),
    Graph(sys::GraphRecord),
    Context(sys::ContextRecord),
    Stream(sys::StreamRecord),
    UnifiedMemory(sys::UnifiedMemoryRecord),
    Other,
}

/// An iterator over the records of one activity buffer.
pub struct ActivityReader<'a> {
    cupti: &'a Cupti,
    buffer: &'a [u8],
    next: Option<usize>,
    unread: usize,
}

impl<'a> ActivityReader<'a> {
    /// # Safety
    /// `buffer` must be the used part of a buffer that `cupti` is delivering.
    pub unsafe fn new(cupti: &'a Cupti, buffer: &'a [u8]) -> Self {
        let mut reader = Self { cupti, buffer, next: None, unread: 0 };
        reader.next = reader.record_after(None);
        reader
    }

    /// A lower bound on the records that were lost behind an incomplete one, which CUPTI cannot step over.
    pub fn unread(&self) -> usize {
        self.unread
    }

    fn record_after(&mut self, offset: Option<usize>) -> Option<usize> {
        let base = self.buffer.as_ptr().cast_mut();
        let mut record = offset.map_or(std::ptr::null_mut(), |offset| base.wrapping_add(offset));
        // SAFETY: the buffer is CUPTI's, `record` is null or the record that it gave last, and it only reads them.
        let status = unsafe { self.cupti.functions.cuptiActivityGetNextRecord?(base, self.buffer.len(), &mut record) };
        if status == sys::CUPTI_ERROR_INVALID_KIND {
            // Two records do not count: the last one that was read, and the incomplete one, a call that has not
            // returned.
            self.unread = ((self.buffer.len() - offset.unwrap_or(0)) / MAX_RECORD_BYTES).saturating_sub(2);
        }
        let next = record.addr().checked_sub(base.addr())?;
        (status == sys::CUPTI_SUCCESS && next < self.buffer.len() && Some(next) > offset).then_some(next)
    }

    fn name(&self, pointer: usize) -> &'a CStr {
        // SAFETY: CUPTI keeps the names that a record points to while it delivers the buffer.
        if pointer == 0 { c"" } else { unsafe { CStr::from_ptr(pointer as *const c_char) } }
    }

    /// The next record, with the bytes that it was read from.
    pub fn next_with_bytes(&mut self) -> Option<(&'a [u8], Activity<'a>)> {
        let offset = self.next?;
        self.next = self.record_after(Some(offset));
        // The distance to the next record tells which fields this release has, with no table of versions.
        let bytes = &self.buffer[offset..self.next.unwrap_or(self.buffer.len())];
        Some((bytes, self.decode(bytes)))
    }

    fn decode(&self, bytes: &[u8]) -> Activity<'a> {
        match read::<u32>(bytes) {
            sys::CUPTI_ACTIVITY_KIND_RUNTIME => Activity::Api(ApiDomain::Runtime, read(bytes)),
            sys::CUPTI_ACTIVITY_KIND_DRIVER => Activity::Api(ApiDomain::Driver, read(bytes)),
            sys::CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL | sys::CUPTI_ACTIVITY_KIND_KERNEL => {
                let record: sys::KernelRecord = read(bytes);
                Activity::Kernel(record, self.name(record.name))
            }
            sys::CUPTI_ACTIVITY_KIND_MEMCPY => Activity::Memcpy(read(bytes)),
            sys::CUPTI_ACTIVITY_KIND_MEMCPY2 => Activity::PeerMemcpy(read(bytes)),
            sys::CUPTI_ACTIVITY_KIND_MEMSET => Activity::Memset(read(bytes)),
            sys::CUPTI_ACTIVITY_KIND_MEMORY2 => {
                let record: sys::MemoryRecord = read(bytes);
                Activity::Memory(record, self.name(record.name))
            }
            sys::CUPTI_ACTIVITY_KIND_SYNCHRONIZATION => Activity::Synchronization(read(bytes)),
            sys::CUPTI_ACTIVITY_KIND_CUDA_EVENT => Activity::Event(read(bytes)),
            sys::CUPTI_ACTIVITY_KIND_GRAPH_TRACE => Activity::Graph(read(bytes)),
            sys::CUPTI_ACTIVITY_KIND_CONTEXT => Activity::Context(read(bytes)),
            sys::CUPTI_ACTIVITY_KIND_STREAM => Activity::Stream(read(bytes)),
            sys::CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER => Activity::UnifiedMemory(read(bytes)),
            _ => Activity::Other,
        }
    }
}

impl<'a> Iterator for ActivityReader<'a> {
    type Item = Activity<'a>;

    fn next(&mut self) -> Option<Activity<'a>> {
        self.next_with_bytes().map(|(_, activity)| activity)
    }
}

/// Reads as much of a `T` as `bytes` holds, and leaves the rest zero.
fn read<T: AnyBitPattern>(bytes: &[u8]) -> T {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: the copy fits both sides, and any bytes are a valid `T`.
    unsafe {
        value.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len().min(size_of::<T>()));
        value.assume_init()
    }
}
