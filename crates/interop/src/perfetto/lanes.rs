//! Perfetto drops slices on one track that overlap without nesting, so those go to further lanes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Assigns the slices of one track to lanes. Slices should come by start, the longer first; any other order costs extra
/// lanes.
#[derive(Debug, Default)]
pub(super) struct LaneAllocator {
    /// The ends of the slices that are open on lane 0, the outermost first.
    open: Vec<u64>,
    /// Lane 0 takes nothing that starts before this.
    now: u64,
    /// The end of the last slice on each other lane.
    others: BinaryHeap<Reverse<(u64, u32)>>,
}

impl LaneAllocator {
    /// Picks a lane. Only a slice that `may_nest` is put inside another.
    pub fn assign(&mut self, start: u64, end: u64, may_nest: bool) -> u32 {
        /// Perfetto refuses deeper stacks.
        const MAX_DEPTH: usize = 250;
        if start >= self.now {
            self.now = start;
            while self.open.pop_if(|end| *end <= start).is_some() {}
            if self.open.last().is_none_or(|outer| may_nest && end <= *outer && self.open.len() < MAX_DEPTH) {
                self.open.push(end);
                return 0;
            }
        }
        let free = self.others.peek().filter(|Reverse((busy_until, _))| *busy_until <= start).is_some();
        let reused = free.then(|| self.others.pop()).flatten();
        let lane = reused.map_or(self.others.len() as u32 + 1, |Reverse((_, lane))| lane);
        self.others.push(Reverse((end, lane)));
        lane
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assign_all(slices: &[(u64, u64)], may_nest: bool) -> Vec<u32> {
        let mut lanes = LaneAllocator::default();
        slices.iter().map(|(start, end)| lanes.assign(*start, *end, may_nest)).collect()
    }

    #[test]
    fn overlapping_work_takes_another_lane_and_gives_it_back() {
        assert_eq!(assign_all(&[(0, 10), (2, 4), (3, 15), (8, 9), (10, 20)], false), [0, 1, 2, 1, 0]);
    }

    #[test]
    fn calls_nest_unless_they_cross_or_come_late() {
        assert_eq!(assign_all(&[(0, 10), (2, 10), (8, 15), (20, 30), (16, 40)], true), [0, 0, 1, 0, 1]);
    }
}
