//! Arrows from a call to the GPU work that it launched.
//!
//! A Perfetto flow is a chain, so a graph launch needs one for each of its kernels. A flow's id is the index of its GPU
//! work in the sorted list of all launches.

use std::ops::Range;

use gpuscope_model::tables::kernel;
use gpuscope_model::{ProcessId, Result, TableDef, Trace};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

/// A process and a correlation id, which together identify a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LaunchKey(u64);

impl LaunchKey {
    pub fn new(process: ProcessId, correlation: u32) -> Self {
        let machine = (process.machine() >> 48) as u16;
        let owner = u32::from((machine ^ machine >> 8) as u8) << 24 | process.pid();
        Self(u64::from(owner) << 32 | u64::from(correlation))
    }
}

/// Hands out the flow ids that link calls to their GPU work.
pub(super) struct Flows {
    /// The launch of each piece of GPU work, sorted.
    launches: Vec<LaunchKey>,
    /// Whether the call of a launch has been written, at the index of the launch's first entry.
    begun: Vec<bool>,
    /// How many flows have ended, for launches of several pieces.
    ended: FxHashMap<usize, usize>,
}

impl Flows {
    pub fn new<'a>(trace: &dyn Trace, gpu_work: impl Iterator<Item = &'a TableDef>) -> Result<Self> {
        let mut launches = Vec::new();
        for table in gpu_work {
            let parts = trace.map_batches(table, &[kernel::PROCESS.name, kernel::CORRELATION.name], |batch| {
                let (process, correlation) = (batch.column(kernel::PROCESS), batch.column(kernel::CORRELATION));
                let launch = |row| Some(LaunchKey::new(process.value(row), correlation.get(row)?));
                Vec::from_iter((0..batch.len()).filter_map(launch))
            })?;
            launches.extend(parts.into_iter().flatten());
        }
        launches.par_sort_unstable();
        Ok(Self { begun: vec![false; launches.len()], launches, ended: FxHashMap::default() })
    }

    fn find(&self, launch: LaunchKey) -> Range<usize> {
        let first = self.launches.partition_point(|known| *known < launch);
        let is_several = self.launches.get(first + 1) == Some(&launch);
        let end = match is_several {
            true => self.launches.partition_point(|known| *known <= launch),
            false => first + usize::from(self.launches.get(first) == Some(&launch)),
        };
        first..end
    }

    /// The flows that begin at a call. A driver call within a runtime call has the same launch, and gets none.
    pub fn begin(&mut self, launch: LaunchKey) -> Vec<u64> {
        let found = self.find(launch);
        if found.is_empty() || std::mem::replace(&mut self.begun[found.start], true) {
            return Vec::new();
        }
        found.map(flow_id).collect()
    }

    /// The flow that ends at a piece of GPU work.
    pub fn end(&mut self, launch: LaunchKey) -> Option<u64> {
        let mut found = self.find(launch);
        let earlier = (found.len() > 1).then(|| *self.ended.entry(found.start).and_modify(|n| *n += 1).or_default());
        found.nth(earlier.unwrap_or(0)).map(flow_id)
    }
}

fn flow_id(index: usize) -> u64 {
    index as u64 + 1
}
