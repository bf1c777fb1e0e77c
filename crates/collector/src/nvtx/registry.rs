//! A table of what the program has registered in its NVTX domains.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use rustc_hash::FxBuildHasher;

const BUCKETS: usize = 256;

/// A lock-free table of values by domain and id. A forked child could inherit a lock held, so there is none, and values
/// are never freed.
pub struct Registry<T>([AtomicPtr<Node<T>>; BUCKETS]);

struct Node<T> {
    key: (u32, u64),
    value: T,
    older: *const Node<T>,
}

impl<T: Sync> Registry<T> {
    pub const fn new() -> Self {
        Self([const { AtomicPtr::new(std::ptr::null_mut()) }; BUCKETS])
    }

    fn bucket(&self, key: (u32, u64)) -> &AtomicPtr<Node<T>> {
        &self.0[FxBuildHasher.hash_one(key) as usize % BUCKETS]
    }

    /// Adds a value, which hides any earlier one with the same domain and id.
    pub fn insert(&self, domain: u32, id: u64, value: T) {
        let fresh = Box::into_raw(Box::new(Node { key: (domain, id), value, older: std::ptr::null() }));
        let _ = self.bucket((domain, id)).fetch_update(Ordering::AcqRel, Ordering::Acquire, |older| {
            // SAFETY: no other thread has the node yet.
            unsafe { (*fresh).older = older };
            Some(fresh)
        });
    }

    pub fn get(&self, domain: u32, id: u64) -> Option<&T> {
        let newest = self.bucket((domain, id)).load(Ordering::Acquire);
        // SAFETY: nodes are leaked.
        let mut nodes = std::iter::successors(unsafe { newest.as_ref() }, |node| unsafe { node.older.as_ref() });
        nodes.find(|node| node.key == (domain, id)).map(|node| &node.value)
    }
}

/// The id that the program chose for a schema, enum, scope or time domain, or a new one if that is zero.
pub fn chosen_or_new_id(chosen: u64) -> u64 {
    /// The next generated id. The ids that programs choose are below the first one.
    static NEXT: AtomicU64 = AtomicU64::new(1 << 32);
    if chosen == 0 { NEXT.fetch_add(1, Ordering::Relaxed) } else { chosen }
}
