//! Decides which events get a dump, so that a run of days writes few, and none that repeats another.

use rustc_hash::FxHashMap;

use crate::Reason;
use crate::steps::cause::SlowCause;
use crate::time::SECOND;

/// This many dumps may follow each other at once, as the second of a slow step may say more than the first.
const BURST: u64 = 3;
/// Events with one cause get this many dumps. A further one must be twice as large as all before it.
const DUMPS_PER_CAUSE: u32 = 2;
/// An event that follows a dump of its cause this closely is part of the same episode, and must be twice as large too.
const EPISODE: u64 = SECOND;
const MAX_CAUSES: usize = 1 << 12;
/// How long a dump waits for what the other processes have to say of the same event.
const GRACE: u64 = SECOND;

/// The reason and the account of a dump.
pub type Trigger = (Reason, Vec<String>);

/// A slow step whose dump waits for the same step of the other ranks.
struct SlowStep {
    due: u64,
    signature: String,
    added: u64,
    is_waiting: bool,
    account: Vec<String>,
}

/// The events that are about to get a dump.
pub struct Triggers {
    rate: DumpRate,
    slow: Option<SlowStep>,
    /// A process's death or failed allocation, with when its dump is due. The end of the program often follows.
    failure: Option<(u64, Trigger)>,
}

impl Triggers {
    pub fn new(interval: u64) -> Self {
        Self { rate: DumpRate::new(interval), slow: None, failure: None }
    }

    /// Whether a slow step would say anything new.
    pub fn is_news(&self, cause: &SlowCause, added: u64) -> bool {
        self.rate.is_news(&cause.signature, added)
    }

    /// Whether a slow step would say something new, but gets no dump as there have been too many.
    pub fn is_rate_limited(&self, cause: &SlowCause, added: u64, now: u64) -> bool {
        self.is_news(cause, added) && self.rate.is_too_soon(now)
    }

    /// Notes a slow step. Of ranks that are slow together, one that did not only wait gets the dump.
    pub fn slow_step(&mut self, cause: SlowCause, added: u64, account: Vec<String>, has_peers: bool, now: u64) {
        if self.slow.as_ref().is_none_or(|other| other.is_waiting && !cause.is_waiting) && self.is_news(&cause, added) {
            let due = self.slow.as_ref().map_or(if has_peers { now + GRACE } else { now }, |other| other.due);
            self.slow =
                Some(SlowStep { due, signature: cause.signature, added, is_waiting: cause.is_waiting, account });
        }
    }

    /// Notes a crash or running out of memory. The first of several matters, unless it is a crash that the other explains.
    pub fn failure(&mut self, (reason, account): Trigger, now: u64) {
        let matters = |(_, (other, _)): &(u64, Trigger)| reason == Reason::OutOfMemory && *other != reason;
        if self.failure.as_ref().is_none_or(matters) && self.rate.admit(reason.name(), 1, now) {
            self.failure = Some((now + GRACE, (reason, account)));
        }
    }

    /// The slow step whose dump is due. With `is_over`, none waits any longer.
    pub fn take_slow_step(&mut self, now: u64, is_over: bool) -> Option<Trigger> {
        let slow = self.slow.take_if(|slow| is_over || now >= slow.due)?;
        self.rate.admit(&slow.signature, slow.added, now).then_some((Reason::SlowStep, slow.account))
    }

    pub fn take_failure(&mut self, now: u64) -> Option<Trigger> {
        self.failure.take_if(|(due, _)| now >= *due).map(|(_, trigger)| trigger)
    }

    /// The one dump for the end of the program. `end` is its reason and headline if it has ended badly.
    pub fn take_last(&mut self, end: Option<(Reason, String)>, last_launches: Vec<String>) -> Option<Trigger> {
        match (self.take_failure(u64::MAX), end) {
            (failure @ Some((Reason::OutOfMemory, _)), _) | (failure, None) => failure,
            (failure, Some((reason, headline))) => {
                Some((reason, [vec![headline], failure.map_or(last_launches, |(_, account)| account)].concat()))
            }
        }
    }
}

