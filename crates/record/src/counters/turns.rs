//! A GPU's counters serve one turn at a time. Turns come in the order in which they were asked for, but a change of
//! hands is slow, so a process that has just got the counters goes first for a while.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::lock;

type Uuid = [u8; 16];

const TENURE: Duration = Duration::from_secs(2);
/// How long the others wait for its next turn.
const GRACE: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Queue {
    /// Our thread that follows each turn, and the process whose turn it is.
    turns: VecDeque<(ThreadId, u32)>,
    /// The process that had the last turn, and since when it has had them all.
    holder: Option<(u32, Instant)>,
    last_end: Option<Instant>,
}

impl Queue {
    fn favourite(&self) -> Option<u32> {
        self.holder.filter(|(_, since)| since.elapsed() < TENURE).map(|(pid, _)| pid)
    }

    fn is_reserved_against(&self, pid: u32) -> bool {
        self.favourite().is_some_and(|favourite| favourite != pid)
            && self.last_end.is_some_and(|end| end.elapsed() < GRACE)
    }
}

#[derive(Default)]
pub struct Turns {
    queues: Mutex<FxHashMap<Uuid, Queue>>,
    moved: Condvar,
}

pub struct Turn<'t> {
    turns: &'t Turns,
    gpu: Uuid,
}

impl Turns {
    /// Calls `step_back` first if another process is ahead.
    pub fn take(&self, gpu: Uuid, pid: u32, step_back: impl FnOnce()) -> Turn<'_> {
        let (mut queues, me) = (lock(&self.queues), thread::current().id());
        let queue = queues.entry(gpu).or_default();
        let own_ahead = queue.turns.iter().take_while(|(_, ahead)| *ahead == pid).count();
        let place = if queue.favourite() == Some(pid) { own_ahead } else { queue.turns.len() };
        if place > own_ahead {
            step_back();
        }
        queue.turns.insert(place, (me, pid));
        while queues[&gpu].turns[0].0 != me || queues[&gpu].is_reserved_against(pid) {
            queues = self.moved.wait_timeout(queues, GRACE).unwrap_or_else(PoisonError::into_inner).0;
        }
        let holder = &mut queues.entry(gpu).or_default().holder;
        *holder = holder.filter(|(holder, _)| *holder == pid).or(Some((pid, Instant::now())));
        Turn { turns: self, gpu }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if let Some(queue) = lock(&self.turns.queues).get_mut(&self.gpu) {
            queue.turns.pop_front();
            queue.last_end = Some(Instant::now());
        }
        self.turns.moved.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    /// Process 1 has a turn and 2 waits, when 1 asks for another. Gives the next two turns.
    fn order_when_held_for(held: Duration) -> Vec<u32> {
        let (turns, (order, served)) = (&Turns::default(), mpsc::channel());
        let first = turns.take([0; 16], 1, || ());
        // A time to come stays within the tenure however slow the test is.
        let since = Instant::now() + Duration::from_secs(60) - held;
        lock(&turns.queues).get_mut(&[0; 16]).unwrap().holder = Some((1, since));
        thread::scope(|scope| {
            for (pid, length) in [(2, 2), (1, 3)] {
                let order = order.clone();
                scope.spawn(move || (turns.take([0; 16], pid, || ()), order.send(pid)).1);
                while lock(&turns.queues)[&[0; 16]].turns.len() < length {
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
        assert_eq!(order_when_held_for(Duration::from_secs(60) + TENURE), [2, 1]);
    }
}
