//! Projects NVTX ranges onto the GPU's timeline, through the launch calls that they contain.

use super::{NvtxRanges, RangeNesting, RangeTree, totals};
use crate::cuda::GpuOps;
use crate::{Result, View};

/// A range that launched GPU work, with the span of that work.
#[derive(Clone, Copy, Debug)]
pub struct ProjectedRange {
    /// An index into the ranges, and into the nodes of their tree.
    pub range: usize,
    /// The GPU, which is zero unless the projection tells GPUs apart.
    pub device: u32,
    pub start: i64,
    pub end: i64,
    /// The number of launches. A graph counts once, however many kernels it has.
    pub launches: u32,
}

impl ProjectedRange {
    pub fn duration(&self) -> i64 {
        self.end.saturating_sub(self.start)
    }
}

/// The NVTX ranges of a trace, and the span of GPU work that each launched.
pub struct Projection {
    pub ranges: NvtxRanges,
    /// The tree of the ranges that launched work.
    pub tree: RangeTree,
    /// The projections, in the order of the ranges.
    pub projected: Vec<ProjectedRange>,
}

impl Projection {
    /// Projects each range once, over all GPUs together.
    pub fn new(view: &View) -> Result<Self> {
        let ranges = NvtxRanges::load_within_threads(view)?;
        let nesting = RangeNesting::new(&ranges.all)?;
        let work = GpuOps::by_launch(view)?;
        let projected = totals::project(&ranges.all, &work, work.launches(view)?);
        let has_work = |range| projected.binary_search_by_key(&range, |projected| projected.range).is_ok();
        let tree = RangeTree::new(&ranges.all, &nesting, has_work);
        Ok(Self { ranges, tree, projected })
    }
}
