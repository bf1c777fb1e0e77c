//! Replaces large keys with small consecutive numbers.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Numbers distinct keys from zero, in the order in which they first come.
pub struct Numbering<K> {
    numbers: FxHashMap<K, u32>,
    keys: Vec<K>,
}

impl<K> Default for Numbering<K> {
    fn default() -> Self {
        Self { numbers: FxHashMap::default(), keys: Vec::new() }
    }
}

impl<K: Copy + Eq + Hash> Numbering<K> {
    #[inline]
    pub fn number(&mut self, key: K) -> u32 {
        self.numbers.get(&key).copied().unwrap_or_else(|| {
            let number = self.keys.len() as u32;
            self.numbers.insert(key, number);
            self.keys.push(key);
            number
        })
    }

    /// The keys, in the order of their numbers.
    pub fn into_keys(self) -> Vec<K> {
        self.keys
    }
}
