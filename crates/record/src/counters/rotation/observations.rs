//! The recent work of each process and GPU, as the recorder converts it.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use gpuscope_wire::rotation::{LaunchSignature, NameHash};
use rustc_hash::FxHashMap;

/// For each process and GPU. It holds many steps of a large model.
const MOST_KEPT: usize = 1 << 17;

/// A pid and a CUDA ordinal.
pub type LaneId = (u32, u32);

#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    pub correlation: u32,
    pub start: u64,
    pub duration: i64,
    /// `None` for a copy or a memset.
    pub kernel: Option<LaunchSignature>,
    pub is_in_graph: bool,
    pub is_out_of_scope: bool,
}

#[derive(Default)]
struct Lane {
    work: VecDeque<Seen>,
    /// How many of those came since the last pause.
    fresh: usize,
    has_news: bool,
}

#[derive(Default)]
pub struct Observations {
    lanes: FxHashMap<LaneId, Lane>,
    symbols: FxHashMap<NameHash, String>,
}

impl Observations {
    pub fn name(&mut self, name: NameHash, symbol: &str) {
        self.symbols.entry(name).or_insert_with(|| symbol.to_owned());
    }

    pub fn symbol(&self, name: NameHash) -> &str {
        self.symbols.get(&name).map_or("", String::as_str)
    }

    pub fn add(&mut self, lane: LaneId, seen: Seen) {
        let lane = self.lanes.entry(lane).or_default();
        if lane.work.len() == MOST_KEPT {
            lane.work.pop_front();
        }
        lane.work.push_back(seen);
        (lane.fresh, lane.has_news) = (MOST_KEPT.min(lane.fresh + 1), true);
    }

    /// The ranges are in order.
    pub fn leave_out(&mut self, pid: u32, correlations: &[RangeInclusive<u32>]) {
        let lanes = self.lanes.iter_mut().filter(|((own, _), _)| *own == pid && !correlations.is_empty());
        for seen in lanes.flat_map(|(_, lane)| &mut lane.work) {
            let range = correlations.get(correlations.partition_point(|range| *range.end() < seen.correlation));
            seen.is_out_of_scope |= range.is_some_and(|range| range.contains(&seen.correlation));
        }
    }

    pub fn note_pause(&mut self) {
        self.lanes.values_mut().for_each(|lane| lane.fresh = 0);
    }

    pub fn lanes(&self) -> Vec<LaneId> {
        let mut lanes = Vec::from_iter(self.lanes.keys().copied());
        lanes.sort_unstable();
        lanes
    }

    /// Whether it has had work since this was last asked.
    pub fn take_news(&mut self, lane: LaneId) -> bool {
        self.lanes.get_mut(&lane).is_some_and(|lane| std::mem::take(&mut lane.has_news))
    }

    pub fn all(&self, lane: LaneId) -> Vec<Seen> {
        self.lanes.get(&lane).map(|lane| lane.work.iter().copied().collect()).unwrap_or_default()
    }

    /// What came since the last pause, with nothing missing in between.
    pub fn fresh(&self, lane: LaneId) -> Vec<Seen> {
        let fresh = |lane: &Lane| lane.work.range(lane.work.len() - lane.fresh..).copied().collect();
        self.lanes.get(&lane).map(fresh).unwrap_or_default()
    }
}
