//! Numbers the driver functions and the kernels that the program calls, and tells the launcher their names.

use std::ffi::CStr;

use gpuscope_cubin::is_collective;
use gpuscope_wire::records::{ApiName, CallKey};
use rustc_hash::FxHashMap;

use crate::connection::Connection;

/// A program that compiles kernels without end must not grow our memory. Forgotten kernels get new ids.
const MAX_KEYS: usize = 1 << 16;

/// The id of a function with the kernel that it launches.
#[derive(Clone, Copy, Default)]
pub struct KnownKey {
    pub id: u32,
    pub is_collective: bool,
}

/// The keys that the launcher has, by function and kernel handle.
#[derive(Default)]
pub struct CallKeys {
    known: FxHashMap<(u32, usize), KnownKey>,
    last_id: u32,
}

impl CallKeys {
    /// Returns `None` if the key is new and the launcher cannot be told of it.
    pub fn get<'a>(
        &mut self,
        connection: &Connection,
        (function, handle): (u32, usize),
        names: impl FnOnce() -> (&'a str, Option<&'a CStr>),
    ) -> Option<KnownKey> {
        if let Some(known) = self.known.get(&(function, handle)) {
            return Some(*known);
        }
        if self.known.len() == MAX_KEYS {
            self.known.clear();
        }
        let (function_name, symbol) = names();
        let symbol = symbol.unwrap_or_default();
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        let key = KnownKey { id: self.last_id, is_collective: is_collective(&symbol.to_string_lossy()) };
        let is_sent = connection.send(&ApiName { driver: 1, id: function as u16 }, function_name.as_bytes())
            && connection.send(&CallKey { id: key.id, function: function as u16 }, symbol.to_bytes());
        is_sent.then(|| *self.known.entry((function, handle)).or_insert(key))
    }

    /// The functions that launch a collective, or that have the key with this id.
    pub fn functions_of_collectives_and(&self, id: u32) -> impl Iterator<Item = u32> {
        self.known.iter().filter(move |(_, key)| key.is_collective || key.id == id).map(|((function, _), _)| *function)
    }
}
