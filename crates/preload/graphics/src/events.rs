//! Sends records to the launcher.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU32, Ordering};

use gpuscope_wire::QueueProducer;
use gpuscope_wire::host::{GraphicsCall, TextPart};
use gpuscope_wire::records::Fixed;

use crate::producer;

/// A longer label is cut off.
const MAX_TEXT_BYTES: usize = 4096;

/// Sends a record whether or not a capture window is open. Text that does not fit goes ahead of it, in parts.
pub fn send<R: Fixed>(record: &R, text: &[u8]) {
    let Some(producer) = producer::open() else { return };
    let text = &text[..text.len().min(MAX_TEXT_BYTES)];
    let (ahead, rest) = text.split_at(text.len().saturating_sub(QueueProducer::text_room::<R>()));
    ahead.chunks(QueueProducer::text_room::<TextPart>()).for_each(|part| producer.send(&TextPart {}, part));
    producer.send(record, rest);
}

/// Sends a call that has ended in a capture window, or whose GPU work is being timed.
pub fn send_call(record: &GraphicsCall, function: &CStr) {
    if is_capturing() || record.submission != 0 {
        send(record, function.to_bytes());
    }
}

pub fn is_capturing() -> bool {
    producer::if_capturing().is_some()
}

pub fn thread_id() -> u32 {
    // SAFETY: it has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Returns the number that links a call to the GPU work that it submits.
pub fn next_submission() -> u32 {
    static LAST: AtomicU32 = AtomicU32::new(0);
    LAST.fetch_add(1, Ordering::Relaxed).wrapping_add(1).max(1)
}

/// Tells the user, once for each process, what its report lacks and why.
macro_rules! report_once {
    ($text:literal) => {{
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| $crate::events::send(&gpuscope_wire::host::GraphicsProblem {}, $text.as_bytes()));
    }};
}

pub(crate) use report_once;
