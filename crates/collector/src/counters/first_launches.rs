//! Detects the first launch of each kernel and graph.

use std::hash::{BuildHasher, Hash};
use std::sync::Mutex;

use gpuscope_cuda::{Context, Operation};
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::launcher::FilterCache;
use crate::locking::lock;

/// Past this size the set is cleared, which only makes some later launches count as first ones.
const MAX_KNOWN: usize = 1 << 16;

/// The kernels and graphs that have been launched at least once.
#[derive(Default)]
pub struct FirstLaunches(Mutex<FxHashSet<u64>>);

impl FirstLaunches {
    /// Records a launch. Returns whether it is the first of a kernel or graph that may be measured later.
    pub fn note(&self, context: Context, operation: &Operation, filter_cache: &FilterCache) -> bool {
        match operation {
            // The name is part of the key, as the driver may reuse a handle for another kernel.
            Operation::Launch(launch, name) if name.is_none_or(|name| filter_cache.may_want(name)) => {
                self.is_new((context, launch.handle, name))
            }
            Operation::LaunchGraph(exec, _) => !filter_cache.wants_nothing() && self.is_new(exec),
            _ => false,
        }
    }

    fn is_new(&self, key: impl Hash) -> bool {
        let mut known = lock(&self.0);
        if known.len() == MAX_KNOWN {
            known.clear();
        }
        known.insert(FxBuildHasher.hash_one(key))
    }
}
