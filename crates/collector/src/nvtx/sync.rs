//! NVTX's functions for the locks that a program implements itself. A wait becomes a range, and a release a mark.

use std::cell::RefCell;

use gpuscope_cuda::sys::{NvtxAttributes, NvtxSyncAttributes};

use super::events::{self, Domain, id_of};
use super::handles::{Handle, HandleKind};
use super::hooks::with_connection;
use super::message::Message;

thread_local! {
    /// The locks that this thread is waiting for, each with its range.
    static WAITS: RefCell<Vec<(u64, u64)>> = const { RefCell::new(Vec::new()) };
}

/// Creates a lock's handle. It holds the ids of the domain and of the name, so there is nothing to free.
pub extern "C" fn create(domain: usize, attributes: Option<&NvtxSyncAttributes>) -> u64 {
    let handle = with_connection(|_| {
        let NvtxSyncAttributes { messageType, message, .. } = attributes.copied().unwrap_or_default();
        // SAFETY: the program passes a message as NVTX documents it.
        let name =
            unsafe { Message::from_attributes(0, &NvtxAttributes { messageType, message, ..Default::default() }) };
        let name = Handle::intern(HandleKind::String, name.label().text())?;
        Some(u64::from(id_of(Handle::find(domain))) << 32 | u64::from(name.id))
    });
    handle.flatten().unwrap_or(0)
}

pub extern "C" fn destroy(_lock: u64) {}

fn describe(action: &str, lock: u64) -> (Domain, Message) {
    let name = Handle::find(lock as u32 as usize).map_or(&[][..], |name| &name.text);
    let label = [action.as_bytes(), b" ", name].concat().trim_ascii_end().to_vec();
    (Handle::find((lock >> 32) as usize), Message::from_label(label))
}

pub extern "C" fn acquire_start(lock: u64) {
    with_connection(|connection| {
        let (domain, message) = describe("Acquire", lock);
        WAITS.try_with(|waits| {
            waits.try_borrow_mut().map(|mut waits| waits.push((lock, events::start(connection, domain, &message)))).ok()
        })
    });
}

fn end_wait(lock: u64, new_action: Option<&str>) {
    with_connection(|connection| {
        let wait = WAITS.try_with(|waits| {
            let mut waits = waits.try_borrow_mut().ok()?;
            let index = waits.iter().rposition(|(awaited, _)| *awaited == lock)?;
            Some(waits.remove(index))
        });
        if let Ok(Some((_, range))) = wait {
            let (domain, message) = new_action.map(|action| describe(action, lock)).unzip();
            events::end(connection, domain.flatten(), range, message.as_ref());
        }
    });
}

pub extern "C" fn acquire_failed(lock: u64) {
    end_wait(lock, Some("Fail to acquire"));
}

pub extern "C" fn acquire_success(lock: u64) {
    end_wait(lock, None);
}

pub extern "C" fn releasing(lock: u64) {
    with_connection(|connection| {
        let (domain, message) = describe("Release", lock);
        events::mark(connection, domain, &message);
    });
}
