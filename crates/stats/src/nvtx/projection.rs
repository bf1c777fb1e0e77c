//! Carries ranges over to the GPU's time line, through the calls that they contain.

use super::{Nesting, Ranges, Tree, totals};
use crate::cuda::Work;
use crate::{Result, View};

/// A range that launched GPU work, with the span of that work.
#[derive(Clone, Copy, Debug)]
pub struct Projected {
    /// An index into the ranges, and into the nodes of their tree.
    pub range: usize,
    /// Zero, unless the projection tells GPUs apart.
    pub device: u32,
    pub start: i64,
    pub end: i64,
    /// A graph counts once, however many kernels it has.
    pub launches: u32,
}

impl Projected {
    pub fn duration(&self) -> i64 {
        self.end.saturating_sub(self.start)
    }
}

pub struct Projection {
    pub ranges: Ranges,
    /// Of the ranges that launched work.
    pub tree: Tree,
    /// In the order of the ranges.
    pub projected: Vec<Projected>,
}

impl Projection {
    pub fn new(view: &View) -> Result<Self> {
        Self::with_devices(view, |_| 0)
    }

    /// A range is projected once for each GPU on which it launched work.
    pub fn on_each_gpu(view: &View) -> Result<Self> {
        Self::with_devices(view, |device| device)
    }

    fn with_devices(view: &View, tell_apart: impl Fn(u32) -> u32 + Sync) -> Result<Self> {
        let ranges = Ranges::load_within_threads(view)?;
        let nesting = Nesting::new(&ranges.all)?;
        let work = Work::by_launch(view)?;
        let projected = totals::project(&ranges.all, &work, work.launches(view)?, tell_apart);
        let has_work = |range| projected.binary_search_by_key(&range, |projected| projected.range).is_ok();
        let tree = Tree::new(&ranges.all, &nesting, has_work);
        Ok(Self { ranges, tree, projected })
    }
}
