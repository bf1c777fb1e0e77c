//! The kernel's reports of each `fork`, `exec`, exit and loaded library among our descendants.
//!
//! They are the side-band records of a perf event that counts nothing. See `man perf_event_open`.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::libc;
use perf_event_open_sys::bindings as sys;

use crate::sources::perf_ring::{PerfRing, online_cpus, open_event};

/// The size of each CPU's ring. It holds some 500 records, and is drained as soon as it has one.
const RING_BYTES: usize = 64 << 10;
/// The size of a record with the longest path.
const MAX_RECORD_BYTES: usize = 4200;
/// The shortest time slice that the scheduler grants.
const SHORT_SLICE_NS: u64 = 100_000;

/// One side-band record of the kernel.
pub struct ProcessEvent {
    pub time: u64,
    pub pid: u32,
    pub kind: ProcessEventKind,
}

/// What has happened to a process.
pub enum ProcessEventKind {
    /// The process is new, or has a new thread if `parent` is the process itself.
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
    /// A ring was full, so events were dropped.
    Lost,
}

/// The events of the calling thread, and of all threads and processes that it starts from now on.
pub struct ProcessEvents {
    /// Each CPU's event, which can be polled, and its ring.
    rings: Vec<(OwnedFd, PerfRing)>,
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
        let open = |cpu| {
            let event = open_event(attributes, cpu)?;
            let ring = PerfRing::map(&event, RING_BYTES)?;
            Ok((event, ring))
        };
        Ok(Self { rings: online_cpus()?.into_iter().map(open).collect::<io::Result<_>>()? })
    }

    /// Appends the events that have come since the last call. Only one thread may do this at a time.
    pub fn drain_into(&self, events: &mut Vec<ProcessEvent>) {
        let mut bytes = Vec::new();
        for (_, ring) in &self.rings {
            ring.drain_into(&mut bytes);
            events.extend(parse(&bytes));
            // The kernel reports a loss only with the next record, which may never come.
            if bytes.len() + MAX_RECORD_BYTES > RING_BYTES {
                events.push(ProcessEvent { time: gpuscope_wire::now(), pid: 0, kind: ProcessEventKind::Lost });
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
        let mut attributes = std::mem::zeroed::<libc::sched_attr>();
        let size = size_of::<libc::sched_attr>();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0 {
            attributes.sched_runtime = SHORT_SLICE_NS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

/// Returns the CPU time that this thread has used.
pub fn thread_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live struct.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn parse(mut bytes: &[u8]) -> impl Iterator<Item = ProcessEvent> {
    let records = std::iter::from_fn(move || {
        let size = u16::from_ne_bytes(*bytes.get(6..)?.first_chunk()?);
        bytes.split_off(..usize::from(size)).filter(|record| !record.is_empty())
    });
    records.filter_map(parse_record)
}

/// Parses a record, which has a header of 8 bytes, a pid, its own fields, and the time.
fn parse_record(record: &[u8]) -> Option<ProcessEvent> {
    let (record, time) = record.split_last_chunk()?;
    let word = |at: usize| Some(u32::from_ne_bytes(*record.get(at..)?.first_chunk()?));
    let text =
        |at: usize| Some(String::from_utf8_lossy(record.get(at..)?.split(|byte| *byte == 0).next()?).into_owned());
    let flags = u32::from(u16::from_ne_bytes(*record.get(4..)?.first_chunk()?));
    let kind = match word(0)? {
        sys::PERF_RECORD_FORK => ProcessEventKind::Forked { parent: word(12)? },
        sys::PERF_RECORD_COMM if flags & sys::PERF_RECORD_MISC_COMM_EXEC != 0 => {
            ProcessEventKind::Executed { name: text(16)? }
        }
        sys::PERF_RECORD_MMAP => ProcessEventKind::Mapped { path: text(40)? },
        sys::PERF_RECORD_EXIT => ProcessEventKind::ThreadEnded,
        sys::PERF_RECORD_LOST => ProcessEventKind::Lost,
        _ => return None,
    };
    Some(ProcessEvent { time: u64::from_ne_bytes(*time), pid: word(8)?, kind })
}
