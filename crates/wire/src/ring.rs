//! A ring buffer of bytes from one process to the launcher. What the process has written survives its death.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::resource::{Resource, getrlimit};

use crate::mapping::Mapping;
use crate::monitor::StepBoundary;

/// The size of a ring, which holds half a second of back-to-back launches.
const CAPACITY: usize = 16 << 20;
const MIN_CAPACITY: usize = 4096;
const HEADER_BYTES: usize = 4096;

/// A counter on a cache line of its own, so that the two ends do not share one.
#[repr(C, align(64))]
struct Counter(AtomicU64);

#[repr(C)]
struct Header {
    written: Counter,
    read: Counter,
    dropped: Counter,
    /// A packed [`StepBoundary`], which the launcher writes.
    step_boundary: Counter,
}

#[derive(Debug)]
struct Ring(Mapping);

impl Ring {
    fn header(&self) -> &Header {
        // SAFETY: the mapping starts with a header, for which any bytes are valid.
        unsafe { &*self.0.base().cast() }
    }

    fn capacity(&self) -> usize {
        self.0.len() - HEADER_BYTES
    }

    /// The one or two spans of memory that hold `len` bytes from a position in the stream.
    fn spans(&self, position: u64, len: usize) -> [(*mut u8, usize); 2] {
        assert!(len <= self.capacity());
        let data = self.0.base().wrapping_add(HEADER_BYTES);
        let offset = position as usize % self.capacity();
        let first = len.min(self.capacity() - offset);
        [(data.wrapping_add(offset), first), (data, len - first)]
    }
}

/// The writing end of a ring, in the profiled program.
#[derive(Debug)]
pub struct RingProducer(Ring);

impl RingProducer {
    pub(crate) fn open(descriptor: &OwnedFd) -> io::Result<Self> {
        Ok(Self(Ring(Mapping::open(descriptor, HEADER_BYTES + MIN_CAPACITY)?)))
    }

    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }

    /// Takes the page faults of all later writes now.
    pub fn populate(&self) {
        self.0.0.populate();
    }

    /// Publishes all the parts, or none if there is no room.
    pub fn try_write(&mut self, parts: &[&[u8]]) -> bool {
        let header = self.0.header();
        let mut position = header.written.0.load(Ordering::Relaxed);
        let used = position.wrapping_sub(header.read.0.load(Ordering::Acquire));
        if used.saturating_add(parts.iter().map(|part| part.len() as u64).sum()) > self.capacity() as u64 {
            return false;
        }
        for part in parts {
            let [(first, first_len), (second, second_len)] = self.0.spans(position, part.len());
            // SAFETY: the stretches lie in the free space, which the consumer does not touch until it is published.
            unsafe {
                first.copy_from_nonoverlapping(part.as_ptr(), first_len);
                second.copy_from_nonoverlapping(part[first_len..].as_ptr(), second_len);
            }
            position += part.len() as u64;
        }
        header.written.0.store(position, Ordering::Release);
        true
    }

    pub fn step_boundary(&self) -> StepBoundary {
        StepBoundary::unpack(self.0.header().step_boundary.0.load(Ordering::Acquire))
    }

    /// Counts lost records in the ring's header, which works even when the ring is full.
    pub fn count_dropped(&self, records: u64) {
        self.0.header().dropped.0.fetch_add(records, Ordering::Relaxed);
    }
}

/// The place in a ring's header through which the launcher tells one process where its steps end.
#[derive(Debug)]
pub struct StepBoundarySlot(Arc<Ring>);

impl StepBoundarySlot {
    pub fn set(&self, boundary: StepBoundary) {
        self.0.header().step_boundary.0.store(boundary.pack(), Ordering::Release);
    }
}

/// The reading end of a ring, in the launcher.
#[derive(Debug)]
pub struct RingConsumer {
    ring: Arc<Ring>,
    read: u64,
}

impl RingConsumer {
    pub(crate) fn create() -> io::Result<(Self, OwnedFd)> {
        // `ulimit -f` applies to shared memory too.
        let (file_limit, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
        let len = (file_limit as usize).clamp(HEADER_BYTES + MIN_CAPACITY, HEADER_BYTES + CAPACITY);
        let (mapping, descriptor) = Mapping::create(len)?;
        Ok((Self { ring: Arc::new(Ring(mapping)), read: 0 }, descriptor))
    }

    pub fn step_boundary_slot(&self) -> StepBoundarySlot {
        StepBoundarySlot(self.ring.clone())
    }

    /// Replaces `bytes` with all that was published since the last call.
    pub fn drain_into(&mut self, bytes: &mut Vec<u8>) {
        let header = self.ring.header();
        let written = header.written.0.load(Ordering::Acquire);
        // A stray write of the program can put anything in the header.
        let len = written.wrapping_sub(self.read).min(self.ring.capacity() as u64) as usize;
        bytes.clear();
        for (start, len) in self.ring.spans(self.read, len) {
            // SAFETY: the stretch lies in the published space, which the producer leaves alone until we release it.
            bytes.extend_from_slice(unsafe { std::slice::from_raw_parts(start, len) });
        }
        self.read = written;
        header.read.0.store(written, Ordering::Release);
    }

    /// The records that were lost since the last call.
    pub fn take_dropped(&mut self) -> u64 {
        self.ring.header().dropped.0.swap(0, Ordering::Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair() -> (RingProducer, RingConsumer) {
        let (consumer, descriptor) = RingConsumer::create().unwrap();
        (RingProducer::open(&descriptor).unwrap(), consumer)
    }

    #[test]
    fn a_full_ring_refuses_whole_writes_until_it_is_drained() {
        let (mut producer, mut consumer) = pair();
        assert!(producer.try_write(&[&vec![1; CAPACITY - 3]]));
        assert!(!producer.try_write(&[b"ab", b"cd"]));
        let mut bytes = Vec::new();
        consumer.drain_into(&mut bytes);
        assert_eq!(bytes.len(), CAPACITY - 3);

        assert!(producer.try_write(&[b"ab", b"cdef"]));
        consumer.drain_into(&mut bytes);
        assert_eq!(bytes, b"abcdef");
    }

    #[test]
    fn bytes_cross_threads_in_order_over_several_laps() {
        let (mut producer, mut consumer) = pair();
        let block = |index: usize| vec![index as u8; 100_003];
        let writer = std::thread::spawn(move || {
            for index in 0..500 {
                while !producer.try_write(&[&block(index)]) {
                    std::thread::yield_now();
                }
            }
        });
        let mut next = 0;
        let mut bytes = Vec::new();
        while next < 500 {
            consumer.drain_into(&mut bytes);
            for got in bytes.chunks(100_003) {
                assert!(got == block(next));
                next += 1;
            }
        }
        writer.join().unwrap();
    }
}
