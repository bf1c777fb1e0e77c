//! Caches formatted text, so that a name is escaped or measured once however many rows show it.

use rustc_hash::FxHashMap;

/// A cache whose key is the address of a text, which cannot change or move while it is borrowed.
#[derive(Default)]
pub struct TextCache<'a, T> {
    results: FxHashMap<(usize, *const str), T>,
    borrowed: std::marker::PhantomData<&'a str>,
}

impl<'a, T> TextCache<'a, T> {
    pub fn get(&mut self, column: usize, text: &'a str, prepare: impl FnOnce(&str) -> T) -> &T {
        self.results.entry((column, text)).or_insert_with(|| prepare(text))
    }
}
