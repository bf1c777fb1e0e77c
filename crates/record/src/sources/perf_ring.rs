//! Opens perf events and reads their ring buffers, for CPU sampling and for process events. See `man perf_event_open`.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings as sys;

/// Returns the CPUs that are online, from the kernel's list such as `0-3,8`.
pub fn online_cpus() -> io::Result<Vec<i32>> {
    let span = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    let list = std::fs::read_to_string("/sys/devices/system/cpu/online")?;
    let spans: Option<Vec<_>> = list.trim().split(',').map(span).collect();
    Ok(spans.ok_or(io::ErrorKind::InvalidData)?.into_iter().flatten().collect())
}

/// Opens an event for the calling thread on one CPU, or on any CPU for -1.
pub fn open_event(mut attributes: sys::perf_event_attr, cpu: i32) -> io::Result<OwnedFd> {
    let flags = sys::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: the attributes are initialised and state their size.
    match unsafe { perf_event_open_sys::perf_event_open(&mut attributes, 0, cpu, -1, flags) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, and nothing else owns it.
        descriptor => Ok(unsafe { OwnedFd::from_raw_fd(descriptor) }),
    }
}

/// The ring buffer through which the kernel reports one perf event. It keeps the event alive without its descriptor.
pub struct PerfRing {
    mapping: MmapRaw,
    /// The size of the first page, which holds the head and the tail. The records follow it.
    page_bytes: usize,
}

impl PerfRing {
    /// Maps a ring with room for this many bytes of records, which must be a power of two pages.
    pub fn map(event: &OwnedFd, bytes: usize) -> io::Result<Self> {
        // SAFETY: this call has no precondition.
        let page_bytes = unsafe { nix::libc::sysconf(nix::libc::_SC_PAGESIZE) } as usize;
        Ok(Self { mapping: MmapOptions::new().len(page_bytes + bytes).map_raw(event)?, page_bytes })
    }

    /// Replaces `bytes` with the whole records that have come since the last call. Only one thread may call this at a
    /// time.
    pub fn drain_into(&self, bytes: &mut Vec<u8>) {
        let base = self.mapping.as_mut_ptr();
        let size = self.mapping.len() - self.page_bytes;
        let page = base.cast::<sys::perf_event_mmap_page>();
        // SAFETY: both fields are aligned and in the mapping, and the kernel uses them as atomics too.
        let [head, tail] =
            unsafe { [&raw mut (*page).data_head, &raw mut (*page).data_tail].map(|at| AtomicU64::from_ptr(at)) };
        let (written, read) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
        let (start, length) = (read as usize % size, (written.wrapping_sub(read) as usize).min(size));
        let before_wrap = length.min(size - start);
        bytes.clear();
        for (offset, length) in [(start, before_wrap), (0, length - before_wrap)] {
            // SAFETY: this is within the ring, and the kernel leaves it alone until the tail has moved on.
            bytes.extend_from_slice(unsafe { std::slice::from_raw_parts(base.add(self.page_bytes + offset), length) });
        }
        tail.store(written, Ordering::Release);
    }
}
