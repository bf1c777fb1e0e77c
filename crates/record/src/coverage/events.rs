//! The kernel's reports of each `fork`, `exec`, exit and loaded library among our descendants.
//!
//! They are the side-band records of a perf event that counts nothing. See `man perf_event_open`.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use memmap2::{MmapOptions, MmapRaw};
use nix::libc;
use perf_event_open_sys::bindings as sys;

/// For each CPU. It holds some 500 records, and is emptied as soon as it has one.
const RING_BYTES: usize = 64 << 10;
/// A record with the longest path.
const MAX_RECORD_BYTES: usize = 4200;
/// The shortest time slice that the scheduler grants.
const SHORT_SLICE_NS: u64 = 100_000;

/// One record of the kernel.
pub struct Event {
    pub time: u64,
    pub pid: u32,
    pub kind: EventKind,
}

/// What has happened to a process.
pub enum EventKind {
    /// It is new, or has a new thread if `parent` is itself.
    Forked {
        parent: u32,
    },
    Executed {
        name: String,
    },
    Mapped {
        path: String,
    },
    ThreadEnded,
    /// A ring was full.
    Lost,
}

/// The events of the calling thread, and of all threads and processes that it starts from now on.
pub struct ProcessEvents {
    rings: Vec<(OwnedFd, MmapRaw)>,
    page_bytes: usize,
}

impl ProcessEvents {
    pub fn open() -> io::Result<Self> {
        let mut attributes = sys::perf_event_attr {
            type_: sys::PERF_TYPE_SOFTWARE,
            size: size_of::<sys::perf_event_attr>() as u32,
            config: sys::PERF_COUNT_SW_DUMMY.into(),
            sample_type: sys::PERF_SAMPLE_TIME.into(),
            clockid: libc::CLOCK_MONOTONIC,
            ..Default::default()
        };
        attributes.__bindgen_anon_2.wakeup_watermark = 1;
        attributes.set_watermark(1);
        attributes.set_inherit(1);
        attributes.set_exclude_kernel(1);
        attributes.set_exclude_hv(1);
        attributes.set_use_clockid(1);
        attributes.set_sample_id_all(1);
        attributes.set_mmap(1);
        attributes.set_comm(1);
        attributes.set_comm_exec(1);
        attributes.set_task(1);
        // SAFETY: this call has no precondition.
        let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let open = |cpu| {
            let flags = sys::PERF_FLAG_FD_CLOEXEC.into();
            // SAFETY: the attributes are whole and state their size.
            let event = match unsafe { perf_event_open_sys::perf_event_open(&mut attributes, 0, cpu, -1, flags) } {
                ..0 => return Err(io::Error::last_os_error()),
                // SAFETY: the descriptor is new, and nothing else has it.
                descriptor => unsafe { OwnedFd::from_raw_fd(descriptor) },
            };
            let mapping = MmapOptions::new().len(page_bytes + RING_BYTES).map_raw(&event)?;
            Ok((event, mapping))
        };
        Ok(Self { rings: online_cpus()?.into_iter().map(open).collect::<io::Result<_>>()?, page_bytes })
    }

    /// Appends the events that have come since the last call. Only one thread may do this at a time.
    pub fn drain_into(&self, events: &mut Vec<Event>) {
        for (_, mapping) in &self.rings {
            let page = mapping.as_mut_ptr().cast::<sys::perf_event_mmap_page>();
            // SAFETY: both fields are aligned and in the mapping, and the kernel uses them as atomics too.
            let [head, tail] =
                unsafe { [&raw mut (*page).data_head, &raw mut (*page).data_tail].map(|at| AtomicU64::from_ptr(at)) };
            let (written, read) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
            // SAFETY: this is within the ring, and the kernel leaves it alone until the tail has moved on.
            let byte = |at: u64| unsafe { mapping.as_ptr().add(self.page_bytes + at as usize % RING_BYTES).read() };
            let bytes: Vec<u8> = (read..written).map(byte).collect();
            tail.store(written, Ordering::Release);
            events.extend(parse(&bytes));
            // The kernel reports a loss only with the next record, which may never come.
            if bytes.len() + MAX_RECORD_BYTES > RING_BYTES {
                events.push(Event { time: gpuscope_wire::now(), pid: 0, kind: EventKind::Lost });
            }
        }
    }
}

/// Waits for an event, for the timeout, or until `stop` can be read. Returns whether it can.
pub fn wait(events: Option<&ProcessEvents>, stop: BorrowedFd, timeout: Option<Duration>) -> bool {
    let rings = events.iter().flat_map(|events| &events.rings).map(|(event, _)| event.as_raw_fd());
    let entry = |fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
    let mut entries: Vec<_> = [stop.as_raw_fd()].into_iter().chain(rings).map(entry).collect();
    let timeout = timeout.map_or(-1, |timeout| timeout.as_millis() as i32);
    // SAFETY: the pointer and the length are those of the vector.
    unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as libc::nfds_t, timeout) };
    entries[0].revents != 0
}

/// Asks that this thread run as soon as it wakes, for no larger share of the CPU. Linux before 6.12 ignores that.
pub fn ask_for_low_latency() {
    // SAFETY: the struct is plain integers, and both calls are given its size.
    unsafe {
        let (mut attributes, size) = (std::mem::zeroed::<libc::sched_attr>(), size_of::<libc::sched_attr>());
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0 {
            attributes.sched_runtime = SHORT_SLICE_NS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

/// The CPU time that this thread has used.
pub fn thread_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live struct.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn online_cpus() -> io::Result<Vec<i32>> {
    let span = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    let list = std::fs::read_to_string("/sys/devices/system/cpu/online")?;
    let spans: Option<Vec<_>> = list.trim().split(',').map(span).collect();
    Ok(spans.ok_or(io::ErrorKind::InvalidData)?.into_iter().flatten().collect())
}

fn parse(mut bytes: &[u8]) -> impl Iterator<Item = Event> {
    let records = std::iter::from_fn(move || {
        let size = u16::from_ne_bytes(*bytes.get(6..)?.first_chunk()?);
        bytes.split_off(..usize::from(size)).filter(|record| !record.is_empty())
    });
    records.filter_map(parse_record)
}

/// A record is a header of 8 bytes, a pid, its own fields, and the time.
fn parse_record(record: &[u8]) -> Option<Event> {
    let (record, time) = record.split_last_chunk()?;
    let word = |at: usize| Some(u32::from_ne_bytes(*record.get(at..)?.first_chunk()?));
    let text =
        |at: usize| Some(String::from_utf8_lossy(record.get(at..)?.split(|byte| *byte == 0).next()?).into_owned());
    let flags = u32::from(u16::from_ne_bytes(*record.get(4..)?.first_chunk()?));
    let kind = match word(0)? {
        sys::PERF_RECORD_FORK => EventKind::Forked { parent: word(12)? },
        sys::PERF_RECORD_COMM if flags & sys::PERF_RECORD_MISC_COMM_EXEC != 0 => {
            EventKind::Executed { name: text(16)? }
        }
        sys::PERF_RECORD_MMAP => EventKind::Mapped { path: text(40)? },
        sys::PERF_RECORD_EXIT => EventKind::ThreadEnded,
        sys::PERF_RECORD_LOST => EventKind::Lost,
        _ => return None,
    };
    Some(Event { time: u64::from_ne_bytes(*time), pid: word(8)?, kind })
}
