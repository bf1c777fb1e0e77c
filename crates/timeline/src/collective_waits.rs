//! Finds the rank that the others waited for in each collective.

use std::collections::BTreeMap;

use gpuscope_model::ProcessId;
use gpuscope_stats::cuda::LaunchedOp;
use rustc_hash::FxHashMap;

use crate::lane::Lane;
use crate::ops::{GpuState, OpKind};

/// For each collective kernel that had to wait, the index of the lane that came last and the nanoseconds until it did.
/// The key is the kernel's process, GPU and start.
#[derive(Default)]
pub struct CollectiveWaits(FxHashMap<(ProcessId, u32, i64), (usize, i64)>);

impl CollectiveWaits {
    /// Takes the Nth kernel of one name on each GPU for one collective, if all of those kernels overlap in time.
    pub fn new(lanes: &[Lane], kinds: &[OpKind]) -> Self {
        let mut by_name = BTreeMap::<&str, BTreeMap<usize, Vec<&LaunchedOp>>>::new();
        for (index, lane) in lanes.iter().enumerate() {
            for op in lane.ops.iter().filter(|op| kinds[op.kind as usize].state() == GpuState::Communication) {
                by_name.entry(kinds[op.kind as usize].name).or_default().entry(index).or_default().push(op);
            }
        }
        let mut collective_waits = Self::default();
        for ranks in by_name.values() {
            for nth in 0..ranks.values().map(Vec::len).min().unwrap_or(0) {
                let parts = || ranks.iter().map(|(lane, ops)| (*lane, ops[nth]));
                let Some((last, latest)) = parts().max_by_key(|(_, op)| op.start) else { continue };
                if parts().all(|(_, op)| op.end >= latest.start) {
                    for (lane, op) in parts().filter(|(lane, _)| *lane != last) {
                        let key = (lanes[lane].process, lanes[lane].device, op.start);
                        collective_waits.0.insert(key, (last, latest.start - op.start));
                    }
                }
            }
        }
        collective_waits
    }

    /// Returns the lane that this op waited for and the length of the wait, if the op is a collective that waited.
    pub fn of(&self, lane: &Lane, op: &LaunchedOp) -> Option<(usize, i64)> {
        self.0.get(&(lane.process, lane.device, op.start)).copied()
    }
}
