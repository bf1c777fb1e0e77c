//! Knows the first launch of each kernel and graph.

use std::hash::{BuildHasher, Hash};
use std::sync::Mutex;

use gpuscope_cuda::{Context, Operation};
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::launcher::Wishes;
use crate::link::lock;

/// Forgetting only makes later launches count as first ones.
const MOST_KNOWN: usize = 1 << 16;

#[derive(Default)]
pub struct Debuts(Mutex<FxHashSet<u64>>);

impl Debuts {
    /// Returns whether this is the first launch of something that may be measured one day.
    pub fn note(&self, context: Context, operation: &Operation, wishes: &Wishes) -> bool {
        match operation {
            // A handle may be used again for another kernel.
            Operation::Launch(launch, name) if name.is_none_or(|name| wishes.may_want(name)) => {
                self.is_new((context, launch.handle, name))
            }
            Operation::LaunchGraph(exec, _) => !wishes.wants_nothing() && self.is_new(exec),
            _ => false,
        }
    }

    fn is_new(&self, key: impl Hash) -> bool {
        let mut known = lock(&self.0);
        if known.len() == MOST_KNOWN {
            known.clear();
        }
        known.insert(FxBuildHasher.hash_one(key))
    }
}
