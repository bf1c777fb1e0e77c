//! Remembers when the in-process profiler had each kind of record enabled. Records arrive later, when that may have
//! changed.

use std::collections::VecDeque;
use std::ops::Range;

use gpuscope_cuda::CuptiSwitch;
use rustc_hash::FxHashMap;

/// Records come within a second of their work's end, so only the last few spans of a switch can matter.
const KEPT_SPANS: usize = 64;
const OPEN: u64 = u64::MAX;

/// The recent time spans in which each switch was on.
#[derive(Default)]
pub struct SwitchHistory(FxHashMap<CuptiSwitch, VecDeque<Range<u64>>>);

impl SwitchHistory {
    pub fn note(&mut self, switch: CuptiSwitch, on: bool, now: u64) {
        let spans = self.0.entry(switch).or_default();
        match spans.back_mut().filter(|last| last.end == OPEN) {
            Some(open) if !on => open.end = now,
            None if on => spans.push_back(now..OPEN),
            _ => {}
        }
        if spans.len() > KEPT_SPANS {
            spans.pop_front();
        }
    }

    /// Whether the switch was on at that time or, without a time, ever.
    pub fn was_on(&self, switch: CuptiSwitch, time: Option<u64>) -> bool {
        self.0.get(&switch).into_iter().flatten().rev().any(|span| time.is_none_or(|time| span.contains(&time)))
    }

    pub fn switched_on(&self) -> impl Iterator<Item = CuptiSwitch> {
        self.0.iter().filter(|(_, spans)| spans.back().is_some_and(|last| last.end == OPEN)).map(|(switch, _)| *switch)
    }
}