/// The limit on the dumps that nobody has asked for.
struct DumpRate {
    interval: u64,
    /// When the dumps so far will have been paid for, at one for each interval.
    paid_until: u64,
    causes: FxHashMap<String, DumpedCause>,
}

#[derive(Default)]
struct DumpedCause {
    dumps: u32,
    /// The size of its largest event.
    largest: u64,
    last_dump: u64,
}

impl DumpRate {
    fn new(interval: u64) -> Self {
        Self { interval, paid_until: 0, causes: FxHashMap::default() }
    }

    /// Whether an event with this cause and size would say anything new.
    fn is_news(&self, cause: &str, size: u64) -> bool {
        self.causes.get(cause).is_none_or(|known| known.dumps < DUMPS_PER_CAUSE || size / 2 >= known.largest)
    }

    fn is_too_soon(&self, now: u64) -> bool {
        self.paid_until > now.saturating_add(self.interval.saturating_mul(BURST - 1))
    }

    /// Whether an event gets a dump, which is then counted.
    fn admit(&mut self, cause: &str, size: u64, now: u64) -> bool {
        let repeats =
            self.causes.get(cause).is_some_and(|known| now < known.last_dump + EPISODE && size / 2 < known.largest);
        if !self.is_news(cause, size) || repeats || self.is_too_soon(now) {
            return false;
        }
        self.paid_until = self.paid_until.max(now).saturating_add(self.interval);
        if self.causes.len() == MAX_CAUSES {
            self.causes.clear();
        }
        let known = self.causes.entry(cause.to_owned()).or_default();
        *known = DumpedCause { dumps: known.dumps + 1, largest: size.max(known.largest), last_dump: now };
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_burst_there_is_one_dump_for_each_interval() {
        let mut rate = DumpRate::new(60);
        let admitted = (1000..1200).filter(|now| rate.admit(&now.to_string(), 1, *now));
        assert_eq!(Vec::from_iter(admitted), [1000, 1001, 1002, 1060, 1120, 1180]);
    }

    #[test]
    fn a_known_cause_is_dumped_again_only_when_it_has_grown() {
        let mut rate = DumpRate::new(0);
        let events = [10, 10, 10, 19, 20, 20].into_iter().zip(0..);
        let admitted = events.map(|(size, minute)| rate.admit("checkpoint", size, minute * 60 * SECOND));
        assert_eq!(Vec::from_iter(admitted), [true, true, false, false, true, false]);
    }

    #[test]
    fn only_a_new_cause_after_a_burst_is_rate_limited() {
        let cause = |signature: &str| SlowCause {
            signature: signature.to_owned(),
            sentences: Vec::new(),
            is_on_host: false,
            is_waiting: false,
            wanted_detail: None,
        };
        let mut triggers = Triggers::new(60 * SECOND);
        for (signature, time) in [("known", 0), ("known", 2 * SECOND), ("other", 4 * SECOND)] {
            assert!(!triggers.is_rate_limited(&cause(signature), 10, time));
            triggers.slow_step(cause(signature), 10, Vec::new(), false, time);
            assert!(triggers.take_slow_step(time, false).is_some());
        }
        let events = [("new", 59), ("known", 59), ("new", 60)];
        let limited = events.map(|(signature, time)| triggers.is_rate_limited(&cause(signature), 10, time * SECOND));
        assert_eq!(limited, [true, false, false]);
    }

    #[test]
    fn slow_steps_in_a_row_get_one_dump() {
        let mut rate = DumpRate::new(0);
        let events = [("host", 0), ("host", 40), ("kernel", 80), ("host", 900), ("host", 5000)];
        let admitted = events.map(|(cause, milliseconds)| rate.admit(cause, 10, milliseconds * SECOND / 1000));
        assert_eq!(admitted, [true, false, true, false, true]);
    }
}
