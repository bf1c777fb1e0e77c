//! Decides which events get a dump, so that a run of days writes few, and none that repeats another.

use rustc_hash::FxHashMap;

/// This many dumps may follow each other at once, as the second of a slow step may say more than the first.
const BURST: u64 = 3;
/// Events with one cause get this many dumps. A further one must be twice as large as all before it.
const DUMPS_PER_CAUSE: u32 = 2;
const MAX_CAUSES: usize = 1 << 12;

/// The limit on the dumps that nobody has asked for.
pub struct DumpRate {
    interval: u64,
    /// When the dumps so far will have been paid for, at one for each interval.
    paid_until: u64,
    /// For each cause, the number of its dumps and the size of its largest event.
    causes: FxHashMap<String, (u32, u64)>,
}

impl DumpRate {
    pub fn new(interval: u64) -> Self {
        Self { interval, paid_until: 0, causes: FxHashMap::default() }
    }

    /// Whether an event with this cause and size would say anything new.
    pub fn is_news(&self, cause: &str, size: u64) -> bool {
        self.causes.get(cause).is_none_or(|(dumps, largest)| *dumps < DUMPS_PER_CAUSE || size / 2 >= *largest)
    }

    /// Whether an event gets a dump, which is then counted.
    pub fn admit(&mut self, cause: &str, size: u64, now: u64) -> bool {
        if !self.is_news(cause, size) || self.paid_until > now.saturating_add(self.interval.saturating_mul(BURST - 1)) {
            return false;
        }
        self.paid_until = self.paid_until.max(now).saturating_add(self.interval);
        if self.causes.len() == MAX_CAUSES {
            self.causes.clear();
        }
        let (dumps, largest) = self.causes.entry(cause.to_owned()).or_default();
        (*dumps, *largest) = (*dumps + 1, size.max(*largest));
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
        assert_eq!(
            [10, 10, 10, 19, 20, 20].map(|size| rate.admit("checkpoint", size, 0)),
            [true, true, false, false, true, false]
        );
    }
}
