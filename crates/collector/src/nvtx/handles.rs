//! Interns NVTX domains and registered strings. The program keeps their handles across `fork`, so these tables survive
//! it.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use once_cell::race::OnceBox;
use rustc_hash::FxBuildHasher;

use crate::connection::Connection;

const BUCKETS: usize = 1 << 14;
const PAGE_SLOTS: usize = 1 << 12;

// Neither table has a lock, as a forked child could inherit it held.
static BY_TEXT: [AtomicPtr<Handle>; BUCKETS] = [const { AtomicPtr::new(std::ptr::null_mut()) }; BUCKETS];
static BY_ID: [AtomicPtr<Page>; PAGE_SLOTS] = [const { AtomicPtr::new(std::ptr::null_mut()) }; PAGE_SLOTS];
static NEXT_ID: AtomicU32 = AtomicU32::new(1);

type Page = [AtomicPtr<Handle>; PAGE_SLOTS];

/// Whether a handle names a domain or a registered string.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum HandleKind {
    Domain,
    String,
}

/// An interned domain name or string. The program holds only the id, so a stale or invalid handle cannot cause a stray
/// read.
pub struct Handle {
    pub id: u32,
    pub text: Box<[u8]>,
    /// The text as a JSON string, once a payload has had it. XLA puts kilobytes of registered text into each range.
    pub json: OnceBox<String>,
    kind: HandleKind,
    next: *const Handle,
    /// The generation of the last connection on which the handle was sent.
    announced: AtomicU32,
}

impl Handle {
    /// Returns the same handle for equal text, which is how libraries share a domain. Returns `None` past 16 million
    /// handles.
    pub fn intern(kind: HandleKind, text: &[u8]) -> Option<&'static Self> {
        let bucket = &BY_TEXT[FxBuildHasher.hash_one((kind, text)) as usize % BUCKETS];
        loop {
            let head = bucket.load(Ordering::Acquire);
            // SAFETY: handles are leaked.
            let mut chain = std::iter::successors(unsafe { head.as_ref() }, |handle| unsafe { handle.next.as_ref() });
            if let Some(known) = chain.find(|handle| handle.kind == kind && *handle.text == *text) {
                return Some(known);
            }
            let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
            let slot = &page(BY_ID.get(id as usize / PAGE_SLOTS)?)[id as usize % PAGE_SLOTS];
            let fresh = Box::into_raw(Box::new(Self {
                id,
                text: text.into(),
                json: OnceBox::new(),
                kind,
                next: head,
                announced: 0.into(),
            }));
            slot.store(fresh, Ordering::Release);
            let _ = bucket.compare_exchange(head, fresh, Ordering::AcqRel, Ordering::Acquire);
        }
    }

    pub fn find(id: usize) -> Option<&'static Self> {
        // SAFETY: pages and handles are leaked.
        unsafe {
            BY_ID.get(id / PAGE_SLOTS)?.load(Ordering::Acquire).as_ref()?[id % PAGE_SLOTS]
                .load(Ordering::Acquire)
                .as_ref()
        }
    }

    /// Calls `send` unless an earlier call for this connection succeeded.
    pub fn send_once(&self, connection: &Connection, send: impl FnOnce() -> bool) {
        if self.announced.load(Ordering::Acquire) != connection.generation && send() {
            self.announced.store(connection.generation, Ordering::Release);
        }
    }
}

fn page(slot: &AtomicPtr<Page>) -> &'static Page {
    if slot.load(Ordering::Acquire).is_null() {
        let fresh = Box::into_raw(Box::new([const { AtomicPtr::new(std::ptr::null_mut()) }; PAGE_SLOTS]));
        let _ = slot.compare_exchange(std::ptr::null_mut(), fresh, Ordering::AcqRel, Ordering::Acquire);
    }
    // SAFETY: the slot is no longer null, and pages are leaked.
    unsafe { &*slot.load(Ordering::Acquire) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_text_shares_a_handle_and_an_invented_one_is_unknown() {
        let id = |kind, text| Handle::intern(kind, text).unwrap().id;
        let domain = id(HandleKind::Domain, b"loader");
        assert_eq!(id(HandleKind::Domain, b"loader"), domain);
        assert_ne!(id(HandleKind::String, b"loader"), domain);
        assert_eq!(&*Handle::find(domain as usize).unwrap().text, b"loader");
        assert!(Handle::find(0).is_none() && Handle::find(usize::MAX).is_none());
    }
}
