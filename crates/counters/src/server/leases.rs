//! Leases each GPU's counters to one measurement at a time.
//!
//! Leases are granted in the order of their requests. But moving the counters to another process is slow, so a process
//! that has just got them has priority for a while.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use gpuscope_record::{lock, uuid_text};
use rustc_hash::FxHashMap;

type Uuid = [u8; 16];

/// How long a process has priority after it has got the counters.
const PRIORITY_PERIOD: Duration = Duration::from_secs(2);
/// How long other processes wait for the next request of the process that has priority.
const GRACE_PERIOD: Duration = Duration::from_millis(100);

#[derive(Default)]
struct LeaseQueue {
    /// The requests in order, each with the thread that serves it and the requesting process. The first holds the
    /// lease.
    requests: VecDeque<(ThreadId, u32)>,
    /// The process that had the last lease, and the time since which it has had every lease.
    holder: Option<(u32, Instant)>,
    last_end: Option<Instant>,
}

impl LeaseQueue {
    fn priority_pid(&self) -> Option<u32> {
        self.holder.filter(|(_, since)| since.elapsed() < PRIORITY_PERIOD).map(|(pid, _)| pid)
    }

    fn is_reserved_against(&self, pid: u32) -> bool {
        self.priority_pid().is_some_and(|priority_pid| priority_pid != pid)
            && self.last_end.is_some_and(|end| end.elapsed() < GRACE_PERIOD)
    }
}

/// The queue of lease requests for each GPU.
#[derive(Default)]
pub struct CounterLeases {
    queues: Mutex<FxHashMap<Uuid, LeaseQueue>>,
    moved: Condvar,
}

/// The exclusive right to use a GPU's counters. Dropping it lets the next request proceed.
pub struct CounterLease<'t> {
    leases: &'t CounterLeases,
    gpu: Uuid,
}

impl CounterLeases {
    /// Blocks until the lease is granted. It first calls `on_wait` if another process is ahead in the queue.
    pub fn take(&self, gpu: Uuid, pid: u32, on_wait: impl FnOnce()) -> CounterLease<'_> {
        let mut queues = lock(&self.queues);
        let me = thread::current().id();
        let queue = queues.entry(gpu).or_default();
        let own_ahead = queue.requests.iter().take_while(|(_, ahead)| *ahead == pid).count();
        let index = if queue.priority_pid() == Some(pid) { own_ahead } else { queue.requests.len() };
        if index > own_ahead {
            log::debug!("process {pid} waits for the counters of GPU-{}", uuid_text(gpu));
            on_wait();
        }
        queue.requests.insert(index, (me, pid));
        while queues[&gpu].requests[0].0 != me || queues[&gpu].is_reserved_against(pid) {
            queues = self.moved.wait_timeout(queues, GRACE_PERIOD).unwrap_or_else(PoisonError::into_inner).0;
        }
        let holder = &mut queues.entry(gpu).or_default().holder;
        *holder = holder.filter(|(holder, _)| *holder == pid).or(Some((pid, Instant::now())));
        log::debug!("process {pid} has the counters of GPU-{}", uuid_text(gpu));
        CounterLease { leases: self, gpu }
    }
}

impl Drop for CounterLease<'_> {
    fn drop(&mut self) {
        if let Some(queue) = lock(&self.leases.queues).get_mut(&self.gpu) {
            queue.requests.pop_front();
            queue.last_end = Some(Instant::now());
        }
        self.leases.moved.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    /// Process 1 holds a lease and process 2 is waiting, when process 1 asks again. Returns who gets the next two
    /// leases.
    fn order_when_held_for(held: Duration) -> Vec<u32> {
        let leases = &CounterLeases::default();
        let (order, served) = mpsc::channel();
        let first = leases.take([0; 16], 1, || ());
        // A start in the future keeps the priority from expiring, however slow the test is.
        let since = Instant::now() + Duration::from_secs(60) - held;
        lock(&leases.queues).get_mut(&[0; 16]).unwrap().holder = Some((1, since));
        thread::scope(|scope| {
            for (pid, length) in [(2, 2), (1, 3)] {
                let order = order.clone();
                scope.spawn(move || (leases.take([0; 16], pid, || ()), order.send(pid)).1);
                while lock(&leases.queues)[&[0; 16]].requests.len() < length {
                    thread::yield_now();
                }
            }
            drop(first);
        });
        served.try_iter().collect()
    }

    #[test]
    fn the_holder_goes_first_but_only_for_a_while() {
        assert_eq!(order_when_held_for(Duration::ZERO), [1, 2]);
        assert_eq!(order_when_held_for(Duration::from_secs(60) + PRIORITY_PERIOD), [2, 1]);
    }
}
