//! Which rank the others waited for in each collective.

use std::collections::BTreeMap;

use gpuscope_model::ProcessId;
use rustc_hash::FxHashMap;

use super::usage::State;
use super::work::{Kind, Lane, Op};

/// By the lane and start of a collective kernel: the lane that came last, and the nanoseconds until it did.
#[derive(Default)]
pub struct Lateness(FxHashMap<(ProcessId, u32, i64), (usize, i64)>);

impl Lateness {
    /// The Nth kernel of one name on each GPU is taken for one collective, if all of them ran at some same moment.
    pub fn new(lanes: &[Lane], kinds: &[Kind]) -> Self {
        let mut by_name = BTreeMap::<&str, BTreeMap<usize, Vec<&Op>>>::new();
        for (index, lane) in lanes.iter().enumerate() {
            for op in lane.ops.iter().filter(|op| kinds[op.kind as usize].state() == State::Communication) {
                by_name.entry(&kinds[op.kind as usize].name).or_default().entry(index).or_default().push(op);
            }
        }
        let mut lateness = Self::default();
        for ranks in by_name.values() {
            for nth in 0..ranks.values().map(Vec::len).min().unwrap_or(0) {
                let parts = || ranks.iter().map(|(lane, ops)| (*lane, ops[nth]));
                let Some((last, latest)) = parts().max_by_key(|(_, op)| op.start) else { continue };
                if parts().all(|(_, op)| op.end >= latest.start) {
                    for (lane, op) in parts().filter(|(lane, _)| *lane != last) {
                        let key = (lanes[lane].process, lanes[lane].device, op.start);
                        lateness.0.insert(key, (last, latest.start - op.start));
                    }
                }
            }
        }
        lateness
    }

    pub fn of(&self, lane: &Lane, op: &Op) -> Option<(usize, i64)> {
        self.0.get(&(lane.process, lane.device, op.start)).copied()
    }
}
