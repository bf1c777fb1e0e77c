//! The tree of NVTX ranges, in which a parent contains its children.

use rayon::prelude::*;

use super::{NvtxRange, RangeNesting};
use crate::{Cell, Column, Unit, cells};

/// The position of one range in a [`RangeTree`].
#[derive(Clone, Copy, Debug, Default)]
pub struct RangeNode {
    parent: Option<u32>,
    pub level: u32,
    pub children: u32,
    /// The durations of the children, added up.
    pub child_time: i64,
}

/// The parent, depth and children of each range.
pub struct RangeTree {
    /// One node for each range, at the range's index.
    pub nodes: Vec<RangeNode>,
}

impl RangeTree {
    pub const COLUMNS: [Column; 5] = [
        Column::new("Lvl", Unit::None, "How many ancestors it has").with_detail(1),
        Column::new("NumChild", Unit::Count, "The ranges directly inside it").with_detail(3),
        Column::new("RangeId", Unit::None, "Its position among all NVTX events of the trace").with_detail(4),
        Column::new("ParentId", Unit::None, "The shortest range of its thread that contains it").with_detail(4),
        Column::new("RangeStack", Unit::None, "Its ancestors' ids from the outermost, then its own").with_detail(5),
    ];

    /// Only the ranges at the indices that are `included` become children.
    pub fn new(ranges: &[NvtxRange], nesting: &RangeNesting, included: impl Fn(usize) -> bool + Sync) -> Self {
        let mut nodes = vec![RangeNode::default(); ranges.len()];
        for (child, parent) in nesting.parents().filter(|(child, _)| included(*child)).collect::<Vec<_>>() {
            let Some(parent) = parent else { continue };
            nodes[child].parent = Some(parent as u32);
            nodes[child].level = nodes[parent].level + 1;
            nodes[parent].children += 1;
            nodes[parent].child_time = nodes[parent].child_time.saturating_add(ranges[child].duration());
        }
        Self { nodes }
    }

    /// The cells of [`COLUMNS`](Self::COLUMNS) for one of the ranges.
    pub fn cells<'a>(&self, ranges: &[NvtxRange], index: usize) -> [Cell<'a>; 5] {
        let lineage =
            std::iter::successors(Some(index), |child| self.nodes[*child].parent.map(|parent| parent as usize));
        let ids: Vec<u32> = lineage.map(|index| ranges[index].id).collect();
        let stack: String = ids.iter().rev().map(|id| format!(":{id}")).collect();
        cells![self.nodes[index].level, self.nodes[index].children, ids[0], ids.get(1).copied(), stack]
    }
}
