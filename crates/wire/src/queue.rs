//! One queue of small records that all processes of a run share, for code that may run anywhere.
//!
//! Sending takes no lock, allocates nothing and calls nothing that we wrap, so it is safe in a signal handler, in an
//! allocator and after `fork`. A thread that dies in the middle of it leaves one slot unusable, and blocks nobody.

use std::cell::UnsafeCell;
use std::fs::{self, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use nix::sys::resource::{Resource, getrlimit};

use crate::identity::Identity;
use crate::mapping::Mapping;
use crate::records::{Encoded, Fixed};
use crate::{ControlPage, host, now};

/// The environment variable that says where the queue is.
pub const QUEUE_VARIABLE: &str = "GPUSCOPE_QUEUE";

const BYTES: usize = 16 << 20;
const PAYLOAD_BYTES: usize = 116;
/// How long a full queue may block the program, once, before records are dropped.
const FULL_QUEUE_TIMEOUT_NS: u64 = 500_000_000;
/// How many slots the launcher has memory allocated for ahead of the program, which would otherwise wait for it.
const SLOTS_AHEAD: u64 = 2048;
/// Slots are released to the program in groups of this size, so that a blocked thread need not wait for the whole queue
/// to drain.
const SLOTS_PER_RELEASE: u64 = 1024;

const FREE: u32 = 0;
const FILLING: u32 = 1;
const READY: u32 = 2;
/// The low bits of a slot's state are one of the above. In a ready slot, the others are the low bits of its position.
const STATE_BITS: u32 = 2;

/// The state of a slot that holds the record of this position.
fn ready_state(position: u64) -> u32 {
    (position as u32) << STATE_BITS | READY
}

#[repr(C, align(128))]
struct Header {
    claimed: AtomicU64,
    dropped: AtomicU64,
    /// Tells this queue from that of a later process with the launcher's pid.
    token: AtomicU64,
    consumed: AtomicU64,
    congested: AtomicBool,
}

#[repr(C, align(128))]
struct Slot {
    state: AtomicU32,
    content: UnsafeCell<Content>,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Content {
    pid: u32,
    tid: u32,
    payload: [u8; PAYLOAD_BYTES],
}

/// One record from the queue, with the process and the thread that sent it.
pub struct QueueEntry<'a> {
    pub pid: u32,
    pub tid: u32,
    pub record: host::Record,
    pub text: &'a [u8],
}

#[derive(Debug)]
struct Memory(Mapping);

impl Memory {
    fn header(&self) -> &Header {
        // SAFETY: the mapping starts with a header, in which only we store to the flag.
        unsafe { &*self.0.base().cast() }
    }

    fn slots(&self) -> u64 {
        ((self.0.len() - size_of::<Header>()) / size_of::<Slot>()) as u64
    }

    fn slot(&self, position: u64) -> &Slot {
        // SAFETY: the slots follow the header, and any bytes are a valid one.
        unsafe { &*self.0.base().add(size_of::<Header>()).cast::<Slot>().add((position % self.slots()) as usize) }
    }
}

/// The writing end of the queue, in a process of the program.
#[derive(Debug)]
pub struct QueueProducer {
    pub control: ControlPage,
    memory: Memory,
    identity: Identity,
}

impl QueueProducer {
    /// Maps the launcher's own descriptors, which spares each short process a wait for its answer.
    pub fn open() -> Option<Self> {
        let address = std::env::var(QUEUE_VARIABLE).ok()?;
        let numbers: Vec<u64> = address.split('-').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let [launcher, control, queue, token] = numbers[..] else { return None };
        let open = |descriptor| -> Option<OwnedFd> {
            let path = format!("/proc/{launcher}/fd/{descriptor}");
            fs::read_link(&path).ok().filter(|file| file.as_os_str() == "/memfd:gpuscope (deleted)")?;
            Some(OpenOptions::new().read(true).write(true).open(path).ok()?.into())
        };
        let memory = Memory(Mapping::open(&open(queue)?, size_of::<Header>() + size_of::<Slot>()).ok()?);
        (memory.header().token.load(Ordering::Relaxed) == token).then_some(())?;
        Some(Self { control: ControlPage::open(&open(control)?).ok()?, memory, identity: Identity::new() })
    }

    /// The bytes of text that fit beside a record.
    pub const fn text_room<R: Fixed>() -> usize {
        PAYLOAD_BYTES - Encoded::HEADER_BYTES - size_of::<R>()
    }

    /// Sends a record. Text that does not fit is truncated, and `errno` is left as it is.
    pub fn send<R: Fixed>(&self, record: &R, text: &[u8]) {
        let room = const { Self::text_room::<R>() };
        let [pid, tid] = self.identity.get();
        let mut content = Content { pid, tid, payload: [0; PAYLOAD_BYTES] };
        let mut length = 0;
        for part in Encoded::new(record, &text[..text.len().min(room)]).parts() {
            content.payload[length..length + part.len()].copy_from_slice(part);
            length += part.len();
        }
        let Some((slot, position)) = self.claim() else {
            self.memory.header().dropped.fetch_add(1, Ordering::Relaxed);
            return;
        };
        // SAFETY: the slot is ours until it is marked as ready.
        unsafe { slot.content.get().write(content) };
        slot.state.store(ready_state(position), Ordering::Release);
    }

    fn claim(&self) -> Option<(&Slot, u64)> {
        let header = self.memory.header();
        let mut deadline = None;
        loop {
            let limit = header.consumed.load(Ordering::Acquire).wrapping_add(self.memory.slots());
            let advance = |position: u64| (position < limit).then(|| position + 1);
            if let Ok(position) = header.claimed.fetch_update(Ordering::AcqRel, Ordering::Acquire, advance) {
                let slot = self.memory.slot(position);
                // A page fault on reading maps the pages nearby too, and one on writing does not.
                if slot.state.load(Ordering::Relaxed) == FREE
                    && slot.state.compare_exchange(FREE, FILLING, Ordering::Acquire, Ordering::Relaxed).is_ok()
                {
                    // The launcher no longer waits for a position if this thread was held up for a whole round.
                    if header.claimed.load(Ordering::Acquire) <= position.wrapping_add(self.memory.slots()) {
                        return Some((slot, position));
                    }
                    slot.state.store(FREE, Ordering::Release);
                }
            } else if header.congested.load(Ordering::Relaxed)
                || now() > *deadline.get_or_insert(now() + FULL_QUEUE_TIMEOUT_NS)
            {
                header.congested.store(true, Ordering::Relaxed);
                return None;
            } else {
                // SAFETY: it has no arguments and cannot fail.
                unsafe { libc::sched_yield() };
            }
        }
    }
}

/// The reading end of the queue, in the launcher.
#[derive(Debug)]
pub struct QueueConsumer {
    memory: Memory,
    consumed: u64,
    /// The slots before this have their memory.
    allocated: u64,
    /// The positions that were claimed but not yet filled at the last drain.
    late: Vec<u64>,
    _descriptors: [OwnedFd; 2],
}

impl QueueConsumer {
    pub(crate) fn create(control: OwnedFd) -> io::Result<(Self, String)> {
        // `ulimit -f` applies to shared memory too.
        let (file_limit, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
        let (mapping, queue) = Mapping::create((file_limit as usize).clamp(4096, BYTES))?;
        let memory = Memory(mapping);
        let token = RandomState::new().hash_one(());
        memory.header().token.store(token, Ordering::Relaxed);
        let address = format!("{}-{}-{}-{token}", std::process::id(), control.as_raw_fd(), queue.as_raw_fd());
        Ok((Self { memory, consumed: 0, allocated: 0, late: Vec::new(), _descriptors: [control, queue] }, address))
    }

    /// Gives each thread's records in their order. Returns how many were lost since the last call.
    pub fn drain(&mut self, mut take: impl FnMut(QueueEntry)) -> u64 {
        let header = self.memory.header();
        let slots = self.memory.slots();
        // A stray write of the program can put anything in the header.
        let end = header.claimed.load(Ordering::Acquire).clamp(self.consumed, self.consumed + slots);
        let mut lost = header.dropped.swap(0, Ordering::Relaxed);
        for position in std::mem::take(&mut self.late).into_iter().chain(self.consumed..end) {
            if position > self.consumed && position.is_multiple_of(SLOTS_PER_RELEASE) {
                header.consumed.store(position, Ordering::Release);
            }
            let slot = self.memory.slot(position);
            let state = slot.state.load(Ordering::Acquire);
            // The slot of a late position may already hold a record of the next round, which must wait for its turn.
            if state % (1 << STATE_BITS) != READY || state == ready_state(position + slots) {
                self.late.extend((position + slots >= end).then_some(position));
                continue;
            }
            // SAFETY: nobody writes to a slot that is ready.
            let Content { pid, tid, payload } = unsafe { slot.content.get().read() };
            slot.state.store(FREE, Ordering::Release);
            match host::decode(&mut &payload[..]) {
                Some((record, text)) => take(QueueEntry { pid, tid, record, text }),
                None => lost += 1,
            }
        }
        self.consumed = end;
        header.consumed.store(end, Ordering::Release);
        header.congested.store(false, Ordering::Relaxed);
        self.allocate_ahead();
        lost
    }

    fn allocate_ahead(&mut self) {
        let end = (self.consumed + SLOTS_AHEAD).min(self.memory.slots());
        for position in self.allocated.max(self.consumed)..end {
            std::hint::black_box(self.memory.slot(position).state.load(Ordering::Relaxed));
        }
        self.allocated = end;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::{OsCall, Record};

    fn pair() -> (QueueProducer, QueueConsumer) {
        let (control, descriptor) = ControlPage::create(Default::default()).unwrap();
        let (queue, _) = QueueConsumer::create(descriptor).unwrap();
        let memory = Memory(Mapping::open(&queue._descriptors[1], 0).unwrap());
        (QueueProducer { control, memory, identity: Identity::new() }, queue)
    }

    #[test]
    fn each_thread_keeps_its_order_past_a_slot_that_is_never_filled() {
        let (producer, mut queue) = pair();
        producer.claim().unwrap();
        let mut next = [0; 4];
        let mut taken = 0;
        std::thread::scope(|scope| {
            for result in 0..4 {
                let send = |call| producer.send(&call, b"");
                scope
                    .spawn(move || (0..100_000).for_each(|start| send(OsCall { start, result, ..Default::default() })));
            }
            while taken < 400_000 {
                let lost = queue.drain(|entry| {
                    let Record::OsCall(OsCall { start, result, .. }) = entry.record else { panic!() };
                    assert!(start >= next[result as usize]);
                    (next[result as usize], taken) = (start + 1, taken + 1);
                });
                taken += lost;
            }
        });
        assert_eq!(taken, 400_000);
        // Other slots are late too if a thread was held up in them for a whole round.
        assert_eq!(queue.late.iter().filter(|position| *position % queue.memory.slots() == 0).count(), 1);
    }

    #[test]
    fn the_order_holds_while_a_thread_is_held_up_for_a_whole_round() {
        let (producer, mut queue) = pair();
        // That thread has its position, and has yet to mark the slot.
        producer.memory.header().claimed.fetch_add(1, Ordering::Relaxed);
        queue.drain(|_| panic!());
        let slots = queue.memory.slots();
        (0..slots).for_each(|start| producer.send(&OsCall { start, ..Default::default() }, b""));
        let mut taken = 0;
        queue.drain(|entry| {
            let Record::OsCall(OsCall { start, .. }) = entry.record else { panic!() };
            assert_eq!(start, taken);
            taken += 1;
        });
        assert_eq!((taken, queue.late.len()), (slots, 0));
    }

    #[test]
    fn a_full_queue_has_room_again_before_it_is_empty() {
        let (producer, mut queue) = pair();
        (0..queue.memory.slots()).for_each(|_| producer.send(&OsCall::default(), b""));
        let mut taken = 0;
        let mut later = 0;
        queue.drain(|_| {
            taken += 1;
            (taken == 2 * SLOTS_PER_RELEASE).then(|| producer.send(&OsCall::default(), b""));
        });
        assert_eq!((queue.drain(|_| later += 1), later), (0, 1));
    }

    #[test]
    fn a_full_queue_counts_what_it_drops() {
        let (producer, mut queue) = pair();
        let slots = queue.memory.slots();
        let mut taken = 0;
        (0..slots + 7).for_each(|_| producer.send(&OsCall::default(), &[b'x'; 500]));
        assert_eq!((queue.drain(|_| taken += 1), taken), (7, slots));
    }
}
