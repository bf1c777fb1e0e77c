//! A record as CUPTI wrote it, to be passed on to another tool.

use std::mem::offset_of;

use crate::{ApiDomain, CuptiSwitch, sys};

/// The offsets of a kind's correlation id and of its times, the earliest first.
#[derive(Clone, Copy, Debug)]
struct Layout {
    correlation: Option<usize>,
    times: &'static [usize],
}

macro_rules! layout {
    ($record:ident: $($time:ident),+) => {
        Layout {
            correlation: Some(offset_of!(sys::$record, correlationId)),
            times: &[$(offset_of!(sys::$record, $time)),+],
        }
    };
}

fn layout(kind: u32) -> Option<Layout> {
    const OVERHEAD_TIMES: &[usize] = &[offset_of!(sys::OverheadRecord, start), offset_of!(sys::OverheadRecord, end)];
    Some(match kind {
        sys::CUPTI_ACTIVITY_KIND_RUNTIME | sys::CUPTI_ACTIVITY_KIND_DRIVER => layout!(ApiRecord: start, end),
        sys::CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => layout!(KernelRecord: start, end, completed, queued, submitted),
        sys::CUPTI_ACTIVITY_KIND_MEMCPY => layout!(MemcpyRecord: start, end),
        sys::CUPTI_ACTIVITY_KIND_MEMCPY2 => layout!(PeerMemcpyRecord: start, end),
        sys::CUPTI_ACTIVITY_KIND_MEMSET => layout!(MemsetRecord: start, end),
        sys::CUPTI_ACTIVITY_KIND_MEMORY2 => layout!(MemoryRecord: timestamp),
        sys::CUPTI_ACTIVITY_KIND_SYNCHRONIZATION => layout!(SynchronizationRecord: start, end),
        sys::CUPTI_ACTIVITY_KIND_CUDA_EVENT => layout!(EventRecord: deviceTimestamp),
        sys::CUPTI_ACTIVITY_KIND_OVERHEAD => Layout { correlation: None, times: OVERHEAD_TIMES },
        sys::CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION => {
            Layout { correlation: Some(offset_of!(sys::ExternalCorrelationRecord, correlationId)), times: &[] }
        }
        _ => return None,
    })
}

/// The bytes of one activity record, of a kind whose timestamps can be located.
#[derive(Clone, Copy, Debug)]
pub struct RawRecord<'a> {
    bytes: &'a [u8],
    layout: Layout,
}

impl<'a> RawRecord<'a> {
    /// Whether the timestamps of this kind of record are known, so that they can be converted to another clock.
    pub fn knows(kind: u32) -> bool {
        layout(kind).is_some()
    }

    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        Some(Self { bytes, layout: layout(u32::from_ne_bytes(*bytes.first_chunk()?))? })
    }

    fn word(&self, offset: usize) -> Option<u32> {
        Some(u32::from_ne_bytes(*self.bytes.get(offset..)?.first_chunk()?))
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn kind(&self) -> u32 {
        self.word(0).unwrap_or_default()
    }

    /// The function, if this is the record of a call.
    pub fn function(&self) -> Option<CuptiSwitch> {
        Some(CuptiSwitch::Function(ApiDomain::of_kind(self.kind())?, self.word(offset_of!(sys::ApiRecord, cbid))?))
    }

    pub fn correlation(&self) -> Option<u32> {
        self.word(self.layout.correlation?)
    }

    pub fn start(&self) -> Option<u64> {
        let start = self.bytes.get(*self.layout.times.first()?..)?.first_chunk()?;
        Some(u64::from_ne_bytes(*start)).filter(|start| *start != 0)
    }

    /// Copies the record to a buffer of its size, and converts each timestamp. Zero, which means no time, stays zero.
    pub fn copy_to(&self, destination: &mut [u8], convert: impl Fn(u64) -> u64) {
        destination.copy_from_slice(self.bytes);
        for offset in self.layout.times {
            if let Some(time) = destination.get_mut(*offset..).and_then(|rest| rest.first_chunk_mut())
                && *time != [0; 8]
            {
                *time = convert(u64::from_ne_bytes(*time)).to_ne_bytes();
            }
        }
    }
}
